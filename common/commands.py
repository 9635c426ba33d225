"""The commands. Each imports what it needs late, so that `list` and a mistyped setting answer at once."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

from .catalog import recipe_module, recipe_names, sample_name, write_sample
from .console import command_line, printable, say
from .errors import require
from .run.settings import Backend, Settings
from .run.team import Team

if TYPE_CHECKING:
    from .run.folder import RunFolder
    from .run.training import Run

RESUME_SETTINGS = ("device", "train.workers")
PREDICT_SETTINGS = ("backend", "device", "train.batch_size", "data.on_bad")


def list_recipes() -> None:
    for name in recipe_names():
        say(f"{name:14}{recipe_module(name).__doc__ or ''}")


def sample(name: str, folder: Path) -> None:
    from .run.folder import require_unused

    require_unused(folder)
    print(write_sample(name, folder))


def check(name: str, data: Path | None, test_data: Path | None, overrides: list[str]) -> None:
    from .run.compose import compose_settings

    config = compose_settings(name, overrides, is_sample=data is None)
    data = _local(name, data) or config.data.own_source()
    with _data_or_sample(name, data, test_data) as path:
        recipe_module(name, "recipe").check(config, path, test_data)
    say("The data is ready to train on.")


def run(
    name: str,
    data: Path | None,
    test_data: Path | None,
    out: Path | None,
    overrides: list[str],
    multirun: bool = False,
    cfg: str | None = None,
) -> None:
    from .run.compose import compose_settings, to_yaml
    from .sweep import expand, sweep

    jobs = expand(name, overrides) if multirun else [overrides]
    configs = [compose_settings(name, job, is_sample=data is None) for job in jobs]
    if cfg:
        print(*map(to_yaml, configs), sep="---\n", end="")
        return
    _use_the_whole_machine()
    from .run.folder import require_unused
    from .run.training import Run

    if out:
        require_unused(out)
    if multirun:
        sweep(name, _local(name, data), test_data, out, jobs)
        return
    config, team = configs[0], Team.from_environment()
    _prepare_for_team(name, config, team)
    if team.size > 1:  # config.yaml then describes the same steps for any number of processes
        config.train.batch_size *= team.size
        say(f"{team.size} processes share each step, which makes train.batch_size={config.train.batch_size}.")
        config.check()
    data = _local(name, data) or config.data.own_source()
    with _data_or_sample(name, data, test_data) as path:
        train(Run(name, config, path, test_data, out, is_sample=data is None, team=team))


def resume(folder: Path, overrides: list[str]) -> None:
    from .run.compose import from_yaml, only

    only(overrides, RESUME_SETTINGS, "resume")
    _use_the_whole_machine()
    from .run.folder import RunFolder
    from .run.training import Run

    saved = RunFolder(folder)
    if saved.is_finished:
        say(f"{folder} is finished. There is nothing to resume.")
        return
    config = from_yaml(saved.recipe, (folder / "config.yaml").read_text(encoding="utf-8"), overrides)
    data, test_data = (Path(saved.info[key]) if saved.info[key] else None for key in ("data", "test_data"))
    team = Team.from_environment()
    _prepare_for_team(saved.recipe, config, team)
    with _data_or_sample(saved.recipe, data, test_data) as path:
        train(Run(saved.recipe, config, path, test_data, is_sample=data is None, resumed=saved, team=team))


def predict(folder: Path, source: Path, out: Path | None, overrides: list[str]) -> None:
    _use_the_whole_machine()
    from .backends.choose import choose
    from .run.compose import compose_settings, only
    from .run.csv_out import write_rows
    from .run.outputs import replacing_own

    saved = _finished(folder)
    require(source.exists(), f"{source} does not exist.")
    allowed = (*PREDICT_SETTINGS, *recipe_module(saved.recipe, "config").READING_SETTINGS)
    config = compose_settings(saved.recipe, only(overrides, allowed, "predict"))
    if out:
        require(out.suffix.lower() not in (".xlsx", ".gz", ".json"), f"Predictions are plain CSV, so {out} is misnamed.")
        require(not (out.exists() and out.samefile(source)), f"{out} is the input, and would be lost. Name another file.")
    # Through a file, so that an error in a late row leaves no output that looks complete.
    with replacing_own(out) if out else tempfile.TemporaryFile("w+", encoding="utf-8", newline="") as file:
        with redirect_stdout(sys.stderr):
            choose(saved.recipe, config)
            write_rows(file, recipe_module(saved.recipe, "recipe").predict(saved, source, config))
        if not out:
            file.seek(0)
            sys.stdout.buffer.writelines(printable(line).encode() for line in file)  # UTF-8, whatever the locale
            sys.stdout.flush()
    if out:
        say(f"Wrote {out}", sys.stderr)


def export(folder: Path, onnx: Path) -> None:
    _use_the_whole_machine()
    from .backends.choose import backends_of, choose
    from .run.compose import compose_settings

    saved = _finished(folder)
    recipe_module(saved.recipe)
    require(
        Backend.torch in backends_of(saved.recipe), f"{saved.recipe} has no torch network, which ONNX export needs."
    )
    require(onnx.suffix.lower() == ".onnx", f"Name a file that ends in .onnx, so that {onnx} is not lost by mistake.")
    config = compose_settings(saved.recipe, ["backend=torch", "device=cpu"])
    choose(saved.recipe, config)
    from .backends.onnx_support import write_onnx

    write_onnx(recipe_module(saved.recipe, "export").export(saved, config), saved.recipe, onnx)


def new(name: str, original: str, standalone: Path | None) -> None:
    from .templates.copy import copy_in_place
    from .templates.standalone import write_project

    if standalone:
        write_project(name, original, standalone)
    else:
        copy_in_place(name, original)


def smoke(device: str, recipe: str | None, backend: str | None, junit: Path) -> None:
    from .smoke.suite import run_suite

    run_suite(device, recipe, backend, junit)


def _finished(folder: Path) -> "RunFolder":
    from .run.folder import RunFolder

    saved = RunFolder(folder)
    require(saved.is_finished, f"{folder} is not finished. Finish it with: {command_line('resume', RUN=folder)}")
    return saved


def _local(recipe: str, data: Path | None) -> Path | None:
    """The path itself if there is one, or else the folder of the public set with that name."""
    if data is None or os.path.lexists(data):
        return data
    from .public_sets import SETS, fetch

    if str(data) not in SETS:
        return data
    require(str(data) in getattr(recipe_module(recipe), "PUBLIC_SETS", ()), f"{recipe} cannot train on the set {data}.")
    return fetch(str(data))


def _prepare_for_team(recipe: str, config: Settings, team: Team) -> None:
    if team.size > 1:
        can_share = getattr(recipe_module(recipe), "RUNS_UNDER_TORCHRUN", False)
        require(can_share, f"{recipe} trains in one process. Start it without torchrun.")
        require(config.backend != Backend.mxnet, "torchrun needs the torch backend, and this run has backend=mxnet.")
        config.backend = Backend.torch


def _use_the_whole_machine() -> None:
    from .backends.choose import use_the_whole_machine

    use_the_whole_machine()


@contextmanager
def _data_or_sample(name: str, data: Path | None, test_data: Path | None) -> Iterator[Path]:
    require(data or not test_data, "A test set needs training data too: add --data, or DATA= with make.")
    for path in (data, test_data):
        require(not path or path.exists(), f"{path} does not exist.")
    if data:
        yield data
    else:
        say(f"No data was given, so this uses {sample_name(name)}.")
        with tempfile.TemporaryDirectory(prefix="trainbook-") as folder:
            yield write_sample(name, Path(folder))


def train(run: "Run") -> None:
    from .backends.choose import choose, choose_precision

    try:
        with run.cleanup:
            run.team.take_card(run.config)
            choose(run.recipe, run.config)
            choose_precision(run.config)
            run.cleanup.enter_context(run.team.joined(run.config.device))
            recipe_module(run.recipe, "recipe").train(run)
    except (KeyboardInterrupt, OSError):
        folder = run.resumed.path if run.resumed else getattr(run, "folder", None)
        advice = f"To continue: {command_line('resume', RUN=folder)}" if folder else "Training had not begun."
        if run.team.leads:
            say(f"\nStopped. {advice}", sys.stderr)
        raise
