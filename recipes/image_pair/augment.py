"""Changes to a pair that leave its target as it is. Training draws them; prediction averages the symmetries."""

from collections.abc import Callable
from itertools import product

import numpy as np

from trainbook.common.data.image.images import shifted
from trainbook.common.data.settings import listed_names

from .config import Config

# Each as a change to (..., 6, height, width) pairs, and how many of them lead back to the start.
CHANGES: dict[str, tuple[Callable[[np.ndarray], np.ndarray], int]] = {
    "hflip": (lambda pair: pair[..., ::-1], 2),
    "vflip": (lambda pair: pair[..., ::-1, :], 2),
    "rot90": (lambda pair: np.rot90(pair, axes=(-2, -1)), 4),
    "rot180": (lambda pair: pair[..., ::-1, ::-1], 2),
    "swap": (lambda pair: np.roll(pair, 3, axis=-3), 2),
}


def changed(pairs: np.ndarray, times: dict[str, int]) -> np.ndarray:
    for name, count in times.items():
        for _ in range(count):
            pairs = CHANGES[name][0](pairs)
    return pairs


def views(pairs: np.ndarray, names: list[str]) -> list[np.ndarray]:
    """Each different result of combining the named changes: at most 16."""
    choices = [dict(zip(names, each, strict=True)) for each in product(*(range(CHANGES[name][1]) for name in names))]
    pattern = np.arange(24).reshape(6, 2, 2)
    return [changed(pairs, times) for times in {changed(pattern, each).tobytes(): each for each in choices}.values()]


class Augment:
    """One epoch's random symmetries and shift for each row. Both images of a pair get the same."""

    def __init__(self, config: Config, epoch: int, rows: int) -> None:
        rng = np.random.default_rng([config.seed, epoch, 1])  # drawn here, since loader workers share a random state
        self.times = {name: rng.integers(CHANGES[name][1], size=rows) for name in listed_names(config.data.symmetries)}
        most = config.data.shift or 0
        self.shifts = rng.integers(-most, most + 1, size=(rows, 2))

    def __call__(self, pair: np.ndarray, row: int) -> np.ndarray:
        pair = changed(pair, {name: times[row] for name, times in self.times.items()})
        return shifted(pair, *self.shifts[row].tolist())
