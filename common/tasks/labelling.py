"""What the two tasks with a logit for each name share: one class for each row, and several labels."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..console import listing, shorten
from ..data.labels import NO_LABEL, label_key
from .base import BaseTask
from .resampling import Blocks, Interval, proportion_interval
from .scores import Scores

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
    # For each block: each class's right predictions, and then each one's true rows plus its predictions.
    tally: Callable[..., np.ndarray]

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

    def counts(self, truth: np.ndarray, predictions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each class: its right predictions, its true rows, and all its predictions."""
        whole = Blocks(np.zeros(len(truth)))
        right, mentions = np.split(self.tally(truth, predictions, whole).sum(axis=0).astype(int), 2)
        sizes = self.tally(truth, truth, whole).sum(axis=0).astype(int)[: self.outputs]
        return right, sizes, mentions - sizes

    def scores(self, truth: np.ndarray, predictions: np.ndarray) -> Scores:
        if not len(truth):
            return {self.overall: None, "macro_f1": None}
        tally = self.tally(truth, predictions, Blocks(np.zeros(len(truth))))[0]
        return {name: float(score) for name, score in self.tallied_scores(tally).items()}

    def tallied_scores(self, tally: np.ndarray) -> dict[str, np.ndarray]:
        """Macro F1 is over the classes that are true or predicted for at least one row."""
        right, mentions = np.split(tally, 2, axis=-1)
        return {
            self.overall: 2 * right.sum(axis=-1) / mentions.sum(axis=-1).clip(1),
            "macro_f1": (2 * right / mentions.clip(1)).sum(axis=-1) / (mentions > 0).sum(axis=-1).clip(1),
        }

    def intervals(self, truth: np.ndarray, predictions: np.ndarray, blocks: Blocks) -> dict[str, Interval]:
        tally = self.tally(truth, predictions, blocks)
        scores = self.tallied_scores(tally.sum(axis=0))
        left_out = self.tallied_scores(tally.sum(axis=0) - tally)
        # Macro F1 rests on the rare classes as much as on the common ones, so it has the evidence of fewer rows.
        sizes = self.counts(truth, predictions)[1]
        shares = sizes[sizes > 0] / len(truth) if sizes.any() else np.array([1 / len(truth)])
        evidence = {self.overall: min(shares.sum(), 1), "macro_f1": min(len(shares) ** 2 / (1 / shares).sum(), 1)}
        return {
            name: proportion_interval(float(score), left_out[name], blocks, evidence[name] * blocks.effective_groups)
            for name, score in scores.items()
        }

    def are_equal(self, truth: np.ndarray, first: np.ndarray, second: np.ndarray) -> bool:
        return np.array_equal(first, second)

    def notices(self, truth: np.ndarray, predictions: np.ndarray) -> list[str]:
        if not len(truth):
            return []
        found, sizes, _ = self.counts(truth, predictions)
        missed = [
            f"{shorten(self.classes[label], 40)} ({found[label]:,} of {sizes[label]:,})"
            for label in np.argsort(-sizes, kind="stable")
            if sizes[label] >= FEWEST_TO_TELL and found[label] < LOW_RECALL * sizes[label]
        ]
        return [f"Classes that are almost never found among the test rows: {listing(missed)}."] if missed else []
