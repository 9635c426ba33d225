"""`run -m`: Hydra's sweeper chooses the jobs, its launcher runs them, and a table ranks them."""

import gc
import json
import math
import shlex
import shutil
import sys
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.plugins import Plugins
from hydra.core.utils import env_override
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf

from .catalog import find_recipe
from .common.config.compose import Composer
from .common.config.overrides import as_typed, exact_override
from .common.console import say
from .common.errors import Failed, UserError, explained, place_in_recipe, require
from .common.paths import program_environment
from .common.training.processes import Processes
from .request import Request
from .running import local_path, start_run
from .sweep_plan import Plan

RECORDS = ".jobs"  # each job reports through a file here, since it may run on another machine


@dataclass
class JobRunner:
    """Hydra's task function. A launcher may send it to another process."""

    recipe: str
    data: Path | None
    test_data: Path | None
    sweep: Path
    composer: Composer
    swept: list[str]  # the names of the settings that vary
    maximize: bool
    init: Path | None

    def __call__(self, composed: DictConfig) -> float:
        """Train, and return the value to optimise. A failure returns the worst, since an error would end the sweep."""
        from .common.runs.folder import RunFolder
        from .common.tasks.scores import higher_is_better
        from .ranking import main_score

        hydra = HydraConfig.get()
        number, folder = hydra.job.num, self.sweep / hydra.sweep.subdir
        record: dict[str, Any] = {"folder": str(folder), "settings": self._described(composed)}
        self._save(number, record)
        say(f"\nJob {number}: {record['settings']}")
        try:
            with explained():
                config = self.composer.settings(composed)
                start_run(find_recipe(self.recipe), config, self.data, self.test_data, folder, self.init)
            record["scores"] = RunFolder(folder).read("metrics.json")["validation"]
        except (UserError, Failed) as error:
            record["error"] = str(error)
        except Exception as error:
            traceback.print_exc()
            record["error"] = f"{type(error).__name__}: {error}{place_in_recipe(error)}"
        self._save(number, record)
        if "error" in record:
            say(f"error: {record['error']}", sys.stderr)
            with suppress(OSError):
                folder.rmdir()  # Hydra made it, and it is empty if training never began
        gc.collect()  # the next job may share this process, and needs the memory

        merit = higher_is_better(*main_score(record["scores"])) if record.get("scores") else -math.inf
        return merit if self.maximize else -merit

    def _described(self, composed: DictConfig) -> str:
        """The settings that vary, as a user would type them."""
        overrides: Any = OmegaConf.to_container(HydraConfig.get().overrides.task)
        words = []
        for override in OverridesParser.create().parse_overrides(overrides):
            name, value = override.key_or_group, override.value()
            if name in self.swept:
                if self.composer.schema.is_text(name):
                    value = as_typed(self.composer.schema, attrgetter(name)(composed))
                elif not isinstance(value, str):
                    value = override.get_value_string()
                words.append(f"{override.get_key_element()}={value}")
        return shlex.join(words)

    def _save(self, number: int, record: dict[str, Any]) -> None:
        (self.sweep / RECORDS / f"{number}.json").write_text(json.dumps(record), encoding="utf-8")


def sweep(request: Request, plan: Plan, out: Path | None) -> None:
    from .common.runs.folder import create_folder

    require(Processes.from_environment().world_size == 1, "torchrun is for a single run. Start a sweep without it.")
    data = local_path(request.recipe, request.data)  # downloads a public set, so that the jobs need not
    for path in (data, request.test_data):
        require(not path or path.exists(), f"{path} does not exist.")
    out = out or plan.composer.folder(plan.composed, "hydra.sweep.dir")
    was_there = bool(out and out.exists())
    folder = create_folder(request.recipe.name, out, _prepare_folder, "_sweep")
    runner = JobRunner(
        request.recipe.name, data, request.test_data, folder, plan.composer, plan.swept, plan.maximize, request.init
    )
    say(f"Sweeping into {folder}")
    launch_error = ""
    try:
        _launch(plan, runner)
    except BrokenPipeError:
        raise
    except Exception as error:  # such as a job that was killed. Those that finished still get their table
        launch_error = f"Hydra's sweeper or launcher stopped: {type(error).__name__}: {str(error).strip()}"
    _finish(plan, folder, was_there, launch_error)


def _prepare_folder(folder: Path) -> None:
    (folder / RECORDS).mkdir()
    (folder / "sweep.csv").touch()  # it marks a sweep, so a job that reads a folder around this one passes over it


def _launch(plan: Plan, runner: JobRunner) -> None:
    with _path_for_hydra(runner.sweep) as path, env_override(program_environment()):
        composed = plan.compose(exact_override("hydra.sweep.dir", str(path)))
        composed.hydra.mode = RunMode.MULTIRUN
        callbacks = Callbacks(composed)
        callbacks.on_multirun_start(config=composed, config_name=composed.hydra.job.config_name)
        sweeper = Plugins.instance().instantiate_sweeper(
            hydra_context=HydraContext(plan.composer, callbacks), task_function=runner, config=composed
        )
        overrides: Any = OmegaConf.to_container(composed.hydra.overrides.task)
        sweeper.sweep(overrides)
        callbacks.on_multirun_end(config=composed, config_name=composed.hydra.job.config_name)


@contextmanager
def _path_for_hydra(folder: Path) -> Iterator[Path]:
    """Hydra would take a `${` in a job's path for an interpolation, so it gets a link to such a folder."""
    if "${" not in str(folder.absolute()):
        yield folder.absolute()
        return
    with tempfile.TemporaryDirectory(prefix="trainbook-") as temporary:
        Path(temporary, "sweep").symlink_to(folder.absolute())
        yield Path(temporary, "sweep")


def _finish(plan: Plan, folder: Path, was_there: bool, launch_error: str) -> None:
    from .ranking import report

    records = {int(path.stem): json.loads(path.read_bytes()) for path in (folder / RECORDS).iterdir()}
    shutil.rmtree(folder / RECORDS)
    folders = {number: Path(record["folder"]) for number, record in records.items()}
    scores = {number: record["scores"] for number, record in records.items() if "scores" in record}
    if not plan.composed.hydra.launcher._target_.endswith(".BasicLauncher"):  # these jobs may have printed to logs
        for number in sorted(records.keys() - scores.keys()):
            say(f"Job {number} failed: {records[number].get('error', 'it did not finish.')}", sys.stderr)
    if not any(scores.values()):  # Optuna would name a best job, though none has a score
        (folder / "optimization_results.yaml").unlink(missing_ok=True)

    if not any((each / "run.json").exists() for each in folders.values()):
        if not (launch_error and (folder / ".submitit").exists()):  # its logs may hold the reason
            for path in folder.iterdir():
                if path.is_dir():
                    shutil.rmtree(path)
                else:
                    path.unlink()
            if not was_there:
                folder.rmdir()
        raise UserError(launch_error or "No job could start, for the reasons above.")
    report(folder, {number: record["settings"] for number, record in records.items()}, folders, scores)
    if launch_error:
        raise Failed(launch_error)
    if len(scores) < len(records):
        raise Failed(f"{len(records) - len(scores)} of {len(records)} jobs failed, for the reasons above.")
