"""A recipe's Spec: how it reads its input, what it learns before training, and how it makes a batch."""

from collections.abc import Iterator
from dataclasses import dataclass, is_dataclass, replace
from pathlib import Path
from types import UnionType
from typing import Any, NamedTuple, Self, get_args, get_origin, get_type_hints

import numpy as np

from .examples import Examples
from .listing import Inputs, TableLayout
from .rows import Rows, Store
from .splits import Split


@dataclass(frozen=True)
class TrainingSet:
    """What a spec is fitted to. It must learn from the rows in `split.train` alone."""

    rows: Rows
    split: Split
    config: Any  # the recipe's Config. `fit` resolves the settings that depend on the data
    outputs: int  # of the network
    earlier: Any = None  # the spec whose weights this run goes on from, on resuming or with --init
    task: Any = None  # these two are as in Data
    truth: Any = None


class Preprocessing(NamedTuple):
    """What `export` must know about the network's input."""

    input_name: str
    values: dict[str, Any]  # those that another program needs to prepare it, for the JSON file beside an ONNX file
    free_axes: tuple[str, ...] = ("batch",)  # names for the input's leading axes, which may have any size
    packages: tuple[str, ...] = ()  # those that only some kinds of file need, and that are imported late
    needs_arrays: bool = True  # false if only the network uses the spec's `arrays`, so that the graph holds them


class Padding(NamedTuple):
    """What follows a short input, in a batch of inputs of many lengths. It must not change the network's outputs."""

    value: int
    widest: int  # the most that the network takes, along the last axis. With 0, a GPU widens no batch


@dataclass(kw_only=True)
class Spec:
    """All that is needed, beside the weights, to build a network and to feed it.

    A recipe's subclass is a dataclass, saved as model.json. Prediction has neither the config nor the training data.
    TextSpec and PictureSpec answer the other hooks, so a recipe that extends one writes only `fit` and `encode`.
    """

    columns: TableLayout | None = None  # those of the training table, if there was one

    @classmethod
    def fit(cls, data: TrainingSet) -> Self:
        """Learn the preprocessing, and choose the network's sizes."""
        raise NotImplementedError

    def encode(self, inputs: list[Any]) -> Any:
        """A batch for the network. Training and prediction both call this, so they cannot differ.

        It is an array, or a tuple of the network's arguments. Views, padding and augmentation then apply to the first.
        """
        raise NotImplementedError

    def views(self, batch: Any) -> list[Any]:
        """The forms of a batch whose outputs a prediction averages. Export calls this with a tensor."""
        return [batch]

    def padding(self) -> Padding | None:
        """How a batch is padded, or None if every input has one shape."""
        return None

    def widths(self, texts: list[str]) -> list[int] | None:
        """How wide each text is in a batch, if its number of characters is a poor guide."""
        return None

    # Reading. In the class methods, `trained` is the model's spec, and None in training.

    @classmethod
    def inputs(cls, config: Any, trained: Self | None) -> Inputs:
        """The kind of input to look for in a source."""
        raise NotImplementedError

    @classmethod
    def store(cls, examples: Examples, config: Any, trained: Self | None) -> Store:
        """Decode every input, for training or `evaluate`. A bad one is reported with `examples.add_error`."""
        raise NotImplementedError

    def stream(self, examples: Examples, config: Any) -> Iterator[Any]:
        """Decode the inputs one at a time, for `predict`. It gives None for a row that is to be left blank."""
        raise NotImplementedError

    # Predictions and reports.

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        """Undo a change that the recipe made to its target, such as a log. `Implementation.onnx` must do so too."""
        return outputs

    def extra_columns(self, inputs: list[Any], predictions: np.ndarray, config: Any) -> dict[str, np.ndarray]:
        """More columns for `predict` to give beside these inputs' predictions, such as their intervals."""
        return {}

    def noun(self) -> str:
        """What the report and the verdict call the model."""
        return "network"

    def pictures(self, value: Any) -> list[np.ndarray]:
        """One input as (3, height, width) bytes, for the report."""
        return []

    def example(self, rows: Rows, chosen: np.ndarray, folder: Path, is_sample: bool) -> Path:
        """Data for the predict command that a run suggests. The sample is deleted, so some must go into `folder`."""
        return list(rows.examples.sets.values())[-1]

    def preprocessing(self) -> Preprocessing:
        return Preprocessing("input", {})

    def raw_probe(self, folder: Path) -> list[Any]:
        """Generated items for `predict`, as JSON can hold them, to try an exported folder. Files go into `folder`."""
        return list(self.probe())

    # Saving a run, and going on from one.

    def arrays(self) -> dict[str, np.ndarray]:
        """What is too large for model.json. It is saved beside the weights, so its names must differ from theirs."""
        return {}

    def load_arrays(self, saved: dict[str, np.ndarray]) -> None:
        """Take back what `arrays` gave."""

    def probe(self) -> Any:
        """At least three generated inputs, as JSON can hold them. A run keeps their outputs, to notice edited code."""
        raise NotImplementedError

    def probe_inputs(self, probe: Any) -> list[Any]:
        """The probe, put through as much of the preprocessing as there is before `encode`."""
        return list(probe)

    def identity(self, value: Any) -> bytes | None:
        """Bytes that are equal for equal inputs, by which a run knows a row that it learnt. None if it cannot."""
        if isinstance(value, str):
            return value.encode(errors="replace")
        if not isinstance(value, np.ndarray) or value.dtype.kind not in "biuf":
            return None
        if value.dtype == np.uint8:  # one file of 16 bits brings all others to 16
            value = value * np.uint16(257)
        return (value if value.dtype == np.uint16 else value.astype(np.float32)).tobytes()

    def has_learnt_validation_rows(self) -> bool:
        """Whether those rows count as trained on. They then cannot fit a temperature, so the recipe must calibrate."""
        return False

    def reading_settings(self) -> dict[str, Any]:
        """For --init: more settings that must be kept, so that new rows get the form that this spec takes."""
        return {}

    def continued_from(self, earlier: Self) -> Self:
        """For --init: the earlier spec, with those fields of this one that describe the files and not the network."""
        return replace(earlier, columns=self.columns)


def from_json(kind: Any, value: Any) -> Any:
    """The inverse of `asdict`, for dataclasses that may hold others, lists of them, or None."""
    if isinstance(kind, UnionType):
        kind = get_args(kind)[0]
    if isinstance(value, dict) and isinstance(kind, type) and is_dataclass(kind):
        kinds = get_type_hints(kind)
        return kind(**{name: from_json(kinds.get(name), each) for name, each in value.items()})
    if isinstance(value, list) and get_origin(kind) is list:
        return [from_json(get_args(kind)[0], each) for each in value]
    return value


def as_tuple(batch: Any) -> tuple[Any, ...]:
    """The network's arguments, from what `Spec.encode` gave."""
    return tuple(batch) if isinstance(batch, tuple | list) else (batch,)
