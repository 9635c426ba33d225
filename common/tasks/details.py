"""What each task's page of the report shows: the classes or the fit, and the worst mistakes with their causes."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..data.dataset import Data
from ..data.spec import Spec
from . import FittedTask
from .classification import Classification
from .multilabel import MultiLabel, binary_losses
from .occlusion import image_marks, text_marks
from .plots import fit_plot, picture_address
from .probabilities import calibration_bins, precision_recall
from .scores import ScoredRows

MISTAKES_SHOWN = 20
WORST_ERRORS_SHOWN = 12
EXAMPLES_SHOWN = 20
CHARACTERS_SHOWN = 600
LARGEST_MATRIX = 30  # with more classes, the report lists the commonest confusions instead


@dataclass
class Shown:
    """A row as the report shows it."""

    name: str
    text: str
    pictures: list[str]  # addresses for <img>
    truth: Any
    prediction: Any = None
    probability: float | None = None
    text_marks: list[tuple[str, float]] = field(default_factory=list)  # what drove the prediction; see occlusion.py
    image_marks: list[np.ndarray] = field(default_factory=list)


@dataclass
class Details:
    spec: Spec
    task: FittedTask
    rows: ScoredRows
    outputs: np.ndarray  # the network's, for these rows
    network: Callable[[Iterable[Any]], np.ndarray]  # gives the outputs for other inputs
    seconds: float  # after so long, no further mistake is explained

    def for_report(self) -> dict[str, Any]:
        truth = self.rows.truth
        predictions = self.task.predictions(self.outputs)
        if isinstance(self.task, Classification):
            return self._classification(self.task, truth, predictions)
        if isinstance(self.task, MultiLabel):
            by_label = zip(self.task.classes, *self.task.counts(truth, predictions), strict=True)
            return {"by_class": list(by_label), "wrong": (truth != predictions).any(axis=1).sum(), **self._mistakes()}
        plots = map(fit_plot, np.atleast_2d(truth.T), np.atleast_2d(predictions.T))
        return {"fit_plots": dict(zip(self.task.names, plots, strict=True)), **self._mistakes()}

    def _classification(self, task: Classification, truth: np.ndarray, predictions: np.ndarray) -> dict[str, Any]:
        classes = task.classes
        confidence = task.decode(self.outputs).max(axis=1)
        wrong = np.flatnonzero(truth != predictions)
        counts = task.confusion_matrix(truth, predictions)
        cells, sizes = np.unique(np.column_stack([truth, predictions])[wrong], axis=0, return_counts=True)
        commonest = np.argsort(-sizes, kind="stable")[:MISTAKES_SHOWN]
        curve = None
        if len(classes) == 2 and counts.sum(axis=1).all():
            rarer = int(counts.sum(axis=1)[1] <= counts.sum(axis=1)[0])
            margins = self.outputs[:, rarer] - self.outputs[:, 1 - rarer]  # probabilities near 1 would tie
            curve = precision_recall(truth == rarer, margins) | {"label": rarer}
        return {
            "classes": classes,
            "counts": counts.tolist() if len(classes) <= LARGEST_MATRIX else None,
            "confusions": [(*task.spell(cells[place]), sizes[place]) for place in commonest],
            "by_class": list(zip(classes, counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0), strict=True)),
            "precision_recall": curve,
            "calibration": calibration_bins(confidence, truth == predictions),
            "temperature": task.temperature,
            "wrong": len(wrong),
            **self._mistakes(),
        }

    def _mistakes(self) -> dict[str, Any]:
        task = self.task
        rows = self.rows
        mistakes: list[Shown] = []
        error = ""
        deadline = time.perf_counter() + self.seconds
        for row in worst_rows(task, rows.truth, self.outputs, rows.copies):
            value = rows.inputs[row]
            outputs = self.outputs[[row]]
            shown = show(self.spec, rows.captions[row], value, task.spell(rows.truth[[row]])[0])
            shown.prediction = task.spell(task.predictions(outputs))[0]
            if isinstance(task, Classification):
                shown.probability = float(task.decode(outputs).max())
            if not error and (not mistakes or time.perf_counter() < deadline):
                try:
                    self._mark_causes(shown, value, rows.truth[row], task.predictions(outputs)[0])
                except Exception as problem:  # an edited recipe may take no input with a part missing
                    error = f"{type(problem).__name__}: {problem}"
            mistakes.append(shown)
        return {"mistakes": mistakes, "occlusion_error": error}

    def _mark_causes(self, shown: Shown, value: Any, truth: Any, prediction: Any) -> None:
        def support(inputs: list[Any]) -> np.ndarray:
            outputs = self.network(inputs)
            if isinstance(self.task, Classification):
                return outputs[:, prediction] - outputs[:, truth]
            return outputs @ np.sign(np.atleast_1d(np.subtract(prediction, truth, dtype=float)))

        if isinstance(value, str):
            shown.text_marks = text_marks(value, CHARACTERS_SHOWN, support)
        elif shown.pictures and isinstance(value, np.ndarray) and value.ndim == 3:
            shown.image_marks = image_marks(value, self.spec, support)


def worst_rows(task: FittedTask, truth: np.ndarray, outputs: np.ndarray, copies: np.ndarray | None) -> np.ndarray:
    """The surest mistakes or the largest errors, worst first. Only the worst of a set of near-copies is among them."""
    predictions = task.predictions(outputs)
    badness = task.errors(truth, predictions)
    if isinstance(task, MultiLabel):
        badness = (binary_losses(outputs, truth) * (truth != predictions)).sum(axis=1)
    elif isinstance(task, Classification):
        badness *= task.decode(outputs).max(axis=1)
    worst = np.argsort(-badness, kind="stable")[: np.count_nonzero(badness) if task.classes else None]
    if copies is not None:
        worst = worst[np.sort(np.unique(copies[worst], axis=0, return_index=True)[1])]
    return worst[: MISTAKES_SHOWN if task.classes else WORST_ERRORS_SHOWN]


def training_examples(data: Data) -> list[Shown]:
    """A few images of each class, if there are classes."""
    rows = data.rows
    train = data.split.train
    classes = data.task.classes
    has_class = data.task.as_numbers(data.truth[train]).T[: min(len(classes), EXAMPLES_SHOWN)] > 0
    chosen = dict.fromkeys(row for has in has_class for row in train[has][: EXAMPLES_SHOWN // len(has_class)])
    examples = (
        show(data.spec, rows.names[row], rows.inputs[row], *data.task.spell(data.truth[[row]])) for row in chosen
    )
    return [each for each in examples if each.pictures]


def show(spec: Spec, name: str, value: Any, truth: Any) -> Shown:
    text = value if isinstance(value, str) else ""
    if len(text) > CHARACTERS_SHOWN:
        text = text[:CHARACTERS_SHOWN] + "..."
    return Shown(name, text, [picture_address(picture) for picture in spec.pictures(value)], truth)
