"""An epoch's batches: every training row once, with none padded or dropped."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..data.dataset import Data

Augment = Callable[[Any, np.random.Generator], Any]  # a random change to one input
Dataset: Any = object  # so that a type checker takes Batches for a Dataset of either framework

CHARACTERS_PER_ROW = 2048  # a batch of texts that are longer than this gets fewer rows, which bounds its memory
LEAST_WIDTH = 64


class BatchPlan(NamedTuple):
    rows: np.ndarray
    seed: int  # for its augmentation, since forked loader workers would all share one random state


class BatchSampler:
    """Shuffles the rows into batches whose sizes differ by at most one, so that the last is never tiny.

    With `lengths`, which is indexed by row, texts of about one length share a batch, so that little of it is padding.
    Each pass draws from NumPy's global generator, which `Run.epochs` seeds, so a resumed run gets the same batches.
    """

    def __init__(self, rows: np.ndarray, batch_size: int, lengths: np.ndarray | None = None) -> None:
        self.rows = rows
        self.lengths = lengths
        parts = np.array_split(np.arange(len(rows)), math.ceil(len(rows) / batch_size))
        ordered = np.ones(len(rows)) if lengths is None else np.sort(lengths[rows])
        parts = [piece for part in parts for piece in within_memory(part, ordered[part[-1]], batch_size)]
        self.starts = [part[0] for part in parts]
        self.shapes = {(len(part), padded_width(ordered[part[-1]])) for part in parts}  # roughly, on a GPU

    def __len__(self) -> int:
        return len(self.starts)

    def __iter__(self) -> Iterator[BatchPlan]:
        rng = np.random.default_rng(np.random.randint(2**31))
        order = rng.permutation(self.rows)
        if self.lengths is not None:
            order = order[np.argsort(self.lengths[order] * rng.uniform(0.92, 1.08, len(order)), kind="stable")]
        batches = np.split(order, self.starts[1:])
        for index in rng.permutation(len(batches)):
            yield BatchPlan(batches[index], int(rng.integers(2**31)))


class Batches(Dataset):
    """A map-style dataset for either framework's DataLoader, in which an item is a whole batch of (inputs, targets).

    DataLoader(batches, sampler=batches.sampler, batch_size=None)
    """

    def __init__(self, data: Data, augment: Augment | None = None, lengths: np.ndarray | None = None) -> None:
        self.data = data
        self.augment = augment
        self.sampler = BatchSampler(data.split.train, data.config.train.batch_size, lengths)

    def __len__(self) -> int:
        return len(self.sampler)

    def __getitem__(self, plan: BatchPlan) -> tuple[np.ndarray, np.ndarray]:
        inputs = [self.data.rows.inputs[row] for row in plan.rows]
        if self.augment:
            rng = np.random.default_rng(plan.seed)
            inputs = [self.augment(each, rng) for each in inputs]
        return self.data.spec.encode(inputs), self.data.targets[plan.rows]


def in_order_of_length(lengths: np.ndarray, batch_size: int, widths: Any = None) -> list[np.ndarray]:
    """The places of texts with these lengths, in batches that hold little padding. Any `widths` set the order."""
    order = np.argsort(lengths if widths is None else widths, kind="stable")
    batches = np.split(order, range(batch_size, len(order), batch_size))
    return [piece for batch in batches for piece in within_memory(batch, lengths[batch].max(), batch_size)]


def within_memory(batch: np.ndarray, longest: int, batch_size: int) -> list[np.ndarray]:
    """The batch, halved as often as its longest text calls for. Halving keeps the sizes of batch few."""
    excess = max(len(batch) * longest / (batch_size * CHARACTERS_PER_ROW), 1)
    return np.array_split(batch, min(2 ** math.ceil(math.log2(excess)), len(batch)))


def padded_width(width: int) -> int:
    """The power of two to which a GPU's batch of texts is padded."""
    return 2 ** math.ceil(math.log2(max(width, LEAST_WIDTH)))
