"""From raw input to the columns of `predict`. An exported folder runs this same file, so it imports no framework."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from ..console import counted, say
from ..data.examples import Examples, list_examples
from ..data.kept_columns import with_kept_columns
from ..data.listing import Query
from ..data.spec import Spec
from ..errors import require
from ..tasks import FittedTask
from ..tasks.confidence import with_confidence
from ..training.inference import Predictor

Columns = dict[str, Any]


def predict(
    predictor: Predictor,
    task: FittedTask,
    source: Path | Sequence[Any],
    config: Any,
    keep: str = "",
    with_progress: Callable[..., Iterable[Any]] = lambda items, *_: items,  # an exported folder shows none
) -> Iterator[Columns]:
    """The output's columns, for some rows at a time. In a row that cannot be predicted, they hold None or NaN."""
    task.require_confidence(config)
    examples = read_examples(predictor.spec, task, source, config, keep)
    inputs = with_progress(predictor.spec.stream(examples, config), len(examples), "predicting")
    chunks = _predictions(predictor, task, examples, inputs, config)
    return with_kept_columns(chunks, examples) if keep else chunks


def read_examples(spec: Spec, task: FittedTask, source: Path | Sequence[Any], config: Any, keep: str = "") -> Examples:
    """The rows of a source, found by the columns that the model was trained on."""
    query = Query(config.data, task=None, trained=spec.columns, classes=task.classes, keep=keep)
    examples = list_examples(source, None, spec.inputs(config, spec), query)
    require(len(examples), f"{source if isinstance(source, Path) else 'The input'} holds nothing to predict.")
    return examples


def _predictions(
    predictor: Predictor, task: FittedTask, examples: Examples, inputs: Iterable[Any], config: Any
) -> Iterator[Columns]:
    blank = 0
    for chunk in predictor.chunks(enumerate(inputs), lambda each: each[1]):
        usable = np.array([value is not None and row not in examples.errors for row, value in chunk])
        values = [value for _, value in compress(chunk, usable)]
        columns = task.columns(predictor.outputs(values))
        if config.asks_for_confidence():
            columns = with_confidence(columns, task.classes, config.min_confidence, config.top)
        columns |= predictor.spec.extra_columns(values, next(iter(columns.values())), config)
        names = [examples.names[row] for row, _ in chunk]
        yield {"input": names} | {name: _with_blanks(column, usable) for name, column in columns.items()}
        blank += len(chunk) - len(values)
    examples.stop_or_skip()
    left = f" Empty or unusable, and left blank: {blank:,}." if blank else ""
    say(f"Predicted {counted(len(examples) - blank, 'row')}.{left}")


def _with_blanks(values: Any, usable: np.ndarray) -> np.ndarray:
    column = np.full(len(usable), np.nan) if isinstance(values, np.ndarray) else np.full(len(usable), None)
    column[usable] = values
    return column
