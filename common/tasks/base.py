"""What tasks have in common. The rest of the code asks a task for these, and never which task it is."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np

from ..config.settings import Settings
from ..data.rows import Rows
from ..errors import require
from .resampling import Blocks, Metric
from .scores import Scores


class BaseTask:
    """A task is a frozen dataclass. Its fields are saved in model.json, or with the weights once calibrated."""

    calibrated_fields: ClassVar[tuple[str, ...]] = ()
    has_confidence = False  # whether a prediction has one probability
    outputs: Any  # how many the network has
    doubts: Callable[..., np.ndarray]  # how strongly each row's prediction speaks against its truth; above 1: suspect
    metrics: Callable[..., dict[str, Metric]]  # from the truth, the predictions, the blocks and perhaps the outputs

    @property
    def class_weights(self) -> np.ndarray:
        """For the loss."""
        return np.ones(self.outputs)

    @property
    def logit_offsets(self) -> np.ndarray:
        """A balanced loss teaches that classes are equally common. Adding these to the logits restores their shares."""
        return -np.log(self.class_weights)

    def calibrated(self, outputs: np.ndarray, truth: np.ndarray) -> Self:
        """With the `calibrated_fields` that suit these validation rows."""
        return self

    def scores(self, truth: np.ndarray, predictions: np.ndarray, outputs: np.ndarray | None = None) -> Scores:
        metrics = self.metrics(truth, predictions, Blocks(np.zeros(len(truth))), outputs)
        return {name: metric.score for name, metric in metrics.items()}

    def unscaled(self) -> Self:
        """For a network that gives its targets in their own units."""
        return self

    def continued_from(self, earlier: Any) -> Self:
        """For --init: the task to train with, given that of the earlier run."""
        return self

    def require_confidence(self, config: Settings) -> None:
        """If the settings ask for it."""
        require(
            self.has_confidence or not config.asks_for_confidence(),
            "min_confidence and top need a classifier with one class for each row.",
        )

    def glaring_mistakes(self, truth: np.ndarray, predictions: np.ndarray, decoded: np.ndarray) -> np.ndarray:
        """Whether each row's mistake looks more like the data's than the model's."""
        return self.doubts(truth, predictions, decoded) > 3

    def conflicts(self, rows: Rows, truth: np.ndarray) -> np.ndarray | None:
        """The rows for conflicts.csv, if the task has that file."""
        return None
