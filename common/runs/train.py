"""The steps of a run, for every recipe: read, split, cross-validate, fit, score, refit, save and report."""

import inspect
import os
import shutil
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path

import numpy as np

from ..config.compose import to_yaml
from ..config.settings import Device
from ..console import quietly, say
from ..data.dataset import Data
from ..data.row_ids import row_ids
from ..errors import Failed, UserError, require
from ..paths import ROOT
from ..suggestions import command_line
from ..training.backends import choose_backend, choose_precision, framework, run_class
from ..training.run import Run
from .earlier import INIT, EarlierRun
from .folder import CHECKPOINT, RunFolder, as_json
from .folds import cross_validate
from .job import Job
from .legacy.changes import starts_over
from .model import TrainedModel, build_network
from .model_file import describe_model, read_model, reading_like, recipe_of, restore_defaults
from .prepare import Preparation, describe, read_rows, refit_split
from .results import finish
from .scoring import score, start_baselines
from .start import open_folder, require_same_data, saved_split
from .trackers import TRACKERS, Tracker


def train(job: Job) -> Path | None:
    """Train to the end, and return the run's folder. Under torchrun, only the main process returns it."""
    try:
        with ExitStack() as cleanup:
            job.processes.select_gpu(job.config)
            choose_backend(job.recipe.trains_with(job.config), job.config)
            choose_precision(job.config)
            cleanup.callback(np.random.set_state, np.random.get_state())  # a caller in Python keeps its own
            cleanup.enter_context(run_class(job.config.backend).repeatable(job.config))
            cleanup.enter_context(job.processes.process_group(job.config.device))
            _train(job, cleanup)
    except (KeyboardInterrupt, OSError):
        advice = f"To continue: {command_line('resume', RUN=job.folder)}" if job.folder else "Training had not begun."
        if job.processes.is_main:
            say(f"\nStopped. {advice}", sys.stderr)
        raise
    return job.folder if job.processes.is_main else None


def _train(job: Job, cleanup: ExitStack) -> None:
    continued = job.resumed if job.resumed and not starts_over(job.resumed) else None
    if continued:
        job.recipe = recipe_of(job.recipe, continued)
        restore_defaults(job.config, continued)
    if earlier := continued or job.init:
        job.recipe = reading_like(job.recipe, earlier)
    recipe = job.recipe
    config = job.config
    tracker = TRACKERS[config.tracker](recipe.name) if job.processes.is_main else Tracker(recipe.name)
    job.earlier = EarlierRun.open(recipe, job.init, config) if job.init else None
    rows = read_rows(recipe, config, job.data, job.test_data)
    require_same_data(job, rows)
    preparation = Preparation(recipe, config, rows, job.earlier)
    if continued and (continued.path / CHECKPOINT).exists():
        preparation.resumed = read_model(recipe, continued)[0]
    split = saved_split(job, preparation.draw_split())
    folds = preparation.draw_folds(split)
    scored = saved = preparation.data(split, config)
    describe(scored)
    if job.earlier:
        job.earlier.describe(scored.task)
    if recipe.refit and len((everything := refit_split(rows, split)).train) > len(split.train):
        with quietly():
            saved = preparation.data(everything, scored.config)

    _try_network(job, scored)
    described = rows.fingerprint, as_json(describe_model(saved.spec, saved.task)), to_yaml(scored.config)
    require(
        job.processes.all_equal(described),
        "The processes differ in their data or settings. Give every node the same files and the same command.",
    )
    baselines = cache(partial(start_baselines, recipe, scored, cleanup))
    if job.processes.is_main:
        if config.device != Device.cpu:  # the idle CPU fits them during the epochs, and not just after
            baselines()  # first, or their processes would inherit the lock
        ids = row_ids(rows, split.test)  # now, since the files may change during training
        open_folder(job, scored, saved, cleanup)
        _start_tracking(tracker, job, scored, cleanup)
    job.processes.gather(None)  # the others wait here, since a run that starts over loses its checkpoint

    fold_scores = cross_validate(job, preparation, scored.config, folds, partial(_fit, job, shared_features={}))
    run, model = _fit(job, scored, tracker=tracker, after_epochs=baselines)
    if not model:
        return
    results = score(model, scored, baselines(), ids)
    results.folds = fold_scores
    results.validation = run.final_validation
    if saved is not scored:
        model = _fit(job, saved, "refit")[1] or model
    finish(job, results, run.checkpoint.history, scored, model, saved)
    assert job.folder
    if job.earlier:
        shutil.rmtree(job.folder / INIT)
    tracker.log_scores(RunFolder(job.folder).read("metrics.json"))


def _start_tracking(tracker: Tracker, job: Job, data: Data, cleanup: ExitStack) -> None:
    assert job.folder
    tracker.start(job.folder, data.config)
    cleanup.push(lambda error, *_: tracker.close(is_finished=error is None))


def _try_network(job: Job, data: Data) -> None:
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
    if not (job.resumed or job.earlier) and (check := job.recipe.backends[data.config.backend]().check):
        check(untrained.network, data)


def _fit(
    job: Job,
    data: Data,
    stage: str = "",
    tracker: Tracker | None = None,
    shared_features: dict | None = None,
    after_epochs: Callable[[], object] | None = None,
) -> tuple[Run, TrainedModel | None]:
    """Train and calibrate one model. Only the main process gets it."""
    config = data.config
    checkpoint = job.folder and job.folder / f"{stage}.{CHECKPOINT}".lstrip(".")
    run = run_class(config.backend)(data, checkpoint, job.processes, stage)
    if not stage:
        done = len(run.checkpoint.history)
        say(f"Resuming {job.folder} after epoch {done}." if done else f"Training into {job.folder}")
    if tracker:
        run.on_epoch = tracker.log_epoch
    run.shared_features = shared_features
    run.after_epochs = after_epochs
    run.seed(config.seed)
    network = build_network(job.recipe, data.spec, data.task, config)
    if job.earlier:
        backend = framework(config.backend)
        run.first_weights = job.earlier.first_weights(job.recipe, data, backend.get_weights(network))
        backend.set_weights(network, run.first_weights)
    try:
        weights = job.recipe.backends[config.backend]().fit(network, data, run)
    except RuntimeError as error:
        if run.advice:
            error.add_note(run.advice)
        raise
    finally:
        run.writer.close()
    if not job.processes.is_main:
        return run, None
    if not (weights and run.checkpoint.history):
        raise Failed("The training loop must go through run.epochs(...), and return run.best_weights.")
    if weights.keys() - run.best_weights.keys():  # the loop also returned arrays for the spec, as a saved run has them
        data.spec.load_arrays(data.spec.arrays() | weights)
    weights = {name: array for name, array in weights.items() if name not in data.spec.arrays()}
    model = TrainedModel(job.recipe, data.spec, run.calibrated_task or data.task, weights, config)
    model.calibrate(data)
    return run, model
