"""The network, in PyTorch. model_mxnet.py is its twin."""

import torch
from torch import nn

from .design import Design


def build(design: Design, outputs: int) -> nn.Module:
    """Training, prediction and export all take their network from here."""
    model = nn.Linear(len(design.term_names), outputs, dtype=torch.float64)
    nn.init.zeros_(model.weight)  # there is one minimum, so no symmetry to break
    nn.init.zeros_(model.bias)
    model.bias.requires_grad = design.intercept  # without an intercept, it stays 0
    return model
