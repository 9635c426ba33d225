"""The start of a run: the files that fix its settings, model and split, and the checks of them on resuming."""

import json
import math
import os
import platform
import sys
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from ..config.compose import to_yaml
from ..console import say
from ..data.dataset import Data, Rows
from ..data.splits import ClassSplit, Split, Subset
from ..errors import UserError, require
from ..training.checkpoint import Checkpoint, load_arrays, save_arrays
from .folder import CHECKPOINT, FORMAT, as_json, checksum, create_folder, write_text
from .job import Job
from .model import TrainedModel
from .model_file import describe_model

SPLIT = "split.safetensors"
LIBRARIES = ("mxnet", "torch", "numpy", "sklearn", "cv2")


def require_same_data(job: Job, rows: Rows) -> None:
    paths = " or ".join(str(path) for path in (job.data, job.test_data) if path)
    require(
        not job.resumed or job.resumed.info["fingerprint"] == rows.fingerprint,
        f"The data has changed since this run began ({paths}), "
        "so it cannot be resumed. Put the same files back, or start a new run.",
    )


def saved_split(job: Job, drawn: Split) -> Split:
    """A resumed run keeps the split that it began with, even if today's rules would draw another."""
    if not job.resumed or job.resumed.format == 1:
        return drawn
    saved = load_arrays(job.resumed.unchanged(SPLIT))[0]
    parts = {subset.name: saved[subset.name].astype(np.int64) for subset in Subset}
    if all(np.array_equal(rows, getattr(drawn, name)) for name, rows in parts.items()):
        return drawn
    say(f"The run began with another split, and keeps it: see {job.resumed.path / SPLIT}.")
    unused = np.setdiff1d(np.arange(sum(drawn.counts().values())), np.concatenate(list(parts.values()))).tolist()
    skipped = {row: drawn.skipped.get(row, "left out when the run began") for row in unused}
    return replace(drawn, **parts, skipped=skipped)  # type: ignore[arg-type]


def open_folder(job: Job, scored: Data, saved: Data, cleanup: ExitStack) -> None:
    """Make the run's folder or check it, and lock it. `saved` differs from `scored` only if the recipe refits."""
    write = partial(_write_start, job, scored, saved)
    job.folder = job.folder or create_folder(job.recipe.name, job.out, write)
    try:
        cleanup.enter_context(FileLock(job.folder / ".lock", timeout=0))
    except Timeout:
        raise UserError(f"{job.folder} is still being trained by another process.") from None
    if not job.resumed:
        return
    then = job.resumed.read(job.resumed.unchanged("model.json").name)
    is_same_model = _agrees(then, json.loads(as_json(describe_model(saved.spec, saved.task))))
    if job.resumed.format > 1:
        require(
            is_same_model,
            f"The recipe now builds another model than {job.folder / 'model.json'} describes, so this run cannot "
            "be resumed. Use the code that it began with, or start a new run.",
        )
        return
    if (job.folder / CHECKPOINT).exists() and not (is_same_model and _has_format_1_split(job, job.folder, scored)):
        say("This run began under trainbook 0.1.0, whose split or model may differ from today's, so it starts over.")
        for checkpoint in job.folder.glob(f"*{CHECKPOINT}"):
            checkpoint.unlink()
    write(job.folder)


def _write_start(job: Job, scored: Data, saved: Data, folder: Path) -> None:
    write_text(folder / "config.yaml", to_yaml(scored.config))
    write_text(folder / "model.json", as_json(describe_model(saved.spec, saved.task)))
    save_arrays(folder / SPLIT, {subset.name: getattr(scored.split, subset.name).astype(np.int32) for subset in Subset})
    if job.earlier:
        job.earlier.copy_to(folder)
    versions = {name: str(sys.modules[name].__version__) for name in LIBRARIES if name in sys.modules}
    info = {
        "format": FORMAT,
        "recipe": job.recipe.name,
        "data": None if job.sample else str(job.data.absolute()),
        "test_data": job.test_data and str(job.test_data.absolute()),
        "init": job.init and str(job.init.path.absolute()),
        "fingerprint": scored.rows.fingerprint,
        "checksums": {name: checksum(folder / name) for name in ("config.yaml", "model.json", SPLIT)},
        "processes": job.processes.world_size,
        "threads": os.environ.get("OMP_NUM_THREADS"),
        "versions": {"python": platform.python_version(), **versions},
    }
    write_text(folder / "run.json", as_json(info))


def _agrees(then: Any, now: Any) -> bool:
    """Whether all that was saved still holds. Another NumPy or processor may change a mean's last digits."""
    if isinstance(then, dict) and isinstance(now, dict):
        return all(name in now and _agrees(value, now[name]) for name, value in then.items())
    if isinstance(then, list) and isinstance(now, list):
        return len(then) == len(now) and all(map(_agrees, then, now))
    if isinstance(then, float) and isinstance(now, float):
        return math.isclose(then, now, rel_tol=1e-8, abs_tol=1e-300)
    return bool(then == now)


def _has_format_1_split(job: Job, folder: Path, data: Data) -> bool:
    """Format 1 did not save its split. It is today's if no new rule applies and the validation loss is the same."""
    split, checkpoint = data.split, Checkpoint.load(folder / CHECKPOINT)
    if split.copies or split.held_back():
        return False
    try:
        model = TrainedModel(job.recipe, data.spec, data.task, checkpoint.weights, data.config)
    except UserError:  # the checkpoint does not fit today's network
        return False
    if not len(split.validation):
        return not isinstance(split, ClassSplit)  # whose draw could depend on settings such as text.length
    outputs = model.predictor.outputs(data.rows.inputs[row] for row in split.validation)
    loss = data.task.validate(outputs, data.truth[split.validation]).loss
    return math.isclose(loss, checkpoint.history[-1].get("validation_loss", -1), rel_tol=1e-5)
