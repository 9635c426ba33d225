"""Random changes to a whole batch of (rows, channels, height, width), on its device.

NumPy draws the numbers, so a CPU, a GPU and each process under torchrun all see the same batch.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .torch_batches import to_device


def where_rows(chosen: np.ndarray, changed: Tensor, images: Tensor) -> Tensor:
    """`changed` in the chosen rows, and `images` in the others."""
    return torch.where(to_device(chosen, images.device)[:, None, None, None], changed, images)


def random_mirror(images: Tensor, rng: np.random.Generator) -> Tensor:
    return where_rows(rng.random(len(images)) < 0.5, images.flip(-1), images)


def random_jitter(images: Tensor, rng: np.random.Generator) -> Tensor:
    """Pixels from 0 to 1, moved by up to a sixteenth of each side, with 40% more or less contrast and brightness."""
    reach = np.array(images.shape[2:]) // 16
    images = shifted(images, rng.integers(-reach, reach + 1, (len(images), 2)))
    contrast, brightness = to_device(rng.uniform(0.6, 1.4, (2, len(images), 1, 1, 1)).astype(np.float32), images.device)
    return (images.mean((1, 2, 3), keepdim=True).lerp(images, contrast) * brightness).clamp(0, 1)


def shifted(images: Tensor, moves: np.ndarray) -> Tensor:
    """Each image moved by its (down, across), with the edge pixels repeated."""
    (height, width) = images.shape[2:]
    steps = to_device(moves, images.device)
    down = (torch.arange(height, device=images.device) - steps[:, :1]).clamp(0, height - 1)
    across = (torch.arange(width, device=images.device) - steps[:, 1:]).clamp(0, width - 1)
    sources = (down[:, :, None] * width + across[:, None]).flatten(1)  # (rows, pixels)
    return images.flatten(2).gather(2, sources[:, None].expand(-1, images.shape[1], -1)).view(images.shape)


def rotated(images: Tensor, angles: np.ndarray) -> Tensor:
    """Each image turned anticlockwise about its centre by its angle, in radians, with zeros in the corners."""
    height, width = images.shape[2:]
    cos, sin = to_device(np.array([np.cos(angles), np.sin(angles)], np.float32), images.device)[:, :, None, None]
    y, x = (torch.arange(side, device=images.device) - (side - 1) / 2 for side in (height, width))
    # Where each pixel comes from, with each axis running from -1 to 1. F.affine_grid is several times slower on a CPU.
    across = cos * x * (2 / width) - sin * y[:, None] * (2 / width)
    down = sin * x * (2 / height) + cos * y[:, None] * (2 / height)
    return F.grid_sample(images, torch.stack([across, down], 1).permute(0, 2, 3, 1), align_corners=False)
