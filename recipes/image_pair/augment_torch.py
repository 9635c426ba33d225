"""The random changes to a batch of training pairs. augment.py defines them, and augment_mxnet.py is its twin."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from trainbook.common.training.torch_augment import shifted, where_rows

from .augment import CHANGES, draw_changes


def augment(pairs: Tensor, rng: np.random.Generator, symmetries: Sequence[str], shift: int) -> Tensor:
    """Random symmetries and a random shift, the same for both images of a pair."""
    times, moves = draw_changes(pairs, rng, symmetries, shift)
    for name, wanted in zip(symmetries, times.T, strict=True):
        for done in range(wanted.max()):
            pairs = where_rows(wanted > done, CHANGES[name][0](pairs), pairs)
    return shifted(pairs, moves) if shift else pairs
