"""One recipe on one backend: train, see the loss fall, predict, resume and replay. suite.py starts this."""

import csv
import json
import sys
import traceback
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest.mock import patch

from .. import commands
from ..catalog import find_recipe, sample_name, write_sample
from ..common.config.compose import compose_settings
from ..common.config.settings import Backend, Device, Settings
from ..common.errors import OPTIONAL_PACKAGES, Failed, UserError, describe_error
from ..common.extras import install_command
from ..common.recipe import Recipe
from ..common.training.backends import can_replay, choose_precision, run_class, use_the_whole_machine, why_unusable
from ..running import resume_run
from .devices import describe_build, watch_devices

LEAST_FALL = 0.15  # of the first epoch's loss. Dropout and augmentation alone move it by a few percent
TOLERANCE = 1e-4  # of the largest prediction or probability
REPLAY_TOLERANCE = 0.1  # of a norm. It allows for bf16 and other kernels; a stale graph differs by about 1
PACKAGE_OF = {"cv2": "opencv-python-headless", "pillow_heif": "pillow-heif"} | OPTIONAL_PACKAGES

Predictions = dict[str, list[float]]


def try_backend(backend: Backend, device: Device) -> tuple[str, str]:
    if reason := why_unusable(backend, device):
        is_broken = device == Device.cpu and find_spec(backend)
        return "failed" if is_broken else "skipped", reason
    return "passed", describe_build(backend, device)


def try_recipe(job: str, backend: Backend, device: Device, folder: Path) -> str:
    """`job` is a recipe's name, which the setting of another task may follow."""
    name, *task = job.split()
    recipe = find_recipe(name)
    run = folder / "run"

    def settings(*more: str) -> Settings:
        overrides = ["preset=smoke", f"backend={backend}", f"device={device}", *task, *more]
        return compose_settings(recipe, overrides, is_sample=True)

    sample = write_sample(recipe, folder / "sample", settings())
    with watch_devices(backend) as seen:  # a replayed step calls no hooks
        train_on_sample(recipe, settings("train.replay=false"), sample, run)
    for part, devices in seen.items():
        expect(devices == {device}, f"training had its {part} on {sorted(devices) or 'no device'}, not {device} alone")
    detail = check_loss(run)

    def predict(on: Device) -> Predictions:
        overrides = [f"backend={backend}", f"device={on}"]
        commands.predict(folder=run, source=sample, out=folder / f"{on}.csv", keep=None, overrides=overrides)
        return read_predictions(folder / f"{on}.csv")

    predicted = predict(device)
    if not recipe.refit:
        gap = difference(read_predictions(run / "predictions.csv"), predicted)
        expect(gap <= TOLERANCE, f"the reloaded model differs by {gap:.1e} from the one that was scored")
    if device != Device.cpu:
        gap = difference(predict(Device.cpu), predicted)
        expect(gap <= TOLERANCE, f"predictions differ from the CPU's by {gap:.1e}, and {TOLERANCE:.0e} is allowed")
        detail += f"; {gap:.1e} from the CPU, with {TOLERANCE:.0e} allowed"

    if backend == Backend.torch and can_replay(device) and settings().train.replay is not False:
        task.append("train.replay=true")  # from here on, however short the run
        detail += f"; {check_replay(recipe, settings(), sample)}"
        run = folder / "replayed"
        train_on_sample(recipe, settings(), sample, run)
        check_loss(run)
    if device == Device.cpu or (backend == Backend.torch and settings().train.deterministic):
        check_resume(recipe, settings(), sample, run, folder / "resumed")
        detail += "; resumed exactly"
    return detail


def train_on_sample(recipe: Recipe, config: Settings, sample: Path, out: Path) -> None:
    from ..common.runs.job import Job
    from ..common.runs.train import train

    train(Job(recipe, config, sample, out=out, sample=sample_name(recipe)))


def check_loss(run: Path) -> str:
    losses = [float(epoch["loss"]) for epoch in csv.DictReader((run / "history.csv").read_text("utf-8").splitlines())]
    first = losses[0]
    last = losses[-1]
    detail = f"loss {first:.3f} to {last:.3f}"
    expect(last < (1 - LEAST_FALL) * first, f"{detail}, which is not a fall of {LEAST_FALL:.0%}")
    return detail


def check_resume(recipe: Recipe, config: Settings, sample: Path, whole: Path, out: Path) -> None:
    """Stop a run after its first epoch and resume it. It must end with the whole run's weights, to the bit."""
    from ..common.training.run import Epoch

    finish = Epoch.finish

    def finish_and_stop(*arguments: Any, **options: Any) -> None:
        finish(*arguments, **options)
        raise KeyboardInterrupt

    with patch.object(Epoch, "finish", finish_and_stop), suppress(KeyboardInterrupt):
        train_on_sample(recipe, config, sample, out)
    resume_run(out, [])
    expected, found = ((run / "model.safetensors").read_bytes() for run in (whole, out))
    expect(found == expected, "a run that was stopped and resumed ended with other weights than an unbroken one")


def check_replay(recipe: Recipe, config: Settings, sample: Path) -> str:
    from ..common.runs.model import build_network
    from ..common.runs.prepare import load_data
    from .replay import replay_difference

    choose_precision(config)
    data = load_data(recipe, config, sample)
    with run_class(Backend.torch).repeatable(data.config):
        gap = replay_difference(build_network(recipe, data.spec, data.task, data.config), data)
    if gap is None:
        return "not replayed"
    expect(gap <= REPLAY_TOLERANCE, f"replayed steps differ from ordinary ones by {gap:.1e}. Set train.replay=false")
    return f"replayed steps within {gap:.1e}"


def read_predictions(path: Path) -> Predictions:
    with path.open(encoding="utf-8", newline="") as file:
        rows = csv.DictReader(file)
        columns = [name for name in rows.fieldnames or () if name.startswith("p_")] or ["prediction"]
        return {row["input"]: [float(row[name]) for name in columns] for row in rows}


def difference(expected: Predictions, found: Predictions) -> float:
    import numpy as np

    expect(expected and expected.keys() <= found.keys(), "predict did not answer for every test row")
    wanted = np.array(list(expected.values()))
    return float(np.abs(wanted - [found[name] for name in expected]).max() / np.abs(wanted).max())


def expect(condition: object, otherwise: str) -> None:
    if not condition:
        raise Failed(otherwise)


def outcome(recipe: str, backend: Backend, device: Device, folder: Path) -> tuple[str, str]:
    if not recipe:
        return try_backend(backend, device)
    try:
        return "passed", try_recipe(recipe, backend, device, folder)
    except (Failed, UserError, ModuleNotFoundError) as error:
        # Someone's own image may lack a library that only some recipes need.
        cause = error if isinstance(error, ModuleNotFoundError) else error.__context__
        absent = (cause.name or "") if isinstance(cause, ModuleNotFoundError) else ""
        if (package := PACKAGE_OF.get(absent, absent)) in find_recipe(recipe.split()[0]).needs:
            advice = f". Run: {install_command(package)}" if package in OPTIONAL_PACKAGES else ""
            return "skipped", f"{package} is not installed{advice}"
        return "failed", describe_error(error) if error is cause else str(error)
    except Exception as error:
        traceback.print_exc()
        return "failed", describe_error(error)


if __name__ == "__main__":
    use_the_whole_machine()
    recipe, backend, device, folder = sys.argv[1:]
    result = outcome(recipe, Backend(backend), Device(device), Path(folder))
    Path(folder, "outcome.json").write_text(json.dumps(result), encoding="utf-8")
