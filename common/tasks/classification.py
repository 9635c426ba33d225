"""Predicting one class for each row, from a logit for each class."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from ..config.settings import Settings
from ..console import listing
from ..data.draws import Subset
from ..data.labels import NO_LABEL
from ..data.relations import NO_LINK
from ..data.rows import Rows
from ..data.settings import OnBad, Task
from ..data.splits import Split
from ..errors import require
from .labelling import Labelling
from .probabilities import fit_temperature, log_softmax, roc_auc
from .resampling import Blocks, Metric, is_beyond_chance
from .scores import Validation
from .truth import Truth

UNEVEN = 2  # classes are uneven if one has this many times the rows of another
SUSPECT_ODDS = 3  # a label is suspect if another class is this many times as probable


@dataclass(frozen=True)
class Classification(Labelling):
    classes: list[str]
    class_shares: list[float] | None = None  # of the training rows, if the loss was balanced
    temperature: float = 1.0  # divides the logits, so that the probabilities are calibrated

    kind = Task.classification
    overall = "accuracy"
    calibrated_fields = ("temperature",)
    has_confidence = True
    trivial_name = "the commonest class"

    @staticmethod
    def read_truth(rows: Rows) -> Truth:
        """Number the classes that the usable training rows have. A row with another class, or none, is unusable."""
        names, labels = rows.targets.numbered()
        is_usable = labels != NO_LABEL
        is_usable[list(rows.unusable)] = False

        def classes_in(subset: Subset) -> list[str]:
            return [names[label] for label in np.unique(labels[is_usable & (rows.given == subset)])]

        classes = classes_in(Subset.train)
        truth = Classification(classes)._truth(rows, names, labels)
        require(
            classes, f"No rows are left to train on. Skipped: {listing(dict.fromkeys(truth.unusable.values()), 4)}."
        )
        for held in (Subset.test, Subset.validation):
            found = classes_in(held)
            require(
                held not in rows.given or set(found) & set(classes),
                f"The {held.name} set has no real labels: no usable row has a class that training has (it has "
                f"{listing(found, 4) or 'none'}). If its labels are withheld, train without it, and then give it to "
                "predict.",
            )
        require(
            len(classes) > 1,
            f"The training rows have a single class ({listing(classes)}), and a classifier needs at least two. "
            "Add another class or, in a table, name the label column with data.label.",
        )
        require(
            not truth.unknown or rows.examples.query.settings.on_bad == OnBad.skip,
            "Test or validation rows have a class that no training row has: "
            f"{listing(dict.fromkeys(truth.unknown.values()))}. "
            "Correct the labels, or leave those rows out with data.on_bad=skip.",
        )
        return truth

    def read_new_truth(self, rows: Rows) -> Truth:
        """For `evaluate`."""
        return self._truth(rows, *rows.targets.numbered())

    def _truth(self, rows: Rows, names: list[str], labels: np.ndarray) -> Truth:
        """Each row's number among these classes, from its number among `names`."""
        numbers = self.numbers_of(names, exact=rows.examples.query.settings.exact_labels)
        values = np.array([*numbers, NO_LABEL])[labels]
        unknown = {
            row: names[labels[row]]
            for row in np.flatnonzero((values == NO_LABEL) & (labels != NO_LABEL)).tolist()
            if row not in rows.unusable
        }
        unusable = dict.fromkeys(np.flatnonzero(labels == NO_LABEL).tolist(), "no label") | rows.unusable
        unusable |= {row: f"unknown class: {name}" for row, name in unknown.items()}
        return Truth(values=values, strata=values, unusable=unusable, classes=self.classes, unknown=unknown)

    @classmethod
    def fit(cls, rows: Rows, truth: Truth, train_rows: np.ndarray, config: Settings) -> Self:
        """The task for these training rows."""
        shares = np.bincount(truth.values[train_rows], minlength=len(truth.classes)).clip(1) / len(train_rows)
        return cls(list(truth.classes), shares.tolist() if config.train.balance else None)

    def describe(self, rows: Rows, truth: np.ndarray, split: Split) -> list[str]:
        """Lines to print before training: the classes, those that are not tested, and inputs with two labels."""
        lines = self.describe_classes("class", truth, split)
        if len(conflicts := self.conflicts(rows, truth)):
            lines.append(
                f"{len(conflicts):,} rows have an input that also occurs with another label "
                f"({listing((rows.names[row] for row in conflicts), 4)}). A run lists them in conflicts.csv."
            )
        return lines

    def conflicts(self, rows: Rows, truth: np.ndarray) -> np.ndarray:
        """The rows whose input also occurs with another label. Those of one input are next to each other."""
        inputs = rows.relations.exact
        usable = np.flatnonzero((inputs != NO_LINK) & (truth != NO_LABEL))
        once_for_each_label = np.unique(inputs[usable] * self.outputs + truth[usable]) // self.outputs
        found = usable[np.bincount(once_for_each_label)[inputs[usable]] > 1]
        return found[np.argsort(inputs[found], kind="stable")]

    @property
    def class_weights(self) -> np.ndarray:
        """For the loss. Over the training rows, their mean is 1."""
        return 1 / (self.outputs * np.array(self.class_shares)) if self.class_shares else np.ones(self.outputs)

    def encode(self, truth: np.ndarray) -> np.ndarray:
        return truth.astype(np.int64)

    def as_numbers(self, truth: np.ndarray) -> np.ndarray:
        """(rows, outputs) for a regressor to learn: 1 for a row's class, and otherwise 0."""
        return np.eye(self.outputs, dtype=np.int8)[truth]

    def decode(self, logits: np.ndarray) -> np.ndarray:
        """(rows, classes) of probabilities."""
        return np.exp(log_softmax((logits + self.logit_offsets) / self.temperature))

    def calibrated(self, logits: np.ndarray, truth: np.ndarray) -> Self:
        """With the temperature that suits these rows. No predicted class changes."""
        return replace(self, temperature=fit_temperature(logits + self.logit_offsets, truth))

    def predictions(self, logits: np.ndarray) -> np.ndarray:
        return (logits + self.logit_offsets).argmax(axis=1)

    def trivial(self, training_truth: np.ndarray) -> int:
        return int(np.bincount(training_truth, minlength=1).argmax())

    def spell(self, truth: np.ndarray) -> list[Any]:
        return [self.classes[label] for label in truth]

    def parse(self, spelled: Any) -> int:
        """The inverse of `spell`, for one row."""
        return self.classes.index(spelled)

    def errors(self, truth: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """1 for each mistake, and 0 for any other row."""
        return (truth != predictions).astype(float)

    def doubts(self, truth: np.ndarray, predictions: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        of_truth = probabilities[np.arange(len(truth)), truth]
        return probabilities.max(axis=1) / of_truth.clip(1e-30) / SUSPECT_ODDS

    def glaring_mistakes(self, truth: np.ndarray, predictions: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        """A model's own mistakes gather among its unsure rows, while wrong labels are as common in the surer half."""
        confidence = probabilities.max(axis=1)
        return (self.doubts(truth, predictions, probabilities) > 1) & (confidence >= np.median(confidence))

    def constant_outputs(self, truth: np.ndarray) -> np.ndarray:
        """What suits these rows without a look at their inputs: the log of each class's share, offsets included."""
        return np.log(np.bincount(truth, minlength=self.outputs).clip(1) / len(truth))

    def log_loss(self, logits: np.ndarray, truth: np.ndarray) -> float:
        """The negative log-likelihood of all these rows."""
        return -log_softmax(logits + self.logit_offsets)[np.arange(len(truth)), truth].sum()

    def validate(self, logits: np.ndarray, truth: np.ndarray) -> Validation:
        """The score is that of the predictions, and the loss is the one that training minimises."""
        weights = 1 / np.bincount(truth)[truth] if self.class_shares else None
        with np.errstate(all="ignore"):  # a diverged run is reported as such
            losses = -log_softmax(logits.astype(np.float64))[np.arange(len(truth)), truth]
            score = np.average(self.predictions(logits) == truth, weights=weights)
            loss = np.average(losses, weights=weights)
        return Validation("mean_recall" if self.class_shares else "accuracy", float(score), float(loss))

    def tally(self, truth: np.ndarray, predictions: np.ndarray, blocks: Blocks) -> tuple[np.ndarray, ...]:
        count = partial(blocks.counts, classes=self.outputs)
        return count(truth, weights=truth == predictions), count(truth), count(predictions)

    def metrics(
        self, truth: np.ndarray, predictions: np.ndarray, blocks: Blocks, outputs: np.ndarray | None = None
    ) -> dict[str, Metric]:
        """Two classes also have ROC AUC, which is undefined without the outputs."""
        ranking = {"roc_auc": roc_auc(truth, outputs, blocks)} if self.outputs == 2 else {}
        return self.f1_metrics(truth, predictions, blocks) | ranking

    def headline(self, truth: np.ndarray, have_outputs: bool = True) -> str:
        """The score that the verdict compares. Among uneven classes, naming the commonest has a fine accuracy.

        Of two, F1 favours whichever model names the rare one more often, so the models are judged by their ranking.
        """
        sizes = np.unique(truth, return_counts=True)[1]
        if sizes.max() < UNEVEN * sizes.min():
            return "accuracy"
        return "roc_auc" if self.outputs == 2 and have_outputs else "macro_f1"

    def beats_chance(self, truth: np.ndarray, predictions: np.ndarray, blocks: Blocks) -> bool:
        """Whether the predictions agree with the truth more than they would if shuffled, as in Cohen's kappa."""
        true = np.bincount(truth, minlength=self.outputs) / len(truth)
        predicted = np.bincount(predictions, minlength=self.outputs) / len(truth)
        agreement = (truth == predictions) - true[predictions] - predicted[truth] + true @ predicted
        return is_beyond_chance(agreement, blocks)
