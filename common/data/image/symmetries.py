"""Flips and turns of images, written so that they work on NumPy arrays and torch tensors alike."""

from typing import Any

import numpy as np


def flip(images: Any, axis: int) -> Any:
    return np.flip(images, axis) if isinstance(images, np.ndarray) else images.flip(axis)


def stack(images: list[Any], axis: int) -> Any:
    if isinstance(images[0], np.ndarray):
        return np.stack(images, axis)
    import torch

    return torch.stack(images, axis)


def turn(images: Any, quarters: int = 1) -> Any:
    """Anticlockwise in the last two axes, as np.rot90 turns them."""
    for _ in range(quarters):
        images = flip(images, -1).swapaxes(-1, -2)
    return images
