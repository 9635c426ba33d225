"""What each task's page of the report shows: the confusion matrix or the fit, and the worst mistakes."""

from typing import Any, NamedTuple

import numpy as np

from ..data.dataset import Data
from .classification import Classification
from .plots import fit_plot, picture_address

MISTAKES_SHOWN = 20
WORST_ERRORS_SHOWN = 12
EXAMPLES_SHOWN = 20
LARGEST_MATRIX = 30  # with more classes, the report lists the commonest confusions instead


class Shown(NamedTuple):
    """A row as the report shows it."""

    name: str
    text: str
    pictures: list[str]  # addresses for <img>
    truth: Any
    prediction: Any = None
    probability: float | None = None


def for_report(data: Data, outputs: np.ndarray) -> dict[str, Any]:
    """`outputs` are the network's for the test rows."""
    if isinstance(data.task, Classification):
        return _classification(data, data.task, outputs)
    truth, predictions = data.truth[data.split.test], data.task.predictions(outputs)
    worst = np.argsort(-np.abs(predictions - truth), kind="stable")[:WORST_ERRORS_SHOWN]
    return {
        "target": data.task.target,
        "fit_plot": fit_plot(truth, predictions) if len(truth) else "",
        "mistakes": [_show(data, data.split.test[place], predictions[place]) for place in worst],
    }


def _classification(data: Data, task: Classification, logits: np.ndarray) -> dict[str, Any]:
    split, classes = data.split, task.classes
    truth, predictions, confidence = data.truth[split.test], task.predictions(logits), task.decode(logits).max(axis=1)
    wrong = np.flatnonzero(truth != predictions)
    worst = wrong[np.argsort(-confidence[wrong], kind="stable")[:MISTAKES_SHOWN]]
    counts = task.confusion_matrix(truth, predictions)
    errors = counts - np.diag(counts.diagonal())
    commonest = zip(*np.unravel_index(np.argsort(-errors, axis=None)[:MISTAKES_SHOWN], errors.shape), strict=True)
    per_class = max(EXAMPLES_SHOWN // len(classes), 1)
    by_class = (split.train[data.truth[split.train] == label] for label in range(min(len(classes), EXAMPLES_SHOWN)))
    examples = [_show(data, row) for rows in by_class for row in rows[:per_class]]
    return {
        "classes": classes,
        "counts": counts.tolist(),
        "show_matrix": len(classes) <= LARGEST_MATRIX,
        "confusions": [(classes[a], classes[b], errors[a, b]) for a, b in commonest if errors[a, b]],
        "recalls": list(zip(classes, counts.diagonal(), counts.sum(axis=1), strict=True)),
        "wrong": len(wrong),
        "mistakes": [_show(data, split.test[place], classes[predictions[place]], confidence[place]) for place in worst],
        "examples": [each for each in examples if each.pictures],
    }


def _show(data: Data, row: int, prediction: Any = None, probability: float | None = None) -> Shown:
    value, (truth,) = data.rows.inputs[row], data.task.spell(data.truth[[row]])
    pictures = [picture_address(picture) for picture in data.spec.pictures(value)]
    return Shown(
        data.rows.names[row], value if isinstance(value, str) else "", pictures, truth, prediction, probability
    )
