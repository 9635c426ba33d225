"""What each command does with its arguments, which usage.py describes. Heavy imports are late, as in running.py."""

import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from .catalog import find_recipe, recipe_names, summary, write_sample
from .common.console import printable, say
from .common.errors import describe_error, require
from .running import (
    data_or_sample,
    evaluate_settings,
    export_run,
    finished_run,
    open_model,
    predict_settings,
    resume_run,
    start_run,
)


def list_recipes() -> None:
    width = max(map(len, recipe_names())) + 2
    for name in recipe_names():
        try:
            about = summary(find_recipe(name))
        except Exception as error:
            about = f"does not load. {describe_error(error)}"
        say(f"{name:{width}}{about}")


def sample(recipe: str, folder: Path) -> None:
    from .common.runs.folder import require_unused

    require_unused(folder)
    print(write_sample(find_recipe(recipe), folder))


def check(recipe: str, data: Path | None, test_data: Path | None, overrides: list[str], **config_files: Any) -> None:
    from .common.config.files import ConfigFiles
    from .request import Request

    request = Request(recipe, data, test_data, overrides, ConfigFiles(**config_files))
    config, _ = request.single_run()
    from .common.runs.prepare import load_data

    with data_or_sample(request.recipe, config, request.data, request.test_data) as (path, _):
        load_data(request.recipe, config, path, request.test_data)
    say("The data is ready to train on.")


def run(
    recipe: str,
    data: Path | None,
    test_data: Path | None,
    out: Path | None,
    init: Path | None,
    overrides: list[str],
    multirun: bool,
    cfg: str | None,
    **config_files: Any,
) -> None:
    from .common.config.compose import to_yaml
    from .common.config.files import ConfigFiles
    from .request import Request
    from .sweep import sweep
    from .sweep_plan import Plan

    request = Request(recipe, data, test_data, overrides, ConfigFiles(**config_files), init)
    if multirun or request.asks_for_a_sweep():
        plan = Plan(request)
        if cfg:
            print(*map(to_yaml, plan.configs), sep="---\n", end="")
        else:
            sweep(request, plan, out)
        return
    config, run_dir = request.single_run()
    if cfg:
        print(to_yaml(config), end="")
    else:
        start_run(request.recipe, config, request.data, request.test_data, out or run_dir, request.init)


def resume(folder: Path, overrides: list[str]) -> None:
    from .sweep import is_sweep, resume_sweep

    if is_sweep(folder):
        resume_sweep(folder, overrides)
    else:
        resume_run(folder, overrides)


def predict(folder: Path, source: Path, out: Path | None, keep: str | None, overrides: list[str]) -> None:
    saved = finished_run(folder)
    from .common.runs.csv_out import write_predictions
    from .common.runs.outputs import replacing_own

    require(source.exists(), f"{source} does not exist.")
    config = predict_settings(find_recipe(saved.recipe), overrides)
    if out:
        require(
            out.suffix.lower() not in (".xlsx", ".gz", ".json"), f"Predictions are plain CSV, so {out} is misnamed."
        )
        require(
            not (out.exists() and out.samefile(source)), f"{out} is the input, and would be lost. Name another file."
        )
    # Through a file, so that an error in a late row leaves no output that looks complete.
    with (
        replacing_own(out) if out else tempfile.TemporaryFile("w+", encoding="utf-8", errors="backslashreplace") as file
    ):
        with redirect_stdout(sys.stderr):
            write_predictions(file, open_model(saved, config).predict(source, config, keep or ""))
        if not out:
            file.seek(0)
            sys.stdout.buffer.writelines(printable(line).encode() for line in file)  # UTF-8, whatever the locale
            sys.stdout.flush()
    if out:
        say(f"Wrote {out}", sys.stderr)


def evaluate(folder: Path, source: Path, out: Path | None, overrides: list[str]) -> None:
    saved = finished_run(folder)
    from .common.runs.folder import create_folder, require_unused

    require(source.exists(), f"{source} does not exist.")
    if out:
        require_unused(out)
    config = evaluate_settings(saved, overrides)
    model = open_model(saved, config)
    from .common.runs.evaluation import evaluate

    evaluation = evaluate(saved, model, source, config, overrides)
    out = create_folder(saved.recipe, out, evaluation.write, "_evaluation")
    evaluation.describe()
    say(f"Folder: {out}\nReport: {out / 'report.html'}")


def compare(folders: list[Path], out: Path | None) -> None:
    from .comparing import compare_folders

    compare_folders(folders, out)


def export(folder: Path, out: Path | None, onnx: Path | None, int8: bool, data: Path | None) -> None:
    export_run(finished_run(folder), out, onnx, int8, data)


def convert(symbol: Path, params: Path, out: Path, inputs: list[str], end_at: list[str]) -> None:
    from .common.runs.folder import require_unused

    require_unused(out)
    from .common.convert.folder import write_folder

    write_folder(symbol, params, out, inputs, end_at)


def new(name: str, original: str, backend: str | None, standalone: Path | None) -> None:
    from .templates.copy import copy_in_place
    from .templates.standalone import write_project

    if standalone:
        write_project(name, original, backend, standalone)
    else:
        copy_in_place(name, original, backend)


def smoke(device: str | None, recipe: str | None, backend: str | None, junit: Path | None) -> None:
    from .smoke.suite import run_suite

    run_suite(device or "cpu", recipe, backend, junit or Path("runs/smoke.xml"))
