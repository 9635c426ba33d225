"""Regression from two images, through a custom MXNet DataIter, and in PyTorch"""

NEEDS = ["mxnet", "torch", "pandas", "opencv-python-headless"]  # beside what every recipe needs
NEEDS += ["imagecodecs", "pillow-heif", "simplejpeg", "tifffile", "xxhash"]  # to read image files
RUNS_UNDER_TORCHRUN = True
