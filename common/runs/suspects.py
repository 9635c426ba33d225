"""Labels that may be wrong: the rows for which a model that did not learn from them expects something else."""

from pathlib import Path
from typing import Any

import numpy as np

from ..data.dataset import Data
from ..training.checkpoint import load_arrays
from .csv_out import write_columns
from .details import MISTAKES_SHOWN, show
from .folds import HELD_OUT
from .scoring import Results

# A run shows signs of wrong labels if this many of its test rows, and this share of them, have a glaring mistake.
FEWEST_GLARING = 3
GLARING_SHARE = 0.025


def write_fold_tables(folder: Path, data: Data, folds: int) -> dict[str, Any]:
    """Write fold_predictions.csv and suspect_labels.csv, and return what the report shows of the suspects."""
    task = data.task
    parts = [load_arrays(folder / HELD_OUT.format(number))[0] for number in range(1, folds + 1)]
    rows, is_new, predictions, decoded = (
        np.concatenate([part[name] for part in parts]) for name in ("rows", "is_new", "predictions", "decoded")
    )
    fold = np.repeat(np.arange(folds) + 1, [len(part["rows"]) for part in parts])
    truth = data.truth[rows]
    doubts = task.doubts(truth, predictions, decoded)
    suspects = np.lexsort([rows, -doubts])[: np.count_nonzero(doubts > 1)]

    def answers(places: np.ndarray) -> dict[str, Any]:
        names = [data.rows.names[row] for row in rows[places]]
        return {"input": names} | task.named("truth", truth[places]) | task.named("prediction", predictions[places])

    def with_probabilities(places: np.ndarray) -> dict[str, Any]:
        columns = answers(places) | {f"p_{name}": decoded[places, label] for label, name in enumerate(task.classes)}
        return columns | {"fold": fold[places], "new": np.where(is_new[places], "true", "false")}

    def with_doubts(places: np.ndarray) -> dict[str, Any]:
        columns = answers(places) | {"doubt": doubts[places]}
        if len(places) and isinstance(data.rows.inputs[rows[0]], str):
            columns["text"] = [data.rows.inputs[row] for row in rows[places]]
        return columns

    write_columns(folder / "fold_predictions.csv", rows.argsort(), with_probabilities)
    write_columns(folder / "suspect_labels.csv", suspects, with_doubts)
    shown = [
        show(data.spec, data.rows, rows[place], *task.spell(np.array([truth[place], predictions[place]])))
        for place in suspects[:MISTAKES_SHOWN]
    ]
    return {"shown": shown, "count": len(suspects), "tested": len(rows)}


def has_signs_of_wrong_labels(results: Results) -> bool:
    if not len(results.all):
        return False
    glaring = results.task.glaring_mistakes(results.truth, results.predictions, results.all.decoded)
    return bool(glaring.sum() >= max(FEWEST_GLARING, GLARING_SHARE * len(glaring)))
