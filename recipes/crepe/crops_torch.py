"""Random crops of a whole batch of encoded texts, on its device."""

import math

import numpy as np
import torch
from torch import Tensor

from trainbook.common.training.torch_batches import to_device

from .config import SHORTEST_CROP
from .data import PADDING, WIDTH_STEP


def crop(codes: Tensor, rng: np.random.Generator, share: float) -> Tensor:
    """A random stretch of each text, so that a network cannot get by on one memorised phrase."""
    if share == 1:
        return codes
    whole = (codes != PADDING).sum(1, keepdim=True)
    kept = torch.maximum((whole * share).long(), whole.clamp(max=SHORTEST_CROP))
    starts = (to_device(rng.random((len(codes), 1)).astype(np.float32), codes.device) * (whole - kept + 1)).long()
    # Asking a GPU for the longest crop would wait for it, so there the batch's width gives a bound.
    longest = int(kept.max()) if codes.is_cpu else max(int(codes.shape[1] * share) + 1, SHORTEST_CROP)
    places = torch.arange(min(math.ceil(longest / WIDTH_STEP) * WIDTH_STEP, codes.shape[1]), device=codes.device)
    return codes.gather(1, (starts + places).clamp(max=codes.shape[1] - 1)).masked_fill(places >= kept, PADDING)
