"""Predicting any number of labels for each row, from a logit for each label."""

from dataclasses import dataclass, replace
from itertools import compress
from typing import Self

import numpy as np

from ..config.settings import Settings
from ..console import listing
from ..data.draws import Subset
from ..data.label_lists import read_label_lists
from ..data.labels import NO_LABEL
from ..data.rows import Rows
from ..data.settings import OnBad, Task
from ..data.splits import Split
from ..errors import require
from .labelling import Labelling
from .resampling import Blocks, Metric, is_beyond_chance
from .scores import Validation
from .truth import Truth

CUTS = np.array(sorted(np.arange(-60, 41) / 10, key=abs))  # the logits tried as thresholds. A tie goes to the first
POOLED_ROWS = 20  # in choosing a label's threshold, what suits all labels counts as much as this many of its own rows
SUSPECT_ODDS = 20  # against a row's having, or lacking, some label


@dataclass(frozen=True)
class MultiLabel(Labelling):
    """The truth and the predictions are (rows, labels) of booleans."""

    classes: list[str]  # the labels
    label_shares: list[float]  # of the training rows
    thresholds: list[float] | None = None  # the least probability at which each is predicted; None: 0.5

    kind = Task.multilabel
    overall = "micro_f1"
    calibrated_fields = ("thresholds",)
    trivial_name = "giving every label"  # which is the best constant, by macro F1

    @staticmethod
    def read_truth(rows: Rows) -> Truth:
        """The labels are those of the training rows. A row's stratum is its rarest, so that this reaches every set."""
        names, found = read_label_lists(rows.targets)
        trained = np.setdiff1d(np.flatnonzero(rows.given == Subset.train), list(rows.unusable))
        counts = found[trained].sum(axis=0)
        labels = list(compress(names, counts))
        require(
            len(labels) > 1 and labels != ["0", "1"],
            f"data.multilabel finds only these labels: {listing(labels) or 'none'}. It needs a column that lists each "
            "row's labels by name, or a column of 0 and 1 for each label. For one yes or no, use data.label.",
        )
        values = found[:, counts > 0]
        rarest = np.where(values, counts[counts > 0], len(values) + 1).argmin(axis=1)
        return Truth(
            values=values,
            strata=np.where(values.any(axis=1), rarest, len(labels)),
            unusable=_with_unknown_labels(rows, names, found & (counts == 0)),
            classes=labels,
            label_sets=np.unique(np.packbits(values, axis=1), axis=0, return_inverse=True)[1].ravel(),
        )

    def read_new_truth(self, rows: Rows) -> Truth:
        """For `evaluate`: which of this model's labels each row has."""
        names, found = read_label_lists(rows.targets, self.classes)
        numbers = np.array(self.numbers_of(names, rows.targets.exact), int)
        columns = rows.examples.layout.targets if rows.examples.layout else []
        if len(columns) > 1:
            lacking = np.setdiff1d(np.arange(self.outputs), self.numbers_of(columns))
            require(not len(lacking), f"There is no column for: {listing(self.classes[label] for label in lacking)}.")
        values = found @ (numbers[:, None] == np.arange(self.outputs))
        unusable = _with_unknown_labels(rows, names, found & (numbers == NO_LABEL))
        return Truth(values=values, strata=None, unusable=unusable, classes=self.classes)

    @classmethod
    def fit(cls, rows: Rows, truth: Truth, train_rows: np.ndarray, config: Settings) -> Self:
        """The task for these training rows."""
        return cls(list(truth.classes), truth.values[train_rows].mean(axis=0).tolist())

    def describe(self, rows: Rows, truth: np.ndarray, split: Split) -> list[str]:
        """Lines to print before training: the labels, and those that a set lacks."""
        lines = self.describe_classes("label", truth, split)
        if truth[split.train].sum(axis=1).max() < 2:
            lines.append("No training row has several labels. In a cell, they must be joined by `;`, `,` or a bar.")
        if not len(split.validation):
            lines.append("There are no validation rows to choose thresholds on, so each is 0.5.")
        return lines

    def encode(self, truth: np.ndarray) -> np.ndarray:
        return truth.astype(np.float32)

    def as_numbers(self, truth: np.ndarray) -> np.ndarray:
        """(rows, outputs) for a regressor to learn: 1 for a row's labels, and otherwise -1."""
        return 2 * truth.astype(np.int8) - 1

    def decode(self, logits: np.ndarray) -> np.ndarray:
        """(rows, labels) of probabilities."""
        return np.exp(-np.logaddexp(0, -logits.astype(np.float64)))

    def calibrated(self, logits: np.ndarray, truth: np.ndarray) -> Self:
        """With the thresholds that give these rows the best F1. A rare label's is noisy, and leans on the others'."""
        sizes = truth.sum(axis=0)
        above = (logits >= cut for cut in CUTS)
        f1 = np.array([2 * (each & truth).sum(axis=0) / (each.sum(axis=0) + sizes).clip(1) for each in above])
        merit = sizes * f1 + POOLED_ROWS * f1.mean(axis=1, keepdims=True)
        return replace(self, thresholds=self.decode(CUTS[merit.argmax(axis=0)]).round(4).tolist())

    def predictions(self, logits: np.ndarray) -> np.ndarray:
        return self.decode(logits) >= (self.thresholds or 0.5)

    def trivial(self, training_truth: np.ndarray) -> list[bool]:
        return [True] * self.outputs

    def spell(self, truth: np.ndarray) -> list[str]:
        return [";".join(compress(self.classes, row)) for row in truth]

    def parse(self, spelled: str) -> list[bool]:
        """The inverse of `spell`, for one row."""
        return [f";{name};" in f";{spelled};" for name in self.classes]

    def errors(self, truth: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """The share of each row's labels that is wrong."""
        return (truth != predictions).mean(axis=1)

    def doubts(self, truth: np.ndarray, predictions: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        of_truth = np.where(truth, probabilities, 1 - probabilities).clip(1e-30)
        return ((truth != predictions) * (1 / of_truth - 1)).max(axis=1) / SUSPECT_ODDS

    def constant_outputs(self, truth: np.ndarray) -> np.ndarray:
        """What suits these rows without a look at their inputs: each label's log-odds."""
        return np.log((truth.sum(axis=0) + 0.5) / ((~truth).sum(axis=0) + 0.5))

    def log_loss(self, logits: np.ndarray, truth: np.ndarray) -> float:
        """The negative log-likelihood of all these rows."""
        return binary_losses(logits, truth).sum()

    def validate(self, logits: np.ndarray, truth: np.ndarray) -> Validation:
        """The score is with the thresholds that these rows would choose."""
        with np.errstate(all="ignore"):  # a diverged run is reported as such
            score = self.scores(truth, self.calibrated(logits, truth).predictions(logits))["macro_f1"]
            return Validation("macro_f1", score or 0.0, float(binary_losses(logits, truth).mean(dtype=float)))

    def tally(self, truth: np.ndarray, predictions: np.ndarray, blocks: Blocks) -> tuple[np.ndarray, ...]:
        return tuple(np.apply_along_axis(blocks.sums, 0, each) for each in (truth & predictions, truth, predictions))

    def metrics(self, truth: np.ndarray, predictions: np.ndarray, blocks: Blocks, *_: object) -> dict[str, Metric]:
        return self.f1_metrics(truth, predictions, blocks)

    def headline(self, *_: object) -> str:
        """The score that the verdict compares."""
        return "macro_f1"

    def beats_chance(self, truth: np.ndarray, predictions: np.ndarray, blocks: Blocks) -> bool:
        """Whether the predictions vary with the truth, more than they would if the rows were shuffled."""
        agreement = (truth - truth.mean(axis=0)) * (predictions - predictions.mean(axis=0))
        return is_beyond_chance(agreement.sum(axis=1), blocks)


def binary_losses(logits: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The cross-entropy of each label of each row."""
    return np.logaddexp(0, np.where(truth, -logits, logits))


def _with_unknown_labels(rows: Rows, names: list[str], is_unknown: np.ndarray) -> dict[int, str]:
    """The unusable rows, and those with a label that training lacks. `is_unknown` is (rows, names)."""
    is_unknown[list(rows.unusable)] = False
    require(
        not is_unknown.any() or rows.examples.query.settings.on_bad == OnBad.skip,
        f"No training row has these labels: {listing(compress(names, is_unknown.any(axis=0)))}. "
        "Correct them, or leave their rows out with data.on_bad=skip.",
    )
    unknown = {int(row): f"unknown label: {names[label]}" for row, label in zip(*is_unknown.nonzero(), strict=True)}
    return unknown | rows.unusable
