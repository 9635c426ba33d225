"""Random changes to a whole batch of encoded texts, on its device. torch_augment.py has those for images."""

import math

import numpy as np
import torch
from torch import Tensor

from ..data.text.crops import SHORTEST_CROP
from .torch_batches import to_device

WIDTH_STEP = 16  # of a cropped batch, since each new shape of batch costs time


def crop(codes: Tensor, rng: np.random.Generator, share: float, padding: int = 0) -> Tensor:
    """A random stretch of each text, so that a network cannot get by on one memorised phrase."""
    if share == 1:
        return codes
    whole = (codes != padding).sum(1, keepdim=True)
    kept = torch.maximum((whole * share).long(), whole.clamp(max=SHORTEST_CROP))
    starts = (to_device(rng.random((len(codes), 1)).astype(np.float32), codes.device) * (whole - kept + 1)).long()
    # Asking a GPU for the longest crop would wait for it, so there the batch's width gives a bound.
    longest = int(kept.max()) if codes.is_cpu else max(int(codes.shape[1] * share) + 1, SHORTEST_CROP)
    places = torch.arange(min(math.ceil(longest / WIDTH_STEP) * WIDTH_STEP, codes.shape[1]), device=codes.device)
    return codes.gather(1, (starts + places).clamp(max=codes.shape[1] - 1)).masked_fill(places >= kept, padding)
