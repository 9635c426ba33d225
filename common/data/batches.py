"""Which rows go together. Pure functions: nothing is padded or dropped, and a resumed run gets the same batches."""

import math

import numpy as np


def batches(rows: np.ndarray, size: int, seed: int, epoch: int, lengths: np.ndarray | None = None) -> list[np.ndarray]:
    """Every row once, shuffled, in batches of at most `size` that differ by at most one row.

    With `lengths` (indexed by row), rows of roughly equal length share a batch, so little of it is padding.
    """
    rng = np.random.default_rng([seed, epoch])
    order = rng.permutation(rows)
    if lengths is not None:
        order = order[np.argsort(lengths[order] * rng.uniform(0.92, 1.08, len(order)), kind="stable")]
    parts = np.array_split(order, math.ceil(len(order) / size))
    return [parts[index] for index in rng.permutation(len(parts))]


def shard(batch: np.ndarray, rank: int, world: int) -> np.ndarray:
    """One process's part of a batch. Together the parts are the batch, with no row repeated."""
    return batch[rank::world]


def batches_by_length(lengths: np.ndarray, size: int) -> list[np.ndarray]:
    """For scoring: every position of `lengths` once, shortest first."""
    order = np.argsort(lengths, kind="stable")
    return [order[start : start + size] for start in range(0, len(order), size)]
