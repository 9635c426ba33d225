"""Labels that may be wrong: the rows for which a model that did not learn from them expects something else."""

from pathlib import Path
from typing import Any

import numpy as np

from ..data.dataset import Data
from ..tasks.details import MISTAKES_SHOWN, show
from ..training.checkpoint import Weights
from .csv_out import prediction_rows, write_csv
from .scoring import Results

# A run shows signs of wrong labels if this many of its test rows, and this share of them, have a glaring mistake.
FEWEST_GLARING = 3
GLARING_SHARE = 0.025


def write_fold_tables(folder: Path, data: Data, held_out: Weights) -> dict[str, Any]:
    """Write fold_predictions.csv and suspect_labels.csv, and return what the report shows of the suspects."""
    task = data.task
    rows = held_out["rows"]
    truth = data.truth[rows]
    predictions = held_out["predictions"]
    doubts = task.doubts(truth, predictions, held_out["decoded"])
    suspects = np.argsort(-doubts, kind="stable")[: np.count_nonzero(doubts > 1)]

    def write(name: str, places: np.ndarray, **more: Any) -> None:
        columns = {
            "input": [data.rows.names[row] for row in rows[places]],
            **task.named("truth", truth[places]),
            **task.named("prediction", predictions[places]),
            **more,
        }
        write_csv(folder / name, list(columns), prediction_rows(columns))

    write(
        "fold_predictions.csv",
        np.arange(len(rows)),
        **{f"p_{name}": held_out["decoded"][:, label] for label, name in enumerate(task.classes)},
        fold=held_out["fold"],
        new=np.where(held_out["is_new"], "true", "false"),
    )
    texts = [value if isinstance(value := data.rows.inputs[row], str) else "" for row in rows[suspects]]
    write("suspect_labels.csv", suspects, doubt=doubts[suspects], **({"text": texts} if any(texts) else {}))

    shown = []
    captions = data.rows.store.captions or data.rows.names
    for place in suspects[:MISTAKES_SHOWN]:
        shown.append(
            show(data.spec, captions[rows[place]], data.rows.inputs[rows[place]], task.spell(truth[[place]])[0])
        )
        shown[-1].prediction = task.spell(predictions[[place]])[0]
    return {"shown": shown, "count": len(suspects), "tested": len(rows)}


def has_signs_of_wrong_labels(results: Results) -> bool:
    truth = results.all.truth
    if not len(truth):
        return False
    glaring = results.task.glaring_mistakes(truth, results.all.predictions, results.task.decode(results.outputs))
    return bool(glaring.sum() >= max(FEWEST_GLARING, GLARING_SHARE * len(truth)))
