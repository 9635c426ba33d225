"""A classifier's scores, prediction rows and report, from its logits."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ..console import say_predicted
from ..data.faults import Faults, stop_or_skip
from ..data.splits import ClassSplit
from .baselines import commonest_class
from .csv_out import write_csv
from .metrics import class_scores, confusion, probabilities
from .report import picture_address
from .results import Results
from .settings import Settings
from .training import Run

Forward = Callable[[np.ndarray], np.ndarray]

MISTAKES_SHOWN = 20
EXAMPLES_SHOWN = 20
LARGEST_MATRIX = 30  # with more classes, the report lists the commonest confusions instead


def prediction_header(classes: list[str]) -> list[str]:
    return ["prediction", *(f"p_{name}" for name in classes)]


def prediction_cells(logits: np.ndarray, classes: list[str]) -> Iterator[list[str]]:
    for row in probabilities(logits):
        yield [classes[row.argmax()], *(f"{probability:.7f}" for probability in row)]


class Input(NamedTuple):
    name: str
    array: np.ndarray | None
    fault: tuple[str, str] | None = None  # its kind, and a message


def logits_in_batches(forward: Forward, arrays: Iterable[np.ndarray], classes: int, batch_size: int) -> np.ndarray:
    arrays, parts = iter(arrays), [np.empty((0, classes), np.float32)]
    while batch := list(islice(arrays, batch_size)):
        parts.append(forward(np.array(batch, np.float32)))
    return np.concatenate(parts)


def predicted_rows(
    inputs: Iterator[Input], forward: Forward, classes: list[str], config: Settings
) -> Iterator[list[str]]:
    """What `predict` writes, header first. An unusable input is an error at the end, or keeps its row, blank."""
    header, size = prediction_header(classes), config.train.batch_size
    yield ["input", *header]
    faults: Faults = {}
    total = 0
    while batch := list(islice(inputs, size)):
        faults |= {row: [each.fault] for row, each in enumerate(batch, total) if each.fault}
        arrays = [each.array for each in batch if each.array is not None]
        cells = prediction_cells(logits_in_batches(forward, arrays, len(classes), size), classes)
        yield from ([each.name, *([""] * len(header) if each.fault else next(cells))] for each in batch)
        total += len(batch)
    say_predicted(total, len(stop_or_skip(faults, config.data, noun="file")), "image")


def score_classifier(
    run: Run,
    split: ClassSplit,
    logits: np.ndarray,
    classical: dict[str, Any] | None,
    name_of: Callable[[int], str],
    text_of: Callable[[int], str] | None = None,
    picture_of: Callable[[int], np.ndarray] | None = None,
) -> Results:
    """Score the test rows' `logits`, and write predictions.csv. The report shows a row's text or RGB picture."""
    classes, truth, guess = split.classes, split.labels[split.test], logits.argmax(axis=1)
    cells = zip(split.test, truth, prediction_cells(logits, classes), strict=True)
    rows = ([name_of(row), classes[label], *predicted] for row, label, predicted in cells)
    write_csv(run.folder / "predictions.csv", ["input", "truth", *prediction_header(classes)], rows)

    def show(row: int) -> str:
        return picture_address(picture_of(row)) if picture_of else text_of(row) if text_of else ""

    each = max(EXAMPLES_SHOWN // len(classes), 1)
    examples = [
        row
        for label in range(len(classes))[:EXAMPLES_SHOWN]
        for row in split.train[split.labels[split.train] == label][:each]
    ]
    chances = probabilities(logits)
    wrong = np.flatnonzero(truth != guess)
    worst = wrong[np.argsort(-chances[wrong, guess[wrong]], kind="stable")[:MISTAKES_SHOWN]]
    counts = confusion(truth, guess, len(classes))
    errors = counts - np.diag(counts.diagonal())
    commonest = zip(*np.unravel_index(np.argsort(-errors, axis=None)[:MISTAKES_SHOWN], errors.shape), strict=True)
    details = {
        "classes": classes,
        "counts": counts.tolist(),
        "show_matrix": len(classes) <= LARGEST_MATRIX,
        "confusions": [(classes[a], classes[b], errors[a, b]) for a, b in commonest if errors[a, b]],
        "wrong": len(wrong),
        "mistakes": [
            (name_of(split.test[i]), show(split.test[i]), classes[truth[i]], classes[guess[i]], chances[i].max())
            for i in worst
        ],
        "has_pictures": bool(picture_of),
        "examples": [(name_of(row), show(row), classes[split.labels[row]]) for row in examples if picture_of],
        "recalls": [(name, row[own], row.sum()) for own, (name, row) in enumerate(zip(classes, counts, strict=True))],
    }
    return Results(
        class_scores(truth, guess), commonest_class(split), classical, "accuracy", "classifier.html", details
    )
