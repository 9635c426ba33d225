"""Predicting one class for each row, from a logit for each class."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import log_softmax

from ..config.settings import Settings
from ..console import listing, say
from ..data.dataset import Rows
from ..data.labels import Labels
from ..data.splits import ClassSplit, Split, split_by_class
from .scores import Scores, Validation


@dataclass(frozen=True)
class Classification:
    """Its fields are saved in model.json, beside the spec's."""

    classes: list[str]
    class_shares: list[float] | None = None  # of the training rows, if the loss was balanced

    output_name = "probabilities"
    trivial_name = "the commonest class"

    @staticmethod
    def split(rows: Rows, config: Settings) -> ClassSplit:
        classes, labels = _labels(rows).numbered()
        keys = np.arange(len(labels)) if rows.keys is None else rows.keys
        split = split_by_class(
            keys, labels, classes, rows.given, rows.unusable, config.data, config.seed, rows.copies, rows.arrangement
        )
        if split.conflicts:
            say(
                f"{len(split.conflicts):,} rows have an input that also occurs with another label "
                f"({listing((rows.names[row] for row in split.conflicts), 4)}). "
                "Each such input stays on one side of the split. A run lists them in conflicts.csv."
            )
        return split

    @classmethod
    def fit(cls, rows: Rows, split: Split, config: Settings) -> tuple[Self, np.ndarray]:
        """The task for these training rows, and every row's class number."""
        classes, labels = (split.classes, split.labels) if isinstance(split, ClassSplit) else _labels(rows).numbered()
        shares = np.bincount(labels[split.train], minlength=len(classes)).clip(1) / len(split.train)
        return cls(classes, shares.tolist() if config.train.balance else None), labels

    @property
    def outputs(self) -> int:
        return len(self.classes)

    @property
    def headline(self) -> str:
        """The score that the verdict compares. Among uneven classes, naming the commonest has a fine accuracy."""
        return "macro_f1" if self.class_shares else "accuracy"

    @property
    def class_weights(self) -> np.ndarray:
        """For the loss. Over the training rows, their mean is 1."""
        return 1 / (self.outputs * np.array(self.class_shares)) if self.class_shares else np.ones(self.outputs)

    @property
    def logit_offsets(self) -> np.ndarray:
        """A balanced loss teaches that classes are equally common. Adding these to the logits restores their shares."""
        return -np.log(self.class_weights)

    def encode(self, truth: np.ndarray) -> np.ndarray:
        return truth.astype(np.int64)

    def decode(self, logits: np.ndarray) -> np.ndarray:
        """(rows, classes) of probabilities."""
        return np.exp(log_softmax(logits + self.logit_offsets, axis=1))

    def predictions(self, logits: np.ndarray) -> np.ndarray:
        return (logits + self.logit_offsets).argmax(axis=1)

    def trivial(self, training_truth: np.ndarray) -> int:
        return int(np.bincount(training_truth).argmax())

    def spell(self, truth: np.ndarray) -> list[Any]:
        return [self.classes[label] for label in truth]

    def columns(self, logits: np.ndarray) -> dict[str, Any]:
        """What `predict` gives for these rows."""
        by_class = zip(self.classes, self.decode(logits).T, strict=True)
        return {"prediction": self.spell(self.predictions(logits)), **{f"p_{name}": each for name, each in by_class}}

    def validate(self, logits: np.ndarray, truth: np.ndarray) -> Validation:
        """The score is that of the predictions, and the loss is the one that training minimises."""
        weights = 1 / np.bincount(truth)[truth] if self.class_shares else None
        with np.errstate(all="ignore"):  # a diverged run is reported as such
            losses = -log_softmax(logits.astype(np.float64), axis=1)[np.arange(len(truth)), truth]
            score, loss = (np.average(each, weights=weights) for each in (self.predictions(logits) == truth, losses))
        return Validation("mean_recall" if self.class_shares else "accuracy", float(score), float(loss))

    def scores(self, truth: np.ndarray, predictions: np.ndarray) -> Scores:
        """Macro F1 is over the classes that are true or predicted for at least one row."""
        if not len(truth):
            return {"accuracy": None, "macro_f1": None}
        counts = self.confusion_matrix(truth, predictions)
        mentions = counts.sum(axis=0) + counts.sum(axis=1)
        f1 = 2 * counts.diagonal()[mentions > 0] / mentions[mentions > 0]
        return {"accuracy": float(np.mean(truth == predictions)), "macro_f1": float(f1.mean())}

    def confusion_matrix(self, truth: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """Counts, with a row for each true class and a column for each predicted one."""
        return np.bincount(truth * self.outputs + predictions, minlength=self.outputs**2).reshape(self.outputs, -1)


def _labels(rows: Rows) -> Labels:
    if isinstance(rows.targets, Labels):
        return rows.targets
    return Labels.of(["" if np.isnan(number) else f"{number:.15g}" for number in rows.targets])
