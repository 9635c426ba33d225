"""A character CNN that classifies text, in Gluon and PyTorch"""

NEEDS = ["mxnet", "torch", "pandas"]  # beside what every recipe needs
RUNS_UNDER_TORCHRUN = True
PUBLIC_SETS = ["ag_news", "amazon_reviews"]
