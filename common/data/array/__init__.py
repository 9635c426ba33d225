"""Images that hold measurements: NumPy, FITS and HDF5 files."""
