"""Whole batches on the device. Rows that fit there are encoded once and kept, and others are streamed."""

import math
import signal
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from ..config.settings import Device
from ..data.dataset import Data
from ..data.spec import as_tuple
from .batches import BatchSampler, padded_width

MOST_BYTES_ON_A_GPU = 2**32
MOST_BYTES_ELSEWHERE = 2**27
ROWS_PER_COPY = 64

AugmentBatch = Callable[[Tensor, np.random.Generator], Tensor]  # a random change to each input of an encoded batch


class BatchLoader:
    """An epoch's batches of (inputs, targets). They are the same whether the rows are kept or streamed.

    With `lengths`, which is indexed by row, texts of about one length share a batch.
    """

    def __init__(self, data: Data, augment: AugmentBatch | None = None, lengths: np.ndarray | None = None) -> None:
        self.data = data
        self.augment = augment
        self.sampler = BatchSampler(data.split.train, data.config.train.batch_size, lengths)

    @cached_property
    def inputs(self) -> "KeptRows | StreamedRows":
        return encoded_rows(self.data, self.data.split.train, self.data.config.train.workers)

    def __len__(self) -> int:
        return len(self.sampler)

    def __iter__(self) -> Iterator[tuple[Tensor, ...]]:
        plans = list(self.sampler)
        for plan, (inputs, *others) in zip(plans, self.inputs.batches([plan.rows for plan in plans]), strict=True):
            if self.augment:
                inputs = self.augment(inputs, np.random.default_rng(plan.seed))
            yield in_few_shapes(inputs, self.data), *others, to_device(self.data.targets[plan.rows], inputs.device)


class KeptRows:
    """Encoded rows in one tensor on the device, each padded to the largest. Pixels of 8 bits are kept as bytes."""

    def __init__(self, data: Data, rows: np.ndarray, shapes: np.ndarray, dtype: np.dtype, are_pixels: bool) -> None:
        device = data.config.device
        self.place = np.zeros(len(data.targets), np.int64)
        self.place[rows] = np.arange(len(rows))
        self.shapes = shapes
        # A tensor, since a GPU divides by a plain number with another rounding than NumPy's.
        self.white = to_device(np.array([255], dtype), device) if are_pixels else None
        padding = data.spec.padding()
        encoder = RowEncoder(data)
        for start in range(0, len(rows), ROWS_PER_COPY):  # in pieces, so that the host never holds them all
            some = rows[start : start + ROWS_PER_COPY]
            piece = np.full((len(some), *shapes.max(0)), padding.value if padding else 0, dtype)
            for place, row in enumerate(some):
                piece[(place, *map(slice, shapes[start + place]))] = encoder[[row]][0]
            copied = to_device(as_bytes(piece) if are_pixels else piece, device)
            if not start:
                self.tensor = copied.new_empty(len(rows), *piece.shape[1:])
            self.tensor[start : start + len(some)] = copied

    def batches(self, batches: list[np.ndarray]) -> Iterator[list[Tensor]]:
        for rows in batches:
            places = self.place[rows]
            as_needed = self.tensor[(slice(None), *map(slice, self.shapes[places].max(0).tolist()))]
            batch = as_needed.index_select(0, to_device(places, self.tensor.device))
            yield [batch if self.white is None else batch / self.white]


class StreamedRows:
    """Rows that are encoded anew for each batch, by workers that outlive an epoch."""

    def __init__(self, data: Data, workers: int) -> None:
        self.device = data.config.device
        self.wanted: list[np.ndarray] = []
        self.loader = DataLoader(
            RowEncoder(data),
            sampler=self.wanted,
            batch_size=None,
            num_workers=workers,
            persistent_workers=workers > 0,
            worker_init_fn=ignore_ctrl_c,
            pin_memory=self.device == Device.cuda,  # so that a copy overlaps the step before it
            generator=torch.Generator(),  # or starting the workers would draw from the generator that dropout uses
        )

    def batches(self, batches: list[np.ndarray]) -> Iterator[list[Tensor]]:
        self.wanted[:] = batches
        return ([to_device(each, self.device) for each in as_tuple(batch)] for batch in self.loader)


class RowEncoder(Dataset):
    """Its index is a batch's rows, and its item is their encoded inputs."""

    def __init__(self, data: Data) -> None:
        self.spec = data.spec
        self.inputs = data.rows.inputs

    def __getitem__(self, rows: Any) -> Any:
        return self.spec.encode([self.inputs[row] for row in rows])


def encoded_rows(data: Data, rows: np.ndarray, workers: int = 0) -> KeptRows | StreamedRows:
    """Kept if they fit, and if a batch of them is what the spec would encode. An edited spec may pad otherwise."""
    encoder = RowEncoder(data)
    first = encoder[rows[:1]]
    if isinstance(first, tuple):
        return StreamedRows(data, workers)
    room = room_for_rows(data.config.device)
    are_pixels = first.dtype == np.float32
    shapes = []
    largest = first.shape[1:]
    for row in rows:
        encoded = encoder[[row]][0]
        are_pixels = are_pixels and np.array_equal(as_bytes(encoded) / np.float32(255), encoded)
        shapes.append(encoded.shape)
        largest = tuple(map(max, largest, encoded.shape))
        if len(rows) * math.prod(largest) * (1 if are_pixels else first.itemsize) > room:
            return StreamedRows(data, workers)
    kept = KeptRows(data, rows, np.array(shapes, np.int64), first.dtype, are_pixels)
    sizes = kept.shapes.prod(1)
    extremes = rows[[sizes.argmin(), sizes.argmax(), -1]]
    is_same = torch.equal(next(kept.batches([extremes]))[0], to_device(encoder[extremes], data.config.device))
    return kept if is_same else StreamedRows(data, workers)


@np.errstate(invalid="ignore")  # other numbers than pixels may be too large, or NaN
def as_bytes(pixels: np.ndarray) -> np.ndarray:
    """From 0 to 255, given pixels from 0 to 1."""
    return np.rint(pixels * 255).astype(np.uint8)


def room_for_rows(device: str) -> int:
    """In bytes. Most of a GPU is left to the network, and a CPU gains too little to be given much."""
    if device == Device.cuda:
        return min(torch.cuda.mem_get_info()[0] // 4, MOST_BYTES_ON_A_GPU)
    return MOST_BYTES_ELSEWHERE


def in_few_shapes(inputs: Tensor, data: Data) -> Tensor:
    """Pads texts to a power of two. On a GPU, each new shape costs much more than the padding does."""
    padding = data.spec.padding()
    width = inputs.shape[-1]
    if inputs.is_cpu or not padding:
        return inputs
    wider = min(padded_width(width), padding.widest)
    return F.pad(inputs, (0, max(wider - width, 0)), value=padding.value)


def to_device(array: np.ndarray | Tensor, device: str | torch.device) -> Tensor:
    """Unlike torch.tensor(array, device=...), it does not wait for the work that a GPU has queued."""
    may_overlap = torch.device(device).type != Device.mps  # which might read the array after it has been freed
    return torch.as_tensor(array).to(device, non_blocking=may_overlap)


def ignore_ctrl_c(_worker: int) -> None:
    """For a loader's workers. The training process stops them; if Ctrl-C does, it waits five seconds for each."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
