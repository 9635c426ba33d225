"""Changes to a pair that leave its target as it is. Training draws them; prediction averages the symmetries."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np

from trainbook.common.data.image.images import shifted
from trainbook.common.data.image.symmetries import flip, turn

# Each as a change to (..., 6, height, width) arrays or tensors, and how many of them lead back to the start.
CHANGES: dict[str, tuple[Callable[[Any], Any], int]] = {
    "hflip": (lambda pair: flip(pair, -1), 2),
    "vflip": (lambda pair: flip(pair, -2), 2),
    "rot90": (turn, 4),
    "rot180": (lambda pair: turn(pair, 2), 2),
    "swap": (lambda pair: pair[..., [3, 4, 5, 0, 1, 2], :, :], 2),
}


def augment(pair: np.ndarray, rng: np.random.Generator, symmetries: Sequence[str], shift: int) -> np.ndarray:
    """Random symmetries and a random shift, the same for both images."""
    pair = changed(pair, {name: int(rng.integers(CHANGES[name][1])) for name in symmetries})
    return shifted(pair, *rng.integers(-shift, shift + 1, size=2).tolist())


def symmetric_views(pairs: Any, names: Sequence[str]) -> list[Any]:
    """Each different result of combining the named changes: at most 16."""
    choices = [dict(zip(names, each, strict=True)) for each in product(*(range(CHANGES[name][1]) for name in names))]
    pattern = np.arange(24).reshape(6, 2, 2)
    return [changed(pairs, times) for times in {changed(pattern, each).tobytes(): each for each in choices}.values()]


def changed(pairs: Any, times: dict[str, int]) -> Any:
    for name, count in times.items():
        for _ in range(count):
            pairs = CHANGES[name][0](pairs)
    return pairs
