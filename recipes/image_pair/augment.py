"""Changes to a pair that leave its target as it is. Training draws them; prediction averages the symmetries.

They act on the cached flow. That of mirrored files differs slightly, so their prediction is close but not the same.
"""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np

from trainbook.common.data.image.symmetries import flip

from .motion import PLANES, half


def hflip(pairs: Any) -> Any:
    return _with_flow(flip(pairs, -1), lambda across, down: (-across, down))


def vflip(pairs: Any) -> Any:
    return _with_flow(flip(pairs, -2), lambda across, down: (across, -down))


def quarter_turn(pairs: Any) -> Any:
    """Turn anticlockwise: what moved down now moves to the right, and what moved to the right now moves up."""
    return _with_flow(flip(pairs, -1).swapaxes(-1, -2), lambda across, down: (down, -across))


def swap(pairs: Any) -> Any:
    """Exchange the two images. Each takes its flow with it."""
    planes = _unstacked(pairs)
    return _stacked(planes[len(planes) // 2 :] + planes[: len(planes) // 2])


def _with_flow(pairs: Any, change: Callable[[Any, Any], Any]) -> Any:
    """The pairs, with this change to each image's flow, if they have any."""
    planes = _unstacked(pairs)
    if len(planes) != 2 * PLANES:
        return pairs
    for flow in (slice(3, 5), slice(PLANES + 3, PLANES + 5)):
        planes[flow] = change(*planes[flow])
    return _stacked(planes)


def _unstacked(pairs: Any) -> list[Any]:
    return [pairs[..., plane, :, :] for plane in range(pairs.shape[-3])]  # indexing by a list would wait for a GPU


def _stacked(planes: list[Any]) -> Any:
    if isinstance(planes[0], np.ndarray):
        return np.stack(planes, -3)
    import torch  # only here, so that the MXNet backend does not load it

    return torch.stack(planes, -3)


# Each as a change to (..., planes, height, width) arrays or tensors, and how many of them lead back to the start.
CHANGES: dict[str, tuple[Callable[[Any], Any], int]] = {
    "hflip": (hflip, 2),
    "vflip": (vflip, 2),
    "rot90": (quarter_turn, 4),
    "rot180": (lambda pairs: hflip(vflip(pairs)), 2),
    "swap": (swap, 2),
}


def draw_changes(
    pairs: Any, rng: np.random.Generator, symmetries: Sequence[str], shift: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each pair of a batch: how many times to apply each symmetry, and how far to move it down and across."""
    shift = half(shift) if pairs.shape[-3] == 2 * PLANES else shift  # those planes are at half the size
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
