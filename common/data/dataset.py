"""What a recipe's data.py hands over: the rows as read, the model's spec, and both together for a training loop."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from .labels import Labels
from .splits import Arrangement, Split

if TYPE_CHECKING:
    from ..tasks import FittedTask

OF_THE_FILES = ("columns", "peaks", "pixel_scales")  # fields of a spec by which `predict` reads and checks its input


class Lazy(Sequence[Any]):
    """A sequence whose items are made when they are asked for."""

    def __init__(self, item: Callable[[int], Any], length: int) -> None:
        self.item, self.length = item, length

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, row: Any) -> Any:
        if not 0 <= row < self.length:
            raise IndexError(row)
        return self.item(row)


@dataclass(kw_only=True)
class Rows:
    """Every row that was read, usable or not. A recipe may add fields in a subclass."""

    inputs: Any  # inputs[row] is one text, image or the like, in the form that `Spec.encode` takes
    names: Sequence[str]  # where each row came from
    targets: Labels | np.ndarray  # as they were spelled, or as numbers with NaN for a missing one
    given: np.ndarray  # the Subset in which the user put each row
    unusable: dict[int, str]  # row -> why
    fingerprint: str  # of the files' contents, so that `resume` notices a change
    # What the task's own split needs. Neither may depend on a setting of the model, or a sweep would change the split.
    keys: np.ndarray | None = None  # equal exactly where the inputs are
    copies: np.ndarray | None = None  # equal where the inputs are near-copies
    arrangement: Arrangement = Arrangement()  # the user's groups and the rows' order in time, from a table's columns
    target_name: str | list[str] = "target"  # with a list, `targets` is (rows, targets) of numbers
    captions: Sequence[str] | None = None  # what the report says under a row, where its name is not enough
    # Given the run folder and a few rows, it writes them there, and returns a path that `predict` takes.
    write_examples: Callable[[Path, np.ndarray], Path] | None = None  # needed for the sample, or without an `example`
    example: Path | None = None  # a file of the user's that `predict` takes; without it, examples are always written
    # For `prepare`: model.json of the run whose weights this one goes on from, on resuming or with --init.
    saved_model: dict[str, Any] = field(default_factory=dict)


class Labelled(NamedTuple):
    """What `evaluate` needs of labelled rows, beside their inputs. The fields are as in Rows."""

    names: Sequence[str]  # as `read_inputs` names the same rows
    targets: Labels | np.ndarray
    target_name: str | list[str]
    unusable: dict[int, str]
    groupings: list[np.ndarray]  # each is equal where rows are not independent

    @classmethod
    def of(cls, rows: Rows) -> Labelled:
        groupings = [each for each in (rows.copies, rows.arrangement.groups) if each is not None]
        return cls(rows.names, rows.targets, rows.target_name, rows.unusable, groupings)


class Input(NamedTuple):
    """One row to predict."""

    name: str
    value: Any  # in the form that `Spec.encode` takes. None leaves the row blank


class Preprocessing(NamedTuple):
    """How to feed an exported network, for the JSON file beside it."""

    input_name: str
    steps: list[str]  # from the user's data to the network's input
    values: dict[str, Any]  # those that the steps name
    free_axes: tuple[str, ...] = ("batch",)  # names for the input's leading axes, which may have any size


class Padding(NamedTuple):
    """What follows a short input, in a batch of inputs of many lengths. It must not change the network's outputs."""

    value: int
    widest: int  # the most that the network takes, along the last axis


class Spec:
    """All that is needed, beside the weights, to build a network and to feed it.

    A recipe's subclass is a dataclass, saved as model.json. Prediction has neither the config nor the training data.
    """

    def encode(self, inputs: list[Any]) -> np.ndarray:
        """A batch for the network. Training and prediction both call this, so they cannot differ."""
        raise NotImplementedError

    def padding(self) -> Padding | None:
        """None if every input has one shape."""
        return None

    def views(self, batch: Any) -> list[Any]:
        """The forms of a batch whose outputs a prediction averages. Export calls this with a tensor."""
        return [batch]

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        """Undo a change that the recipe made to its target, such as a log. `Implementation.onnx` must do so too."""
        return outputs

    def extra_columns(self, inputs: list[Any], predictions: np.ndarray, config: Any) -> dict[str, np.ndarray]:
        """More columns for `predict` to give beside these inputs' predictions, such as their intervals."""
        return {}

    def pictures(self, value: Any) -> list[np.ndarray]:
        """One input as (3, height, width) bytes, for the report."""
        return []

    def identity(self, value: Any) -> bytes | None:
        """Equal for one input as training and prediction read it. With None, `evaluate` cannot know a training row."""
        if isinstance(value, str):
            return value.encode(errors="replace")
        if not isinstance(value, np.ndarray) or value.dtype.kind not in "biuf":
            return None
        if value.dtype == np.uint8:  # one file of 16 bits brings all others to 16
            value = value * np.uint16(257)
        return (value if value.dtype == np.uint16 else value.astype(np.float32)).tobytes()

    def arrays(self) -> dict[str, np.ndarray]:
        """What is too large for model.json. It is saved beside the weights, so its names must differ from theirs."""
        return {}

    def load_arrays(self, saved: dict[str, np.ndarray]) -> None:
        """Take back what `arrays` gave."""

    def has_learnt_validation_rows(self) -> bool:
        """If so, those rows count as trained on and cannot fit a temperature, so the recipe must calibrate."""
        return False

    def reading_settings(self) -> dict[str, Any]:
        """For --init: more settings that must be kept, so that `read` gives new rows the form that this spec takes."""
        return {}

    def continued_from(self, earlier: Self) -> Self:
        """For --init: the earlier spec, with those fields of this one that describe the files and not the network."""
        spec = copy(earlier)
        vars(spec).update({name: value for name, value in vars(self).items() if name in OF_THE_FILES})
        return spec

    def probe(self) -> Any:
        """At least three generated inputs, as JSON can hold them. A run keeps their outputs, to notice edited code."""
        raise NotImplementedError

    def probe_inputs(self, probe: Any) -> list[Any]:
        """The probe, put through as much of the preprocessing as there is before `encode`."""
        return list(probe)

    def preprocessing(self) -> Preprocessing:
        raise NotImplementedError


@dataclass
class Data:
    """What a training loop gets."""

    rows: Any  # the recipe's Rows
    split: Split
    spec: Any  # the recipe's Spec
    task: FittedTask
    config: Any  # the recipe's Config, with every setting resolved
    truth: np.ndarray  # each row's class number, or its target in the user's units
    targets: np.ndarray = field(init=False)  # the same, as the loss takes them

    def __post_init__(self) -> None:
        self.targets = self.task.encode(self.truth)

    @property
    def train(self) -> Sequence[tuple[Any, Any]]:
        """The training rows as a map-style dataset of (input, target). A DataLoader of these needs `collate`."""
        return Lazy(self._training_row, len(self.split.train))

    def collate(self, examples: list[tuple[Any, Any]]) -> tuple[np.ndarray, np.ndarray]:
        inputs, targets = zip(*examples, strict=True)
        return self.spec.encode(list(inputs)), np.array(targets)

    def _training_row(self, index: int) -> tuple[Any, Any]:
        row = self.split.train[index]
        return self.rows.inputs[row], self.targets[row]
