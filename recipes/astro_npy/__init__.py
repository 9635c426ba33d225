"""A CNN over class folders of .npy or FITS cutouts (PyTorch only)"""

NEEDS = ["torch", "torchvision", "astropy", "opencv-python-headless"]  # beside what every recipe needs
RUNS_UNDER_TORCHRUN = True
