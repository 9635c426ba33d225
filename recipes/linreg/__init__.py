"""Linear regression over a CSV, in Gluon and PyTorch"""

NEEDS = ["mxnet", "torch", "pandas"]  # beside what every recipe needs
