"""tracker=tensorboard or mlflow: a run's settings, epochs and final scores, logged through that library."""

import os
import re
from operator import attrgetter
from pathlib import Path
from typing import Any

from ..config.compose import to_yaml
from ..config.overrides import Schema
from ..config.settings import Settings, TrackerName
from ..errors import UserError, needing, require
from .folder import write_text

# MLflow makes a file of each metric's name, so it refuses others, such as log(M) and [Fe/H].
NOT_FOR_MLFLOW = re.compile(r"[^\w.\- :/]|(?<!\w)/|/(?!\w)" + (r"|:|[. ]$" if os.name == "nt" else ""))


class Tracker:
    """This one logs nothing. The others are made before the run has a folder, so that they can refuse it early."""

    def __init__(self, recipe: str) -> None:
        pass

    def start(self, folder: Path, config: Settings) -> None:
        """A resumed run goes on with its own record."""

    def log(self, values: dict[str, float], step: int) -> None:
        pass

    def close(self, is_finished: bool) -> None:
        pass

    def log_epoch(self, entry: dict[str, Any]) -> None:
        self.log({name: value for name, value in entry.items() if name not in ("epoch", "best")}, entry["epoch"])

    def log_scores(self, metrics: dict[str, Any]) -> None:
        scores = {f"{rows}_{name}": score for rows in ("test", "test_new") for name, score in metrics[rows].items()}
        self.log({name: score for name, score in scores.items() if score is not None}, metrics["best_epoch"])


class TensorBoard(Tracker):
    def __init__(self, recipe: str) -> None:
        with needing("tensorboard"):
            import tensorboardX  # noqa: F401

    def start(self, folder: Path, config: Settings) -> None:
        from tensorboardX import SummaryWriter  # unlike torch's own, it also serves a machine that has only MXNet

        self.writer = SummaryWriter(str((folder / "tensorboard").absolute()))
        self.writer.add_text("settings", f"```\n{to_yaml(config)}```", 0)

    def log(self, values: dict[str, float], step: int) -> None:
        for name, value in values.items():
            self.writer.add_scalar(name, value, step)
        self.writer.flush()

    def close(self, is_finished: bool) -> None:
        self.writer.close()


class MLflow(Tracker):
    """MLflow's own variables choose the store and the experiment."""

    def __init__(self, recipe: str) -> None:
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
        with needing("mlflow"):
            from mlflow import MlflowClient, MlflowException

        self.names: dict[str, str] = {}  # MLflow's for each metric
        try:
            self.client = MlflowClient()
            self.experiment = self._experiment_id(recipe)
        except MlflowException as error:
            raise UserError(
                f"MLflow cannot open its store or experiment. Check MLFLOW_TRACKING_URI. It says: {error}"
            ) from None

    def _experiment_id(self, recipe: str) -> str:
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME")
        if number := os.environ.get("MLFLOW_EXPERIMENT_ID"):
            known = self.client.get_experiment(number)
            require(not name or name == known.name, "MLFLOW_EXPERIMENT_ID and MLFLOW_EXPERIMENT_NAME disagree.")
        elif not (known := self.client.get_experiment_by_name(name or recipe)):
            return self.client.create_experiment(name or recipe)
        require(
            known.lifecycle_stage == "active",
            f"MLflow's experiment {known.name} has been deleted. Restore it, or set MLFLOW_EXPERIMENT_NAME to another.",
        )
        return known.experiment_id

    def start(self, folder: Path, config: Settings) -> None:
        from mlflow.entities import Param

        record = folder / "mlflow-run.txt"
        known = record.exists() and self.client.search_runs([self.experiment], f"run_id = '{record.read_text()}'")
        if known:
            self.run = known[0].info.run_id
            self.client.update_run(self.run, "RUNNING")
            return
        tags = {"folder": str(folder.absolute())}
        self.run = self.client.create_run(self.experiment, tags=tags, run_name=folder.name).info.run_id
        settings = [Param(name, str(attrgetter(name)(config))) for name in Schema(type(config)).types]
        self.client.log_batch(self.run, params=settings)
        write_text(record, self.run)

    def log(self, values: dict[str, float], step: int) -> None:
        for name, value in values.items():
            self.client.log_metric(self.run, self._accepted(name), value, step=step)

    def _accepted(self, name: str) -> str:
        """The name as MLflow takes it. Two metrics never share one."""
        if name not in self.names:
            accepted = NOT_FOR_MLFLOW.sub("_", name[:200])
            while accepted in self.names.values():
                accepted += "_"
            self.names[name] = accepted
        return self.names[name]

    def close(self, is_finished: bool) -> None:
        self.client.set_terminated(self.run, "FINISHED" if is_finished else "KILLED")


TRACKERS = {TrackerName.none: Tracker, TrackerName.tensorboard: TensorBoard, TrackerName.mlflow: MLflow}
