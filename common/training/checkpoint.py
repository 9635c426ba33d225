"""Weights and checkpoints on disk, as safetensors, written whole or not at all."""

import json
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
