"""Running a cross-validation: one fit for each fold, of which the test scores and predictions are kept."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ..config.settings import Settings
from ..console import quietly, say
from ..data.dataset import Data
from ..data.splits import Split
from ..tasks.scores import format_score
from ..training.checkpoint import Weights, load_arrays, save_arrays
from .folder import CHECKPOINT, as_json, write_text
from .job import Job
from .model import TrainedModel
from .prepare import Preparation
from .trained_rows import learnt_rows

FINISHED_FOLDS = "folds.json"  # their scores, until the run ends
HELD_OUT = "fold{}.test." + CHECKPOINT  # and their predictions


def cross_validate(
    job: Job,
    preparation: Preparation,
    config: Settings,
    splits: list[Split],
    fit: Callable[[Data, str], tuple[Any, TrainedModel | None]],
) -> list[dict[str, Any]]:
    """Each fold's scores on its test rows and, under `new`, on the new ones among them.

    Every fold has the run's settings, and learns its preprocessing and chooses its epoch without its test rows.
    """
    record = job.folder and job.folder / FINISHED_FOLDS
    finished = json.loads(record.read_bytes()) if record and record.exists() else []
    finished = job.processes.gather(finished)[0]
    for number, split in list(enumerate(splits, 1))[len(finished) :]:
        with quietly():
            data = preparation.data(split, config)
        _, model = fit(data, f"fold{number}")
        if not (record and model):
            continue
        outputs = model.predictor.outputs(data.rows.inputs[row] for row in split.test)
        predictions = model.task.predictions(outputs)
        truth = data.truth[split.test]
        is_new = split.is_new(split.test, learnt_rows(data))
        scores = data.task.scores(truth, predictions) | data.task.ranking(truth, outputs)
        new_scores = data.task.scores(truth[is_new], predictions[is_new])
        new_scores |= data.task.ranking(truth[is_new], outputs[is_new])
        finished.append({"rows": len(truth), **scores, "new": {"rows": int(is_new.sum()), **new_scores}})
        held_out = {
            "rows": split.test,
            "fold": np.full(len(truth), number),
            "is_new": is_new,
            "predictions": predictions,
            "decoded": model.task.decode(outputs),
        }
        save_arrays(record.with_name(HELD_OUT.format(number)), held_out)
        write_text(record, as_json(finished))
        record.with_name(f"fold{number}.{CHECKPOINT}").unlink()
        line = f"Fold {number} of {len(splits)}, on {len(split.test):,} test rows: {_shown(scores)}"
        say(line if is_new.all() else f"{line}; on the {is_new.sum():,} new ones: {_shown(new_scores)}")
    return finished


def held_out_predictions(folder: Path, folds: int) -> Weights:
    """Those of all the folds, in the order of the rows."""
    parts = [load_arrays(folder / HELD_OUT.format(number))[0] for number in range(1, folds + 1)]
    order = np.concatenate([part["rows"] for part in parts]).argsort()
    return {name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]}


def _shown(scores: dict[str, Any]) -> str:
    return "  ".join(f"{metric} {format_score(metric, score)}" for metric, score in scores.items())
