"""What each task's page of the report shows: the classes or the fit, and the worst mistakes with their causes."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..console import shorten
from ..data.dataset import Data
from ..data.rows import Rows
from ..data.spec import Spec
from ..tasks import Classification, Regression
from ..tasks.occlusion import image_marks, text_marks
from ..tasks.plots import fit_plot, picture_address
from ..tasks.probabilities import calibration_bins, margins, precision_recall
from .model import TrainedModel
from .scoring import Results

MISTAKES_SHOWN = 20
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
    text_marks: Sequence[tuple[str, float]] = ()  # what drove the prediction; see occlusion.py
    image_marks: Sequence[np.ndarray] = ()


def show(spec: Spec, rows: Rows, row: int, truth: Any, prediction: Any = None) -> Shown:
    value = rows.inputs[row]
    text = shorten(value, CHARACTERS_SHOWN + len("...")) if isinstance(value, str) else ""
    pictures = [picture_address(picture) for picture in spec.pictures(value)]
    return Shown((rows.store.captions or rows.names)[row], text, pictures, truth, prediction)


def task_details(results: Results) -> dict[str, Any]:
    """The values of the task's own page."""
    task = results.task
    truth = results.truth
    predictions = results.predictions
    if isinstance(task, Regression):
        plots = map(fit_plot, np.atleast_2d(truth.T), np.atleast_2d(predictions.T))
        return {"fit_plots": dict(zip(task.names, plots, strict=True))}
    right, sizes, predicted = task.counts(truth, predictions)
    details: dict[str, Any] = {"by_class": list(zip(task.classes, right, sizes, predicted, strict=True))}
    if not isinstance(task, Classification):
        return details
    classes = task.classes
    cells = Counter(zip(task.spell(truth), task.spell(predictions), strict=True))
    curve = None
    if len(classes) == 2 and sizes.all():
        rarer = int(sizes[1] <= sizes[0])
        curve = precision_recall(truth == rarer, margins(results.outputs) * (1 if rarer else -1)) | {"label": rarer}
    return details | {
        "classes": classes,
        "counts": len(classes) <= LARGEST_MATRIX and [[cells[true, each] for each in classes] for true in classes],
        "confusions": [(*cell, size) for cell, size in cells.most_common() if cell[0] != cell[1]][:MISTAKES_SHOWN],
        "precision_recall": curve,
        "calibration": calibration_bins(results.all.decoded.max(axis=1), truth == predictions),
        "temperature": task.temperature,
    }


def worst_rows(doubts: np.ndarray, is_wrong: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """The mistakes that speak most against their truth, worst first. Of a set of near-copies, only the worst."""
    worst = np.flatnonzero(is_wrong)[np.argsort(-doubts[is_wrong], kind="stable")]
    return worst[np.sort(np.unique(copies[worst], axis=0, return_index=True)[1])][:MISTAKES_SHOWN]


def mistakes(results: Results, seconds: float) -> dict[str, Any]:
    """The worst mistakes, with their causes marked for as long as `seconds` allows."""
    task = results.task
    truth = results.truth
    predictions = results.predictions
    doubts = task.doubts(truth, predictions, results.all.decoded)
    is_wrong = task.errors(truth, predictions) > 0
    found: list[Shown] = []
    error = ""
    deadline = time.perf_counter() + seconds
    for place in worst_rows(doubts, is_wrong, results.relations.copies):
        row = results.chosen[place]
        pair = np.array([truth[place], predictions[place]])
        shown = show(results.model.spec, results.rows, row, *task.spell(pair))
        if task.has_confidence:
            shown.probability = results.all.decoded[place].max()
        if not error and (not found or time.perf_counter() < deadline):
            try:
                _mark_causes(shown, results.model, results.rows.inputs[row], pair)
            except Exception as problem:  # an edited recipe may take no input with a part missing
                error = f"{type(problem).__name__}: {problem}"
        found.append(shown)
    return {"mistakes": found, "wrong": is_wrong.sum(), "occlusion_error": error}


def _mark_causes(shown: Shown, model: TrainedModel, value: Any, truth_and_prediction: np.ndarray) -> None:
    def support(inputs: list[Any]) -> np.ndarray:
        """How far the outputs lean from the truth towards the prediction."""
        truth, prediction = model.task.as_numbers(truth_and_prediction)
        return model.predictor.outputs(inputs) @ np.sign(prediction - truth)

    if isinstance(value, str):
        shown.text_marks = text_marks(value, CHARACTERS_SHOWN, support)
    elif shown.pictures and isinstance(value, np.ndarray) and value.ndim == 3:
        shown.image_marks = image_marks(value, model.spec, support)


def training_examples(data: Data) -> list[Shown]:
    """A few images of each class, if there are classes."""
    train = data.split.train
    has_class = data.task.as_numbers(data.truth[train]).T[: min(len(data.task.classes), EXAMPLES_SHOWN)] > 0
    chosen = dict.fromkeys(row for has in has_class for row in train[has][: EXAMPLES_SHOWN // len(has_class)])
    examples = (show(data.spec, data.rows, row, *data.task.spell(data.truth[[row]])) for row in chosen)
    return [each for each in examples if each.pictures]
