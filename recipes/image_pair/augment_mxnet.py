"""The random changes to one training pair, for PairIter. augment.py defines them, and augment_torch.py is its twin."""

from collections.abc import Sequence

import numpy as np

from trainbook.common.data.image.images import shifted

from .augment import changed, draw_changes


def augment(pair: np.ndarray, rng: np.random.Generator, symmetries: Sequence[str], shift: int) -> np.ndarray:
    """Random symmetries and a random shift, the same for both images. A shift leaves the flow's values as they are."""
    times, moves = draw_changes(pair[None], rng, symmetries, shift)
    pair = changed(pair, dict(zip(symmetries, times[0], strict=True)))
    return shifted(pair, *moves[0].tolist()) if shift else pair
