"""`run -m`: Hydra's sweeper chooses the jobs, its launcher runs them, and a table ranks them."""

import gc
import hashlib
import json
import math
import shlex
import shutil
import sys
import tempfile
import traceback
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from hydra._internal.callbacks import Callbacks
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.plugins import Plugins
from hydra.core.utils import env_override
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf

from .catalog import find_recipe
from .common.config.compose import Composer, from_yaml, require_only, to_yaml
from .common.config.files import USERS, ConfigFiles
from .common.config.overrides import as_typed, exact_override
from .common.console import say
from .common.errors import Failed, UserError, explained, place_in_recipe, require
from .common.paths import program_environment
from .common.suggestions import command_line
from .common.training.backends import use_the_whole_machine
from .common.training.processes import Processes
from .request import Request
from .running import RESUME_SETTINGS, local_path, resume_run, start_run
from .sweep_plan import Plan

RECORDS = ".jobs"  # each job reports through a file here, since it may run on another machine
REQUEST = "request.json"  # among the records: what `resume` needs to plan the sweep again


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
    is_resumed: bool = False
    overrides: Sequence[str] = ()  # those given to `resume`

    def __call__(self, composed: DictConfig) -> float:
        """Train, and return the value to optimise. A failure returns the worst, since an error would end the sweep."""
        from .common.tasks.scores import higher_is_better
        from .comparing import main_score

        hydra = HydraConfig.get()
        begun = _records(self.sweep, str(hydra.job.num)).get(hydra.job.num)
        name = begun["folder"] if begun else str(hydra.sweep.subdir)
        scores = self.run(hydra.job.num, name, self._described(composed), composed)
        merit = higher_is_better(*main_score(scores)) if scores else -math.inf
        return merit if self.maximize else -merit

    def run(self, number: int, name: str, settings: str, composed: DictConfig | None) -> dict[str, float] | None:
        """Start the job or resume it, record how it ends, and return its validation scores."""
        from .common.runs.folder import RunFolder, tidy

        folder = self.sweep / name
        record: dict[str, Any] = {"folder": name, "settings": settings}
        self._save(number, record)
        say(f"\nJob {number}: {settings}")
        try:
            with explained():
                tidy(folder)
                if self.is_resumed and (folder / "run.json").exists():
                    resume_run(folder, self.overrides)
                else:
                    self._start(folder, composed)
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
        return record.get("scores")

    def _start(self, folder: Path, composed: DictConfig | None) -> None:
        if composed is None:
            raise Failed("The search stopped before this job began to train.")
        recipe = find_recipe(self.recipe)
        config = self.composer.settings(composed)
        if self.overrides:
            config = from_yaml(recipe, to_yaml(config), self.overrides)
        start_run(recipe, config, self.data, self.test_data, folder, self.init)

    def _described(self, composed: DictConfig) -> str:
        """The settings that vary, as a user would type them."""
        overrides: Any = OmegaConf.to_container(HydraConfig.get().overrides.task)
        words = []
        for override in OverridesParser.create().parse_overrides(overrides):
            name = override.key_or_group
            value = override.value()
            if name in self.swept:
                if self.composer.schema.is_text(name):
                    value = as_typed(self.composer.schema, attrgetter(name)(composed))
                elif not isinstance(value, str):
                    value = override.get_value_string()
                words.append(f"{override.get_key_element()}={value}")
        return shlex.join(words)

    def _save(self, number: int, record: dict[str, Any]) -> None:
        from .common.runs.folder import write_text

        write_text(self.sweep / RECORDS / f"{number}.json", json.dumps(record))


def sweep(request: Request, plan: Plan, out: Path | None) -> None:
    from .common.runs.folder import create_folder

    data = _checked_data(request)
    out = out or plan.composer.folder(plan.composed, "hydra.sweep.dir")
    was_there = bool(out and out.exists())
    folder = create_folder(request.recipe.name, out, partial(_prepare_folder, request, plan), "_sweep")
    say(f"Sweeping into {folder}")
    launch_error = _run_jobs(plan, _runner(request, plan, data, folder))
    if not any((folder / record["folder"] / "run.json").exists() for record in _records(folder).values()):
        _say_failures(plan, _records(folder))
        if not (launch_error and (folder / ".submitit").exists()):  # its logs may hold the reason
            _empty(folder)
            if not was_there:
                folder.rmdir()
        raise UserError(launch_error or "No job could start, for the reasons above.")
    _finish(plan, folder, launch_error)


def is_sweep(folder: Path) -> bool:
    return (folder / "sweep.csv").is_file()


