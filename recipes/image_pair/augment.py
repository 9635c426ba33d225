"""Changes to a pair that leave its target as it is. Training draws them; prediction averages the symmetries."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np

from trainbook.common.data.image.images import shifted
from trainbook.common.data.image.symmetries import flip, turn

from .motion import ACROSS, DOWN, PLANES, half


def mirror(pairs: Any, axis: int) -> Any:
    """The flow along that axis changes its sign."""
    pairs = flip(pairs, axis)
    return _negated(pairs, ACROSS if axis == -1 else DOWN) if _has_flow(pairs) else pairs


def quarter_turn(pairs: Any) -> Any:
    """Anticlockwise: what moved down now moves to the right, and what moved to the right now moves up."""
    pairs = turn(pairs)
    if not _has_flow(pairs):
        return pairs
    order = [first + {ACROSS: DOWN, DOWN: ACROSS}.get(plane, plane) for first in (0, PLANES) for plane in range(PLANES)]
    return _negated(pairs[..., order, :, :], DOWN)


def swap(pairs: Any) -> Any:
    """Each image takes its flow with it."""
    planes = pairs.shape[-3]
    return pairs[..., [*range(planes // 2, planes), *range(planes // 2)], :, :]


def _has_flow(pairs: Any) -> bool:
    return pairs.shape[-3] == 2 * PLANES


def _negated(pairs: Any, plane: int) -> Any:
    signs = np.ones((2 * PLANES, 1, 1), np.float32)
    signs[plane::PLANES] = -1
    return pairs * (signs if isinstance(pairs, np.ndarray) else pairs.new_tensor(signs.tolist()))


# Each as a change to (..., planes, height, width) arrays or tensors, and how many of them lead back to the start.
CHANGES: dict[str, tuple[Callable[[Any], Any], int]] = {
    "hflip": (lambda pairs: mirror(pairs, -1), 2),
    "vflip": (lambda pairs: mirror(pairs, -2), 2),
    "rot90": (quarter_turn, 4),
    "rot180": (lambda pairs: mirror(mirror(pairs, -1), -2), 2),
    "swap": (swap, 2),
}


def augment(pair: np.ndarray, rng: np.random.Generator, symmetries: Sequence[str], shift: int) -> np.ndarray:
    """Random symmetries and a random shift, the same for both images. A shift leaves the flow's values as they are."""
    pair = changed(pair, {name: int(rng.integers(CHANGES[name][1])) for name in symmetries})
    shift = half(shift) if _has_flow(pair) else shift  # those planes are at half the size
    return shifted(pair, *rng.integers(-shift, shift + 1, size=2).tolist()) if shift else pair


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
