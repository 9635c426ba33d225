"""What the two tasks with a logit for each name share: one class for each row, and several labels."""

from collections.abc import Callable
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from ..console import counted, listing, shorten
from ..data.labels import NO_LABEL, label_key
from ..data.splits import Split
from .base import BaseTask
from .resampling import Blocks, Metric, proportion_interval

LOW_RECALL = 0.2  # below this, a class is almost never found
FEWEST_TO_TELL = 3  # of its rows


class Labelling(BaseTask):
    output_name = "probabilities"

    # Each task gives these.
    classes: Any
    overall: str  # the name of the score over all rows and classes at once
    decode: Callable[..., np.ndarray]
    predictions: Callable[..., np.ndarray]
    spell: Callable[..., list[Any]]
    # Three arrays of (blocks, classes): the right predictions, the true rows, and all the predictions.
    tally: Callable[..., tuple[np.ndarray, ...]]

    @property
    def outputs(self) -> int:
        return len(self.classes)

    def numbers_of(self, names: list[str], exact: bool = False) -> list[int]:
        """Each name's class number, or NO_LABEL. Unless `exact`, `Spam` finds `spam` if only that class fits."""
        by_name = {name: number for number, name in enumerate(self.classes)}
        by_key: dict[str, int] = {}
        for name, number in by_name.items():
            by_key[label_key(name)] = NO_LABEL if exact or label_key(name) in by_key else number
        return [by_name.get(name, by_key.get(label_key(name), NO_LABEL)) for name in names]

    def named(self, kind: str, labels: np.ndarray) -> dict[str, Any]:
        """The column with this name."""
        return {kind: self.spell(labels)}

    def columns(self, logits: np.ndarray) -> dict[str, Any]:
        """What `predict` gives for these rows."""
        by_class = zip(self.classes, self.decode(logits).T, strict=True)
        return {"prediction": self.spell(self.predictions(logits)), **{f"p_{name}": each for name, each in by_class}}

    def counts(self, truth: np.ndarray, predictions: np.ndarray) -> list[np.ndarray]:
        """For each class: its right predictions, its true rows, and all its predictions."""
        return [each.sum(axis=0).astype(int) for each in self.tally(truth, predictions, Blocks(np.zeros(len(truth))))]

    def describe_classes(self, noun: str, truth: np.ndarray, split: Split) -> list[str]:
        """Lines to print before training: the classes or labels, and those that a set lacks."""
        trained, tested = (self.counts(truth[rows], truth[rows])[1] for rows in (split.train, split.test))
        sizes = [f"{name} ({count:,})" for name, count in zip(self.classes, trained, strict=True)]
        lines = [f"{counted(self.outputs, noun)}, with their training rows: {listing(sizes, 20)}."]
        for name, rows, counts in (("training", split.train, trained), ("test", split.test, tested)):
            if len(rows) and (lacking := listing(compress(self.classes, counts == 0))):
                lines.append(f"No {name} rows for: {lacking}. Is each a real {noun}?")
        return lines

    def f1_metrics(self, truth: np.ndarray, predictions: np.ndarray, blocks: Blocks) -> dict[str, Metric]:
        """The overall score is the F1 of all classes taken as one. With one class for each row, that is accuracy."""
        right, true, predicted = self.tally(truth, predictions, blocks)
        by_class = right, true + predicted
        pooled = tuple(each.sum(axis=1, keepdims=True) for each in by_class)
        # Macro F1 rests on the rare classes as much as on the common ones, so it has the evidence of fewer rows.
        sizes = true.sum(axis=0)[true.any(axis=0)]
        evidence = len(sizes) ** 2 / ((1 / sizes).sum() or 1)
        return {
            self.overall: Metric(pooled, _mean_f1, partial(proportion_interval, evidence=sizes.sum())),
            "macro_f1": Metric(by_class, _mean_f1, partial(proportion_interval, evidence=evidence)),
        }

    def are_equal(self, truth: np.ndarray, first: np.ndarray, second: np.ndarray) -> bool:
        return np.array_equal(first, second)

    def notices(self, truth: np.ndarray, predictions: np.ndarray) -> list[str]:
        found, sizes, _ = self.counts(truth, predictions)
        missed = [
            f"{shorten(self.classes[label], 40)} ({found[label]:,} of {sizes[label]:,})"
            for label in np.argsort(-sizes, kind="stable")
            if sizes[label] >= FEWEST_TO_TELL and found[label] < LOW_RECALL * sizes[label]
        ]
        return [f"Classes that are almost never found among the test rows: {listing(missed)}."] if missed else []


def _mean_f1(right: np.ndarray, mentions: np.ndarray) -> np.ndarray:
    """Over the classes that are true or predicted for at least one row."""
    return (2 * right / mentions.clip(1)).sum(axis=-1) / (mentions > 0).sum(axis=-1).clip(1)
