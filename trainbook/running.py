"""Starting, resuming and opening runs, for the Python interface, the commands and sweeps alike.

Each function imports what it needs late, so that `import trainbook` and a mistyped setting answer at once.
"""

import os
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING

from .catalog import find_recipe, sample_name, working_recipes, write_sample
from .common.config.settings import Backend, Precision, Settings
from .common.console import hiding_folders, say
from .common.data.settings import TABLE_READING
from .common.errors import require, writing_to
from .common.recipe import Recipe
from .common.suggestions import command_line
from .common.training.backends import choose_backend, torch_defaults, use_the_whole_machine
from .common.training.processes import Processes

if TYPE_CHECKING:
    from .common.runs.folder import RunFolder
    from .common.runs.job import Job
    from .common.runs.model import TrainedModel

RESUME_SETTINGS = ("device", "train.workers", "train.replay")
PREDICT_SETTINGS = ("backend", "device", "train.batch_size", "data.on_bad", "min_confidence", "top")
# Under `data`, where a recipe has them.
LABEL_SETTINGS = ("label", "target", "multilabel", "divisor", "group", "missing", "decimal", "catalogue")
# These describe one file, so `evaluate` does not take them from the run.
FILE_SETTINGS = (*TABLE_READING, "data.decimal", "data.root", "data.dataset", "data.catalogue")

_turn = threading.RLock()


@contextmanager
def taking_turns() -> Iterator[None]:
    """One thread at a time, on torch's defaults. Threads share the random generators and the frameworks' settings."""
    with _turn, torch_defaults():
        yield


def start_run(
    recipe: Recipe,
    config: Settings,
    data: Path | None,
    test_data: Path | None,
    out: Path | None,
    init: Path | None = None,
) -> Path | None:
    """Train, and return the run's folder. Under torchrun, only the main process returns it."""
    use_the_whole_machine()
    from .common.runs.folder import require_unused
    from .common.runs.job import Job

    require(not config.asks_for_confidence(), "min_confidence and top are for predict and evaluate, after training.")
    if out:
        require_unused(out)
    processes = _processes(recipe, config)
    if processes.world_size > 1:  # config.yaml then describes the same steps for any number of processes
        config.train.batch_size *= processes.world_size
        say(
            f"{processes.world_size} processes share each step, which makes train.batch_size={config.train.batch_size}."
        )
        config.check()
    earlier = finished_run(init) if init else None
    with data_or_sample(recipe, config, data, test_data) as (path, sample):
        return _train(Job(recipe, config, path, test_data, out, sample, processes=processes, init=earlier))


def resume_run(folder: Path, overrides: Sequence[str]) -> None:
    from .common.config.compose import from_yaml, require_only

    require_only(overrides, RESUME_SETTINGS, "resume")
    use_the_whole_machine()
    from .common.runs.earlier import INIT
    from .common.runs.folder import RunFolder, tidy
    from .common.runs.job import Job

    if Processes.from_environment().is_main:
        tidy(folder)
    saved = RunFolder(folder)
    if saved.is_finished:
        say(f"{folder} is finished. There is nothing to resume.")
        return
    recipe = find_recipe(saved.recipe)
    config = from_yaml(recipe, saved.config_text(), overrides)
    if config.precision == Precision.bf16 and config.device != from_yaml(recipe, saved.config_text(), []).device:
        config.precision = Precision.auto  # the new device may only emulate it
    data, test_data = (Path(saved.info[key]) if saved.info[key] else None for key in ("data", "test_data"))
    processes = _processes(recipe, config)
    earlier = RunFolder(folder / INIT) if saved.info.get("init") else None
    with data_or_sample(recipe, config, data, test_data) as (path, sample):
        _train(Job(recipe, config, path, test_data, sample=sample, resumed=saved, processes=processes, init=earlier))


def _train(job: "Job") -> Path | None:
    from .common.runs.train import train

    try:
        with taking_turns():
            return train(job)
    except OSError:
        # The cache names itself, and until the run has a folder, all else that it writes is temporary.
        with writing_to(job.folder or Path(tempfile.gettempdir())):
            raise


def finished_run(folder: Path) -> "RunFolder":
    use_the_whole_machine()
    from .common.runs.folder import RunFolder

    saved = RunFolder(folder)
    require(saved.is_finished, f"{folder} is not finished. Finish it with: {command_line('resume', RUN=folder)}")
    return saved


def predict_settings(recipe: Recipe, overrides: Sequence[str]) -> Settings:
    """They start from their defaults, and not from the run's, since they describe this machine and this input."""
    from .common.config.compose import compose_settings, require_only

    require_only(overrides, (*PREDICT_SETTINGS, *recipe.reading_settings), "predict")
    return compose_settings(recipe, overrides)