def resume_sweep(folder: Path, overrides: Sequence[str]) -> None:
    """Finish the jobs that were stopped, run those that never started, and write the table."""
    from .common.runs.folder import tidy

    require_only(overrides, RESUME_SETTINGS, "resume")
    use_the_whole_machine()
    tidy(folder)
    if not (folder / RECORDS / REQUEST).exists():
        require((folder / "sweep.csv").stat().st_size, f"{folder} has no plan to go on from. Resume each of its jobs.")
        say(f"{folder} is finished. There is nothing to resume.")
        return
    saved = json.loads((folder / RECORDS / REQUEST).read_bytes())
    paths = {name: text and Path(text) for name, text in saved["paths"].items()}
    folder = folder.absolute()
    with chdir(paths["working_folder"]):  # any setting may hold a relative path
        files = ConfigFiles(paths["config_path"], saved["config_name"], paths["config_dir"])
        request = Request(saved["recipe"], paths["data"], paths["test_data"], saved["overrides"], files, paths["init"])
        plan = Plan(request)
        require(
            _checksum(plan) == saved["checksum"],
            f"The settings of {folder} have changed since it began, so its jobs could not be compared. "
            "Put its config files and defaults back, or start a new sweep.",
        )
        runner = _runner(request, plan, _checked_data(request), folder)
        runner.is_resumed = True
        runner.overrides = overrides
        _finish(plan, folder, _run_jobs(plan, runner))


def _checked_data(request: Request) -> Path | None:
    require(Processes.from_environment().world_size == 1, "torchrun is for a single run. Start a sweep without it.")
    data = local_path(request.recipe, request.data)  # downloads a public set, so that the jobs need not
    for path in (data, request.test_data):
        require(not path or path.exists(), f"{path} does not exist.")
    return data


def _runner(request: Request, plan: Plan, data: Path | None, folder: Path) -> JobRunner:
    return JobRunner(
        recipe=request.recipe.name,
        data=data,
        test_data=request.test_data,
        sweep=folder,
        composer=plan.composer,
        swept=plan.swept,
        maximize=plan.maximize,
        init=request.init,
    )


def _prepare_folder(request: Request, plan: Plan, folder: Path) -> None:
    repository = plan.composer.repository
    given = repository.folders[:-2]  # the user's folders of config files, which come before the project's two
    paths = {
        "working_folder": Path.cwd(),
        "data": request.data,
        "test_data": request.test_data,
        "init": request.init,
        "config_path": given[0] if len(given) == 2 else None,
        "config_dir": given[-1] if given else None,
    }
    saved = {
        "recipe": request.recipe.name,
        "overrides": list(request.overrides),
        "config_name": repository.layers.get(USERS),
        "paths": paths,
        "checksum": _checksum(plan),
    }
    (folder / RECORDS).mkdir()
    (folder / RECORDS / REQUEST).write_text(json.dumps(saved, default=str), encoding="utf-8")
    (folder / "sweep.csv").touch()  # it marks a sweep, so a job that reads a folder around this one passes over it


def _checksum(plan: Plan) -> str:
    return hashlib.sha256(ascii([to_yaml(config) for config in plan.configs]).encode()).hexdigest()


def _records(folder: Path, pattern: str = "[0-9]*") -> dict[int, dict[str, Any]]:
    """What each job has reported, by its number."""
    return {int(path.stem): json.loads(path.read_bytes()) for path in (folder / RECORDS).glob(f"{pattern}.json")}


def _run_jobs(plan: Plan, runner: JobRunner) -> str:
    """Returns what stopped the sweeper or the launcher, if anything did. The jobs that finished still get a table."""
    try:
        with FileLock(runner.sweep / RECORDS / "lock", timeout=0):
            for unfinished in runner.sweep.glob(".*.partial"):
                unfinished.unlink()
            if plan.is_grid or not runner.is_resumed:
                _launch(plan, runner)
            else:  # the sweeper would choose other values for the same job numbers
                say("A search cannot go on choosing values, so this finishes only the jobs that it began.")
                for number, record in sorted(_records(runner.sweep).items()):
                    runner.run(number, record["folder"], record["settings"], composed=None)
    except Timeout:
        raise UserError(f"{runner.sweep} is still being swept by another process.") from None
    except KeyboardInterrupt:
        say(f"To continue the whole sweep: {command_line('resume', RUN=runner.sweep)}", sys.stderr)
        raise
    except BrokenPipeError:
        raise
    except Exception as error:  # such as a job that was killed
        return f"Hydra's sweeper or launcher stopped: {type(error).__name__}: {str(error).strip()}"
    return ""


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


def _finish(plan: Plan, folder: Path, launch_error: str) -> None:
    from .comparing import report_sweep

    records = _records(folder)
    scores = {number: record["scores"] for number, record in records.items() if "scores" in record}
    failed = records.keys() - scores.keys()
    _say_failures(plan, records)
    if not any(scores.values()):  # Optuna would name a best job, though none has a score
        (folder / "optimization_results.yaml").unlink(missing_ok=True)
    report_sweep(folder, records)
    if launch_error or failed:
        say(f"To try the unfinished jobs again: {command_line('resume', RUN=folder)}")
    else:
        shutil.rmtree(folder / RECORDS)
    if launch_error:
        raise Failed(launch_error)
    if failed:
        raise Failed(f"{len(failed)} of {len(records)} jobs failed, for the reasons above.")


def _say_failures(plan: Plan, records: dict[int, dict[str, Any]]) -> None:
    """Under any launcher but the basic one, the jobs may have printed to logs."""
    if not plan.composed.hydra.launcher._target_.endswith(".BasicLauncher"):
        for number, record in sorted(records.items()):
            if "scores" not in record:
                say(f"Job {number} failed: {record.get('error', 'it did not finish.')}", sys.stderr)


def _empty(folder: Path) -> None:
    for path in folder.iterdir():
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
