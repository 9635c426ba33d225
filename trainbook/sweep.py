"""`run -m`: Hydra's sweeper chooses the jobs, its launcher runs them, and a table ranks them."""

import gc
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

from .common.config.compose import from_yaml, require_only, to_yaml
from .common.config.files import ConfigFiles
from .common.config.overrides import as_typed, exact_override
from .common.console import say
from .common.errors import Failed, UserError, explained, place_in_recipe, require
from .common.paths import program_environment
from .common.runs.folder import create_folder, read_json, tidy, write_text
from .common.suggestions import command_line
from .common.training.backends import use_the_whole_machine
from .common.training.processes import Processes
from .request import Request
from .running import RESUME_SETTINGS, local_path, resume_run, start_run
from .sweep_plan import Plan

RECORDS = ".jobs"  # each job reports through a file here, since it may run on another machine
REQUEST = f"{RECORDS}/request.json"  # what `resume` needs to plan the sweep again


def sweep(request: Request, plan: Plan, out: Path | None) -> None:
    def prepare(folder: Path) -> None:
        (folder / RECORDS).mkdir()
        write_text(folder / REQUEST, json.dumps(saved, default=str))
        (folder / "sweep.csv").touch()  # it marks a sweep, so a job that reads a folder around this one passes over it

    paths = {"working_folder": Path.cwd(), "data": request.data, "test_data": request.test_data, "init": request.init}
    saved = {
        "recipe": request.recipe.name,
        "overrides": request.overrides,
        "config_name": request.files.config_name,
        "paths": paths | {"config_path": request.files.config_path, "config_dir": request.files.config_dir},
        "checksum": plan.checksum(),
    }
    _find_data(request)  # only now, so that `resume` has a public set's name and can download it again
    out = out or plan.composer.folder(plan.composed, "hydra.sweep.dir")
    was_there = out and out.exists()
    folder = create_folder(request.recipe.name, out, prepare, "_sweep")
    say(f"Sweeping into {folder}")
    jobs = Sweep(request, plan, folder)
    launch_error = jobs.run_all()
    if not any((folder / record["folder"] / "run.json").exists() for record in jobs.records().values()):
        if not (launch_error and (folder / ".submitit").exists()):  # its logs may hold the reason
            for path in folder.iterdir() if was_there else [folder]:
                if path.is_dir():
                    shutil.rmtree(path)
                else:
                    path.unlink()
        raise UserError(launch_error or "No job could start, for the reasons above.")
    jobs.finish(launch_error)


def is_sweep(folder: Path) -> bool:
    return (folder / "sweep.csv").is_file()


def resume_sweep(folder: Path, overrides: Sequence[str]) -> None:
    """Finish the jobs that were stopped, run those that never started, and write the table."""
    require_only(overrides, RESUME_SETTINGS, "resume")
    use_the_whole_machine()
    tidy(folder)
    if not (folder / REQUEST).exists():
        require((folder / "sweep.csv").stat().st_size, f"{folder} has no plan to go on from. Resume each of its jobs.")
        say(f"{folder} is finished. There is nothing to resume.")
        return
    saved = read_json(folder / REQUEST)
    paths = {name: text and Path(text) for name, text in saved["paths"].items()}
    folder = folder.absolute()
    with chdir(paths["working_folder"]):  # any setting may hold a relative path
        files = ConfigFiles(paths["config_path"], saved["config_name"], paths["config_dir"])
        request = Request(saved["recipe"], paths["data"], paths["test_data"], saved["overrides"], files, paths["init"])
        plan = Plan(request)
        require(
            plan.checksum() == saved["checksum"],
            f"The settings of {folder} have changed since it began, so its jobs could not be compared. "
            "Put its config files and defaults back, or start a new sweep.",
        )
        _find_data(request)
        jobs = Sweep(request, plan, folder, overrides)
        jobs.finish(jobs.run_all())


def _find_data(request: Request) -> None:
    require(Processes.from_environment().world_size == 1, "torchrun is for a single run. Start a sweep without it.")
    request.data = local_path(request.recipe, request.data)  # downloads a public set, so that the jobs need not
    for path in (request.data, request.test_data):
        require(not path or path.exists(), f"{path} does not exist.")


