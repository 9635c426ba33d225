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
from .batches import BatchSampler

MOST_BYTES_ON_A_GPU = 2**32
MOST_BYTES_ELSEWHERE = 2**27
LEAST_WIDTH = 64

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
    """Encoded rows in one tensor on the device, each padded to the largest."""

    def __init__(self, data: Data, rows: np.ndarray, encoded: list[np.ndarray]) -> None:
        self.place = np.zeros(len(data.targets), np.int64)
        self.place[rows] = np.arange(len(rows))
        self.shapes = np.array([each.shape for each in encoded], np.int64)
        padding = data.spec.padding()
        stacked = np.full((len(rows), *self.shapes.max(0)), padding.value if padding else 0, encoded[0].dtype)
        for place, each in enumerate(encoded):
            stacked[(place, *map(slice, each.shape))] = each
        self.tensor = to_device(stacked, data.config.device)

    def batches(self, batches: list[np.ndarray]) -> Iterator[list[Tensor]]:
        for rows in batches:
            places = self.place[rows]
            as_needed = self.tensor[(slice(None), *map(slice, self.shapes[places].max(0).tolist()))]
            yield [as_needed.index_select(0, to_device(places, self.tensor.device))]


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
    if isinstance(encoder[rows[:1]], tuple):
        return StreamedRows(data, workers)
    room = room_for_rows(data.config.device)
    encoded = []
    largest = encoder[rows[:1]].shape[1:]
    for row in rows:
        encoded.append(encoder[[row]][0])
        largest = tuple(map(max, largest, encoded[-1].shape))
        if len(rows) * math.prod(largest) * encoded[-1].itemsize > room:
            return StreamedRows(data, workers)
    kept = KeptRows(data, rows, encoded)
    sizes = [each.size for each in encoded]
    extremes = rows[[np.argmin(sizes), np.argmax(sizes), -1]]
    is_same = torch.equal(next(kept.batches([extremes]))[0], to_device(encoder[extremes], data.config.device))
    return kept if is_same else StreamedRows(data, workers)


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
    wider = min(max(2 ** math.ceil(math.log2(width)), LEAST_WIDTH), padding.widest)
    return F.pad(inputs, (0, max(wider - width, 0)), value=padding.value)


def to_device(array: np.ndarray | Tensor, device: str | torch.device) -> Tensor:
    """Unlike torch.tensor(array, device=...), it does not wait for the work that a GPU has queued."""
    may_overlap = torch.device(device).type != Device.mps  # which might read the array after it has been freed
    return torch.as_tensor(array).to(device, non_blocking=may_overlap)


def ignore_ctrl_c(_worker: int) -> None:
    """For a loader's workers. The training process stops them; if Ctrl-C does, it waits five seconds for each."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
