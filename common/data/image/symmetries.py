"""Flips and turns of images, written so that they work on NumPy arrays and torch tensors alike."""

from typing import Any

import numpy as np


def flip(images: Any, axis: int) -> Any:
    return np.flip(images, axis) if isinstance(images, np.ndarray) else images.flip(axis)


def turn(images: Any, quarters: int = 1) -> Any:
    """Anticlockwise in the last two axes, as np.rot90 turns them."""
    for _ in range(quarters):
        images = flip(images, -1).swapaxes(-1, -2)
    return images
