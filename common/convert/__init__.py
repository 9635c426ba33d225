"""Turns a trained MXNet model into PyTorch and ONNX, without MXNet. docs/convert.md describes its use.

symbol.py and params.py read the two files. translate.py takes each node to its function in operators/, and source.py
writes the results as model.py. folder.py checks the model and saves it.
"""
