"""Changes to a pair that leave its target as it is. Training draws them; prediction averages the symmetries.

They act on the cached flow. That of mirrored files differs slightly, so their prediction is close but not the same.
"""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np

from trainbook.common.data.image.symmetries import flip

from .motion import ACROSS, DOWN, PLANES, half


def mirror(pairs: Any, axis: int) -> Any:
    """Flip along an axis. The flow along it changes its sign."""
    pairs = flip(pairs, axis)
    return _negated(pairs, ACROSS if axis == -1 else DOWN) if _has_flow(pairs) else pairs


def quarter_turn(pairs: Any) -> Any:
    """Turn anticlockwise: what moved down now moves to the right, and what moved to the right now moves up."""
    pairs = flip(pairs, -1).swapaxes(-1, -2)
    if not _has_flow(pairs):
        return pairs
    order = [first + {ACROSS: DOWN, DOWN: ACROSS}.get(plane, plane) for first in (0, PLANES) for plane in range(PLANES)]
    return _negated(_reordered(pairs, order), DOWN)


def swap(pairs: Any) -> Any:
    """Exchange the two images. Each takes its flow with it."""
    planes = pairs.shape[-3]
    return _reordered(pairs, [*range(planes // 2, planes), *range(planes // 2)])


def _has_flow(pairs: Any) -> bool:
    return pairs.shape[-3] == 2 * PLANES


def _reordered(pairs: Any, order: list[int]) -> Any:
    return _stacked([pairs[..., plane, :, :] for plane in order])  # indexing by a list would wait for a GPU


def _negated(pairs: Any, axis_plane: int) -> Any:
    planes = [pairs[..., plane, :, :] for plane in range(2 * PLANES)]
    return _stacked([-each if plane % PLANES == axis_plane else each for plane, each in enumerate(planes)])


def _stacked(planes: list[Any]) -> Any:
    if isinstance(planes[0], np.ndarray):
        return np.stack(planes, -3)
    import torch  # only here, so that the MXNet backend does not load it

    return torch.stack(planes, -3)


# Each as a change to (..., planes, height, width) arrays or tensors, and how many of them lead back to the start.
CHANGES: dict[str, tuple[Callable[[Any], Any], int]] = {
    "hflip": (lambda pairs: mirror(pairs, -1), 2),
    "vflip": (lambda pairs: mirror(pairs, -2), 2),
    "rot90": (quarter_turn, 4),
    "rot180": (lambda pairs: mirror(mirror(pairs, -1), -2), 2),
    "swap": (swap, 2),
}


def draw_changes(
    pairs: Any, rng: np.random.Generator, symmetries: Sequence[str], shift: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each pair of a batch: how many times to apply each symmetry, and how far to move it down and across."""
    shift = half(shift) if _has_flow(pairs) else shift  # those planes are at half the size
    choices = [*(CHANGES[name][1] for name in symmetries), 2 * shift + 1, 2 * shift + 1]
    drawn = rng.integers(choices, size=(len(pairs), len(choices)))
    return drawn[:, :-2], drawn[:, -2:] - shift


def symmetric_views(pairs: Any, names: Sequence[str]) -> list[Any]:
    """Each different result of combining the named changes: at most 16."""
    choices = [dict(zip(names, each, strict=True)) for each in product(*(range(CHANGES[name][1]) for name in names))]
    pattern = np.arange(24).reshape(6, 2, 2)
    different = {changed(pattern, times).tobytes(): times for times in choices}
    return [changed(pairs, times) for times in different.values()]


def changed(pairs: Any, times: dict[str, int]) -> Any:
    """Apply each named change so many times."""
    for name, count in times.items():
        for _ in range(count):
            pairs = CHANGES[name][0](pairs)
    return pairs
