"""Gluon datasets and GluonCV models through the Module API (MXNet only)"""

NEEDS = ["mxnet", "gluoncv", "opencv-python-headless"]  # beside what every recipe needs
NEEDS += ["imagecodecs", "pillow-heif", "simplejpeg", "tifffile", "xxhash"]  # to read image files
PUBLIC_SETS = ["fashion_mnist"]
