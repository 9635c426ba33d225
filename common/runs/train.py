"""The steps of a run, for every recipe: read, split, fit, score, refit if the recipe does, save and report."""

import inspect
import os
import sys
from contextlib import ExitStack
from pathlib import Path

from ..config.compose import to_yaml
from ..console import quietly, say
from ..data.dataset import Data
from ..errors import Failed, UserError, require
from ..paths import ROOT
from ..suggestions import command_line
from ..training.backends import choose_backend, choose_precision, run_class
from ..training.checkpoint import Weights
from ..training.run import Run
from .folder import CHECKPOINT, as_json
from .job import Job
from .model import TrainedModel, build_network
from .model_file import describe_model
from .prepare import draw_split, prepare_data, refit_split
from .results import finish
from .scoring import score
from .start import open_folder, require_same_data, saved_split
from .twins import require_matching_twin, usable_backends


def train(job: Job) -> Path | None:
    """Train to the end, and return the run's folder. Under torchrun, only the main process returns it."""
    try:
        with ExitStack() as cleanup:
            job.processes.select_gpu(job.config)
            was_named = job.config.backend in job.recipe.backends
            choose_backend(usable_backends(job.recipe, job.config), job.config)
            choose_precision(job.config)
            cleanup.enter_context(job.processes.process_group(job.config.device))
            _train(job, was_named, cleanup)
    except (KeyboardInterrupt, OSError):
        advice = f"To continue: {command_line('resume', RUN=job.folder)}" if job.folder else "Training had not begun."
        if job.processes.is_main:
            say(f"\nStopped. {advice}", sys.stderr)
        raise
    return job.folder if job.processes.is_main else None


def _train(job: Job, backend_was_named: bool, cleanup: ExitStack) -> None:
    recipe, config = job.recipe, job.config
    rows = recipe.pipeline().read(config, job.data, job.test_data)
    require_same_data(job, rows)
    split = saved_split(job, draw_split(recipe, rows, config))
    scored = saved = prepare_data(recipe, rows, split, config)
    if recipe.refit and len((everything := refit_split(rows, split)).train) > len(split.train):
        with quietly():
            saved = prepare_data(recipe, rows, everything, scored.config)

    _try_network(job, scored, backend_was_named)
    described = rows.fingerprint, as_json(describe_model(saved.spec, saved.task)), to_yaml(scored.config)
    require(
        job.processes.all_equal(described),
        "The processes differ in their data or settings. Give every node the same files and the same command.",
    )
    if job.processes.is_main:
        open_folder(job, scored, saved, cleanup)
    job.processes.gather(None)  # the others wait here, since a run that starts over loses its checkpoint

    run, weights = _fit(job, scored)
    if not job.processes.is_main:
        return
    model = TrainedModel(recipe, scored.spec, scored.task, weights, scored.config)
    results = score(model, scored)
    if saved is not scored:
        model = TrainedModel(recipe, saved.spec, saved.task, _fit(job, saved, "refit")[1], saved.config)
    finish(job, results, run.checkpoint.history, model, saved)


def _try_network(job: Job, data: Data, backend_was_named: bool) -> None:
    """A network that cannot be built, or whose output has the wrong shape, must leave no folder behind."""
    untrained = TrainedModel(job.recipe, data.spec, data.task, {}, data.config)
    first = data.rows.inputs[data.split.train[0]]
    try:
        untrained.predictor.outputs([first])
    except UserError as error:  # the network has returned by then, so the traceback has no line of it
        build = inspect.unwrap(job.recipe.backends[data.config.backend]().build)
        if not inspect.isfunction(build):
            raise
        file = os.path.relpath(build.__code__.co_filename, ROOT)
        raise UserError(f"{error}\n  in {file}, line {build.__code__.co_firstlineno}") from None
    require_matching_twin(untrained, backend_was_named)
    if not job.resumed and (check := job.recipe.backends[data.config.backend]().check):
        check(untrained.network, data)


def _fit(job: Job, data: Data, stage: str = "") -> tuple[Run, Weights]:
    config = data.config
    checkpoint = job.folder and job.folder / f"{stage}.{CHECKPOINT}".lstrip(".")
    run = run_class(config.backend)(data, checkpoint, job.processes, stage)
    if not stage:
        done = len(run.checkpoint.history)
        say(f"Resuming {job.folder} after epoch {done}." if done else f"Training into {job.folder}")
    run.seed(config.seed)
    network = build_network(job.recipe, data.spec, data.task, config)
    weights = job.recipe.backends[config.backend]().fit(network, data, run)
    if job.processes.is_main and not (weights and run.checkpoint.history):
        raise Failed("The training loop must go through run.epochs(...), and return run.best_weights.")
    return run, weights