def evaluate_settings(saved: "RunFolder", overrides: Sequence[str]) -> Settings:
    """The run's settings, but for those that describe this machine and this input, which start from their defaults."""
    from .common.config.compose import compose_settings, from_yaml, require_only

    recipe = find_recipe(saved.recipe)
    own = [f"data.{name}" for name in LABEL_SETTINGS if hasattr(recipe.config().data, name)]
    require_only(overrides, dict.fromkeys((*PREDICT_SETTINGS, *recipe.reading_settings, *own)), "evaluate")
    fresh = compose_settings(recipe, overrides)
    config = from_yaml(recipe, saved.config_text(), overrides)
    inherited = set(own) - set(FILE_SETTINGS)
    for setting in {*PREDICT_SETTINGS, "precision", *recipe.reading_settings, *FILE_SETTINGS} - inherited:
        *groups, name = setting.split(".")
        source = reduce(getattr, groups, fresh)
        if hasattr(source, name):
            setattr(reduce(getattr, groups, config), name, getattr(source, name))
    return config


def open_model(saved: "RunFolder", config: Settings) -> "TrainedModel":
    from .common.runs.model import TrainedModel

    recipe = find_recipe(saved.recipe)
    recipe.require_backend(config.backend, recipe.predicts_with)
    trained_with = saved.read("metrics.json")["backend"]
    choose_backend(sorted(recipe.predicts_with, key=lambda backend: backend != trained_with), config)
    with taking_turns():
        return TrainedModel.open(recipe, saved, config)


def export_run(saved: "RunFolder", out: Path | None, onnx: Path | None, int8: bool, data: Path | None) -> None:
    """Write a folder that predicts on its own, or one ONNX file, or both."""
    from .common.runs.folder import require_unused
    from .common.runs.outputs import require_replaceable

    recipe = find_recipe(saved.recipe)
    require(Backend.torch in recipe.predicts_with, f"{recipe.name} has no torch network, which ONNX export needs.")
    require(out or onnx, "Name a folder to write with --out, or a file with --onnx (with make, OUT= or ONNX=).")
    require(not (int8 and onnx), "--int8 is for a folder, so give --out without --onnx.")
    require(int8 or not data, "The data is only for judging a quantised model. Add --int8, or leave it out.")
    if out:
        require_unused(out)
    if onnx:
        require(onnx.suffix.lower() == ".onnx", f"Name a file that ends in .onnx, so that {onnx} is not lost.")
        require_replaceable(onnx)
    if int8:
        kept = [*saved.path.glob("examples/pairs.csv"), *saved.path.glob("examples*")]
        own = saved.info["test_data"] or saved.info["data"]  # a run keeps no copy of the user's images
        data = data or (kept[0] if kept else own and Path(own))
        require(data and data.exists(), f"{data or 'The data of the run'} does not exist. Name some rows with --data.")
    model = open_model(saved, predict_settings(recipe, ["backend=torch", "device=cpu"]))
    from .common.runs.export import export_onnx
    from .common.runs.export_folder import export_folder

    if out:
        export_folder(model, out, int8_rows=data)
    if onnx:
        export_onnx(model, onnx)


@contextmanager
def data_or_sample(
    recipe: Recipe, config: Settings, data: Path | None, test_data: Path | None
) -> Iterator[tuple[Path, str]]:
    """The path to train on and, if that is the recipe's sample, what to call it."""
    data = local_path(recipe, data) or config.data.own_source()
    require(data or not test_data, "A test set needs training data too: add --data, or DATA= with make.")
    for path in (data, test_data):
        require(not path or path.exists(), f"{path} does not exist.")
    if data:
        yield data, ""
    else:
        say(f"No data was given, so this uses {sample_name(recipe)}.")
        with tempfile.TemporaryDirectory(prefix="trainbook-") as folder, hiding_folders(Path(folder)):
            with writing_to(Path(folder)):
                sample = write_sample(recipe, Path(folder), config)
            yield sample, sample_name(recipe)


def local_path(recipe: Recipe, data: Path | None) -> Path | None:
    """The path itself if it exists, or else the folder of the public set with that name, which is downloaded once."""
    if data is None or os.path.lexists(data):
        return data
    if str(data) in recipe.public_sets:
        from .common.data.downloads import fetch

        return fetch(str(data), recipe.public_sets[str(data)])
    is_anothers = any(str(data) in each.public_sets for each in working_recipes())
    require(not is_anothers, f"{recipe.name} cannot train on the set {data}.")
    return data


def _processes(recipe: Recipe, config: Settings) -> Processes:
    processes = Processes.from_environment()
    if processes.world_size > 1:
        can_share = recipe.distributed and Backend.torch in recipe.backends
        require(can_share, f"{recipe.name} trains in one process. Start it without torchrun.")
        require(config.backend != Backend.mxnet, "torchrun needs the torch backend, and this run has backend=mxnet.")
        config.backend = Backend.torch
    return processes
