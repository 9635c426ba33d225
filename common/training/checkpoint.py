"""Weights and checkpoints on disk, as safetensors, written whole or not at all."""

import json
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from ..console import listing
from ..data.files import replacing
from ..errors import UserError, require

Weights = dict[str, np.ndarray]
PARTS = ("weights", "optimizer", "best")
SECONDS_BETWEEN_WRITES = 10  # on a GPU


def save_arrays(path: Path, arrays: Weights, metadata: dict[str, str] | None = None) -> None:
    # safetensors silently scrambles an array that is not C-contiguous.
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    with replacing(path, "wb") as file:
        file.write(save(contiguous, metadata))


def load_arrays(path: Path) -> tuple[Weights, dict[str, str]]:
    try:
        with safe_open(path, "numpy") as file:
            return {name: file.get_tensor(name) for name in file.keys()}, file.metadata()  # noqa: SIM118 (not a dict)
    except SafetensorError as error:
        raise UserError(f"{path} is damaged ({error}). Restore it from a copy, or train again.") from None


def require_same_shapes(weights: Weights, shapes: dict[str, tuple[int, ...]]) -> None:
    saved = {name: array.shape for name, array in weights.items()}
    differing = sorted(name for name in saved | shapes if saved.get(name) != shapes.get(name))
    require(
        not differing,
        f"The saved weights do not fit the network that the recipe now builds ({listing(differing, 4)}). "
        "Use the code that this run was trained with, or train again.",
    )


@dataclass
class Checkpoint:
    """Training as it stood at the end of an epoch. It is one file, so its parts cannot get out of step."""

    weights: Weights = field(default_factory=dict)
    optimizer: Weights = field(default_factory=dict)
    best: Weights = field(default_factory=dict)
    history: list[dict[str, Any]] = field(default_factory=list)  # one entry an epoch
    rates: dict[str, Any] = field(default_factory=dict)  # the optimiser's settings, and the state of its schedule

    def save(self, path: Path) -> None:
        arrays = {f"{part}/{name}": array for part in PARTS for name, array in getattr(self, part).items()}
        # YAML, since JSON would turn the keys of a schedule's milestones into text.
        save_arrays(path, arrays, {"history": json.dumps(self.history), "rates": yaml.safe_dump(self.rates)})

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        arrays, metadata = load_arrays(path)
        checkpoint = cls(history=json.loads(metadata["history"]), rates=yaml.safe_load(metadata.get("rates", "{}")))
        for key, array in arrays.items():
            part, name = key.split("/", 1)
            getattr(checkpoint, part)[name] = array
        return checkpoint


class CheckpointWriter:
    """Writes each epoch's checkpoint or, for a GPU, whose epochs may be quicker than a write, some of them.

    Those are written in the background, and `close` writes the last, so only a killed process loses an epoch.
    """

    def __init__(self, path: Path | None, in_background: bool) -> None:
        self.path = path
        self.thread = ThreadPoolExecutor(1) if in_background else None
        self.unsaved: Checkpoint | None = None
        self.writing: Future[None] | None = None
        self.next_write = 0.0

    def save(self, checkpoint: Checkpoint) -> None:
        if not self.path:
            return
        if not self.thread:
            checkpoint.save(self.path)
        elif time.monotonic() < self.next_write or (self.writing and not self.writing.done()):
            self.unsaved = checkpoint
        else:
            self._wait()
            self.unsaved = None
            self.writing = self.thread.submit(checkpoint.save, self.path)
            self.next_write = time.monotonic() + SECONDS_BETWEEN_WRITES

    def close(self) -> None:
        self._wait()
        if self.path and self.unsaved:
            self.unsaved.save(self.path)

    def _wait(self) -> None:
        if self.writing:
            self.writing.result()  # it raises the write's error, such as a full disk
