"""A finished run's network in PyTorch, to predict and to export where MXNet is absent or cannot drive the GPU."""

from pathlib import Path

from torch import nn

from trainbook.common.convert.module import load_module


def from_run(folder: Path) -> nn.Module:
    """From the two files that `save` in model_mxnet.py wrote."""
    return load_module(folder / "model-symbol.json", folder / "model-0000.params")