@dataclass
class Sweep:
    """The jobs of one folder. It is also Hydra's task function, which a launcher may send to another process."""

    request: Request
    plan: Plan
    folder: Path
    resumed_with: Sequence[str] | None = None  # the settings given to `resume`; None in a new sweep

    def run_all(self) -> str:
        """Returns what stopped the sweeper or the launcher, if anything did. The finished jobs still get a table."""
        try:
            with FileLock(self.folder / RECORDS / "lock", timeout=0):
                for unfinished in self.folder.glob(".*.partial"):
                    unfinished.unlink()
                if self.plan.is_grid or self.resumed_with is None:
                    self._launch()
                else:  # the sweeper would choose other values for the same job numbers
                    say("A search cannot go on choosing values, so this finishes only the jobs that it began.")
                    for number, record in self.records().items():
                        self._run_job(number, record["folder"], record["settings"], composed=None)
        except Timeout:
            raise UserError(f"{self.folder} is still being swept by another process.") from None
        except KeyboardInterrupt:
            say(f"To continue the whole sweep: {command_line('resume', RUN=self.folder)}", sys.stderr)
            raise
        except BrokenPipeError:
            raise
        except Exception as error:  # such as a job that was killed
            launch_error = f"Hydra's sweeper or launcher stopped: {type(error).__name__}: {str(error).strip()}"
        else:
            launch_error = ""
        if not self.plan.composed.hydra.launcher._target_.endswith(".BasicLauncher"):  # the jobs printed to logs
            for number, record in self.records().items():
                if "scores" not in record:
                    say(f"Job {number} failed: {record.get('error', 'it did not finish.')}", sys.stderr)
        return launch_error

    def finish(self, launch_error: str) -> None:
        from .comparing import report_sweep

        records = self.records()
        failed = sum("scores" not in record for record in records.values())
        if not any(record.get("scores") for record in records.values()):  # Optuna would name a best job even so
            (self.folder / "optimization_results.yaml").unlink(missing_ok=True)
        report_sweep(self.folder, records)
        if launch_error or failed:
            say(f"To try the unfinished jobs again: {command_line('resume', RUN=self.folder)}")
            raise Failed(launch_error or f"{failed} of {len(records)} jobs failed, for the reasons above.")
        shutil.rmtree(self.folder / RECORDS)

    def __call__(self, composed: DictConfig) -> float:
        """Train, and return the value to optimise. A failure returns the worst, since an error would end the sweep."""
        from .common.tasks.scores import higher_is_better
        from .comparing import main_score

        hydra = HydraConfig.get()
        begun = self.records(str(hydra.job.num)).get(hydra.job.num)
        name = begun["folder"] if begun else str(hydra.sweep.subdir)
        scores = self._run_job(hydra.job.num, name, self._described(composed), composed)
        merit = higher_is_better(*main_score(scores)) if scores else -math.inf
        return merit if self.plan.maximize else -merit

    def _launch(self) -> None:
        with _path_for_hydra(self.folder) as path, env_override(program_environment()):
            composed = self.plan.compose(exact_override("hydra.sweep.dir", str(path)))
            composed.hydra.mode = RunMode.MULTIRUN
            callbacks = Callbacks(composed)
            callbacks.on_multirun_start(config=composed, config_name=composed.hydra.job.config_name)
            sweeper = Plugins.instance().instantiate_sweeper(
                hydra_context=HydraContext(self.plan.composer, callbacks), task_function=self, config=composed
            )
            overrides: Any = OmegaConf.to_container(composed.hydra.overrides.task)
            sweeper.sweep(overrides)
            callbacks.on_multirun_end(config=composed, config_name=composed.hydra.job.config_name)

    def _run_job(self, number: int, name: str, settings: str, composed: DictConfig | None) -> dict[str, float] | None:
        """Start the job or resume it, record how it ends, and return its validation scores."""
        folder = self.folder / name
        record_file = self.folder / RECORDS / f"{number}.json"
        record: dict[str, Any] = {"folder": name, "settings": settings}
        write_text(record_file, json.dumps(record))
        say(f"\nJob {number}: {settings}")
        try:
            with explained():
                self._train(folder, composed)
            record["scores"] = read_json(folder / "metrics.json")["validation"]
        except (UserError, Failed) as error:
            record["error"] = str(error)
        except Exception as error:
            traceback.print_exc()
            record["error"] = f"{type(error).__name__}: {error}{place_in_recipe(error)}"
        write_text(record_file, json.dumps(record))
        if "error" in record:
            say(f"error: {record['error']}", sys.stderr)
            with suppress(OSError):
                folder.rmdir()  # Hydra made it, and it is empty if training never began
        gc.collect()  # the next job may share this process, and needs the memory
        return record.get("scores")

    def _train(self, folder: Path, composed: DictConfig | None) -> None:
        tidy(folder)
        if self.resumed_with is not None and (folder / "run.json").exists():
            resume_run(folder, self.resumed_with)
            return
        if composed is None:
            raise Failed("The search stopped before this job began to train.")
        request = self.request
        config = request.composer.settings(composed)
        if self.resumed_with:
            config = from_yaml(request.recipe, to_yaml(config), self.resumed_with)
        start_run(request.recipe, config, request.data, request.test_data, folder, request.init)

    def _described(self, composed: DictConfig) -> str:
        """The settings that vary, as a user would type them."""
        schema = self.plan.composer.schema
        overrides: Any = OmegaConf.to_container(HydraConfig.get().overrides.task)
        words = []
        for override in OverridesParser.create().parse_overrides(overrides):
            name = override.key_or_group
            value = override.value()
            if name in self.plan.swept:
                if schema.is_text(name):
                    value = as_typed(schema, attrgetter(name)(composed))
                elif not isinstance(value, str):
                    value = override.get_value_string()
                words.append(f"{override.get_key_element()}={value}")
        return shlex.join(words)

    def records(self, pattern: str = "[0-9]*") -> dict[int, dict[str, Any]]:
        """What each job has reported, in the order of their numbers."""
        paths = (self.folder / RECORDS).glob(f"{pattern}.json")
        return dict(sorted((int(path.stem), read_json(path)) for path in paths))


@contextmanager
def _path_for_hydra(folder: Path) -> Iterator[Path]:
    """Hydra would take a `${` in a job's path for an interpolation, so it gets a link to such a folder."""
    if "${" not in str(folder.absolute()):
        yield folder.absolute()
        return
    with tempfile.TemporaryDirectory(prefix="trainbook-") as temporary:
        Path(temporary, "sweep").symlink_to(folder.absolute())
        yield Path(temporary, "sweep")
