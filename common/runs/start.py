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
from ..data.dataset import Data
from ..data.rows import Rows
from ..data.splits import Split
from ..errors import UserError, require
from ..paths import PACKAGE
from ..training.checkpoint import load_arrays, save_arrays
from .folder import CHECKPOINT, FORMAT, LOCK, RunFolder, as_json, checksum, create_folder, files_together, write_text
from .job import Job
from .legacy.changes import added_fields, starts_over
from .model_file import began_with, describe_model, earlier_layers, saved_description

SPLIT = "split.safetensors"
SETS = ("train", "validation", "familiar", "test")  # the fields of a Split that are saved
LIBRARIES = (PACKAGE, "mxnet", "torch", "numpy", "sklearn", "cv2", "timm", "transformers")


def require_same_data(job: Job, rows: Rows) -> None:
    paths = " or ".join(str(path) for path in (job.data, job.test_data) if path)
    require(
        not job.resumed or began_with(job.resumed, rows),
        f"The data has changed since this run began ({paths}), "
        "so it cannot be resumed. Put the same files back, or start a new run.",
    )


def saved_split(job: Job, drawn: Split) -> Split:
    """A resumed run keeps the split that it began with, even if today's rules would draw another."""
    if not job.resumed or job.resumed.format == 1:
        return drawn
    saved = load_arrays(job.resumed.unchanged(SPLIT))[0]
    sets = {name: saved.get(name, np.empty(0)).astype(np.int64) for name in SETS}  # format 2 has no `familiar`
    if all(np.array_equal(rows, getattr(drawn, name)) for name, rows in sets.items()):
        return drawn
    say(f"The run began with another split, and keeps it: see {job.resumed.path / SPLIT}.")
    unused = np.setdiff1d(np.arange(len(drawn.known)), np.concatenate(list(sets.values())))
    return replace(
        drawn,
        **sets,  # type: ignore[arg-type]
        skipped={row: drawn.skipped.get(row, "left out when the run began") for row in unused.tolist()},
        left_out=np.intersect1d(unused, np.append(drawn.used, drawn.left_out)).astype(np.int64).tolist(),
        notes=[],
    )


def open_folder(job: Job, scored: Data, saved: Data, cleanup: ExitStack) -> None:
    """Make the run's folder or check it, and lock it. `saved` differs from `scored` only if the recipe refits."""
    write = partial(_write_start, job, scored, saved)
    job.folder = job.folder or create_folder(job.recipe.name, job.out, write)
    try:
        cleanup.enter_context(FileLock(job.folder / LOCK, timeout=0))
    except Timeout:
        raise UserError(f"{job.folder} is still being trained by another process.") from None
    if not job.resumed:
        return
    outdated = ["folds.json", f"fold*.{CHECKPOINT}"] if job.resumed.format < 4 else []  # kept in another form
    if starts_over(job.resumed):
        split = "a new split, since it saved none" if job.resumed.format == 1 else "its saved split"
        say(f"The training loop has changed since this run began, so it starts over on {split}.")
        outdated.append(f"*{CHECKPOINT}")
    else:
        _require_same_model(job.resumed, saved)
    for pattern in outdated:
        for path in list(job.folder.glob(pattern)):
            path.unlink()
    if job.resumed.format < FORMAT:
        with files_together(job.folder) as staging:
            write(staging)


def _require_same_model(resumed: RunFolder, data: Data) -> None:
    then = added_fields(resumed, data.spec) | saved_description(resumed)
    then.pop("columns", None)  # the fingerprint vouches for them, and format 2 saved less of them
    require(
        _agrees(then, json.loads(as_json(describe_model(data.spec, data.task)))),
        f"The recipe now builds another model than {resumed.path / 'model.json'} describes, so this run cannot "
        "be resumed. Use the code that it began with, or start a new run.",
    )


def _write_start(job: Job, scored: Data, saved: Data, folder: Path) -> None:
    layers = earlier_layers(job.resumed) if job.resumed and not starts_over(job.resumed) else {}
    write_text(folder / "config.yaml", to_yaml(scored.config))
    write_text(folder / "model.json", as_json(describe_model(saved.spec, saved.task)))
    save_arrays(folder / SPLIT, {name: getattr(scored.split, name).astype(np.int32) for name in SETS})
    if job.earlier and not job.resumed:
        job.earlier.copy_to(folder)
    versions = {name: str(sys.modules[name].__version__) for name in LIBRARIES if name in sys.modules}
    info = {
        "format": FORMAT,
        "recipe": job.recipe.name,
        "data": None if job.sample else str(job.data.absolute()),
        "test_data": job.test_data and str(job.test_data.absolute()),
        "init": job.resumed.info.get("init") if job.resumed else job.init and str(job.init.path.absolute()),
        "fingerprint": scored.rows.fingerprint,
        "checksums": {name: checksum(folder / name) for name in ("config.yaml", "model.json", SPLIT)},
        "processes": job.processes.world_size,
        "threads": os.environ.get("OMP_NUM_THREADS"),
        "versions": {"python": platform.python_version(), **versions},
    }
    write_text(folder / "run.json", as_json(info | layers))


def _agrees(then: Any, now: Any) -> bool:
    """Whether all that was saved still holds. Another NumPy or processor may change a mean's last digits."""
    if isinstance(then, dict) and isinstance(now, dict):
        return all(name in now and _agrees(value, now[name]) for name, value in then.items())
    if isinstance(then, list) and isinstance(now, list):
        return len(then) == len(now) and all(map(_agrees, then, now))
    if isinstance(then, float) and isinstance(now, float):
        return math.isclose(then, now, rel_tol=1e-8, abs_tol=1e-300)
    return bool(then == now)
