"""Running a cross-validation: one fit for each fold, of which the test scores and predictions are kept."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..config.settings import Settings
from ..console import quietly, say
from ..data.dataset import Data
from ..data.splits import Split
from ..progress import SECONDS_TO_FIRST_LINE, duration
from ..tasks.scores import format_score
from ..training.checkpoint import load_arrays, save_arrays
from .folder import CHECKPOINT
from .job import Job
from .model import TrainedModel
from .prepare import Preparation
from .trained_rows import learnt_rows

HELD_OUT = "fold{}.test." + CHECKPOINT  # a finished fold's predictions and scores, until the run ends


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
    finished = []
    for number, split in enumerate(splits, 1):
        record = job.folder and job.folder / HELD_OUT.format(number)
        if not job.processes.gather(record and record.exists())[0]:
            started = time.monotonic()
            with quietly():
                data = preparation.data(split, config)
            _, model = fit(data, f"fold{number}")
            if record and model:
                say(f"Fold {number} of {len(splits)}, {_save_fold(record, model, data)}")
                record.with_name(f"fold{number}.{CHECKPOINT}").unlink()
                if (left := (time.monotonic() - started) * (len(splits) - number)) > SECONDS_TO_FIRST_LINE:
                    say(f"At this pace, the folds have {duration(left)} left.")
        if record and job.processes.is_main:
            finished.append(json.loads(load_arrays(record)[1]["scores"]))
    return finished


def _save_fold(record: Path, model: TrainedModel, data: Data) -> str:
    """Returns its scores in words."""
    task = model.task
    rows = data.split.test
    outputs = model.outputs(data.rows, rows)
    predictions = task.predictions(outputs)
    is_new = data.split.is_new(rows, learnt_rows(data))
    scores = task.scores(data.truth[rows], predictions, outputs)
    new = task.scores(data.truth[rows[is_new]], predictions[is_new], outputs[is_new])
    save_arrays(
        record,
        {"rows": rows, "is_new": is_new, "predictions": predictions, "decoded": task.decode(outputs)},
        {"scores": json.dumps({"rows": len(rows), **scores, "new": {"rows": int(is_new.sum()), **new}})},
    )
    line = f"on {len(rows):,} test rows: {_shown(scores)}"
    return line if is_new.all() else f"{line}; on the {is_new.sum():,} new ones: {_shown(new)}"


def _shown(scores: dict[str, Any]) -> str:
    return "  ".join(f"{metric} {format_score(metric, score)}" for metric, score in scores.items())
