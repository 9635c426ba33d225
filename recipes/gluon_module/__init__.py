"""Gluon datasets and GluonCV models through the Module API (MXNet only)"""

NEEDS = ["mxnet", "gluoncv", "opencv-python-headless"]  # beside what every recipe needs
PUBLIC_SETS = ["fashion_mnist"]
