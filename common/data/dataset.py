"""What a training loop gets: the rows, their split, the spec and the task."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..tasks import FittedTask
from .rows import Lazy, Rows
from .spec import as_tuple
from .splits import Split


@dataclass
class Data:
    rows: Rows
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

    def collate(self, examples: list[tuple[Any, Any]]) -> tuple[np.ndarray, ...]:
        inputs, targets = zip(*examples, strict=True)
        return *as_tuple(self.spec.encode(list(inputs))), np.array(targets)

    def _training_row(self, index: int) -> tuple[Any, Any]:
        row = self.split.train[index]
        return self.rows.inputs[row], self.targets[row]
