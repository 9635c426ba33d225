"""Running a cross-validation: one fit for each fold, of which only the test scores are kept."""

import json
from collections.abc import Callable

from ..console import quietly, say
from ..data.dataset import Data
from ..data.splits import Split
from ..tasks.scores import Scores, format_score
from ..training.checkpoint import Weights
from .folder import CHECKPOINT, as_json, write_text
from .job import Job
from .model import TrainedModel
from .prepare import prepare_data

FINISHED_FOLDS = "folds.json"  # their scores, until the run ends


def cross_validate(job: Job, whole: Data, splits: list[Split], fit: Callable[[Data, str], Weights]) -> list[Scores]:
    """Every fold has the run's settings, and learns its preprocessing and chooses its epoch without its test rows."""
    record = job.folder and job.folder / FINISHED_FOLDS
    scores: list[Scores] = json.loads(record.read_bytes()) if record and record.exists() else []
    scores = job.processes.gather(scores)[0]
    for number, split in list(enumerate(splits, 1))[len(scores) :]:
        with quietly():
            data = prepare_data(job.recipe, whole.rows, split, whole.config, job.earlier)
        weights = fit(data, f"fold{number}")
        if not (record and job.processes.is_main):
            continue
        model = TrainedModel(job.recipe, data.spec, data.task, weights, data.config)
        outputs = model.predictor.outputs(data.rows.inputs[row] for row in split.test)
        scores.append(data.task.scores(data.truth[split.test], data.task.predictions(outputs)))
        write_text(record, as_json(scores))
        record.with_name(f"fold{number}.{CHECKPOINT}").unlink()
        shown = "  ".join(f"{metric} {format_score(metric, score)}" for metric, score in scores[-1].items())
        say(f"Fold {number} of {len(splits)}, on {len(split.test):,} test rows: {shown}")
    return scores
