"""What a training loop calls: epochs that resume, batches that repeat, and checkpoints that keep the best."""

import json
import math
import os
import platform
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from filelock import FileLock, Timeout

from ..console import say
from ..data.batches import batches, shard
from ..data.splits import Split
from ..errors import Diverged, UserError, require
from .checkpoint import Arrays, Checkpoint
from .compose import to_yaml
from .folder import FORMAT, RunFolder, as_json, create_folder
from .progress import with_progress
from .team import Team

Batch = TypeVar("Batch")
CHECKPOINT = "checkpoint.safetensors"
ERRORS = ("rmse", "mae")  # scores in the target's units, of which lower is better
LIBRARIES = ("mxnet", "torch", "numpy", "sklearn", "cv2")


class State(Protocol):
    """A network and its optimiser: TorchState, GluonState or ModuleState."""

    def seed(self, value: int) -> None: ...
    def weights(self) -> Arrays: ...
    def optimizer_arrays(self) -> Arrays: ...
    def restore(self, weights: Arrays, optimizer_arrays: Arrays) -> None: ...


class Step(NamedTuple):
    progress: float  # through the whole run, from 0 to 1, at the middle of this step
    rows: float  # divide the summed loss by this: the batch's rows for each process
    counts: bool  # multiply the loss by this. It is false for a stand-in, where a batch has fewer rows than processes


class Validation(NamedTuple):
    metric: str
    score: float  # the best epoch has the best
    loss: float  # ... and, among equals, the lowest of this
    by_loss: bool = False  # the loss alone decides. On a few dozen rows, the score is mostly luck


def merit(metric: str, score: float) -> float:
    """The score, turned so that higher is better."""
    return -score if metric in ERRORS else score


def shown(metric: str, score: float | None) -> str:
    return "undefined" if score is None else format(score, ".6g" if metric in ERRORS else "z.4f")


def warm_up_and_decay(progress: float) -> float:
    """The share of the peak learning rate: up in a line for a tenth of the run, then down in a line to zero."""
    return min(progress / 0.1, (1 - progress) / 0.9)


def _rounded(model: dict[str, Any]) -> Any:
    """Another NumPy or processor may give a mean that differs in its last digits."""
    return json.loads(as_json(model), parse_float=lambda number: format(float(number), ".9g"))


@dataclass
class Run:
    """One training run. It has no folder until `begin`, so bad data leaves none behind."""

    recipe: str
    config: Any
    data: Path
    test_data: Path | None = None
    out: Path | None = None
    is_sample: bool = False
    resumed: RunFolder | None = None
    team: Team = Team()
    cleanup: ExitStack = field(default_factory=ExitStack)
    checkpoint: Checkpoint = field(default_factory=Checkpoint)
    stage: str = ""  # names a second fit in the same folder
    is_refitted: bool = False  # the saved model is not the one that was scored

    def require_same_data(self, fingerprint: str) -> None:
        paths = " or ".join(str(path) for path in (self.data, self.test_data) if path)
        require(
            not self.resumed or self.resumed.info["fingerprint"] == fingerprint,
            f"The data has changed since this run began ({paths}), "
            "so it cannot be resumed. Put the same files back, or start a new run.",
        )

    def begin(self, fingerprint: str, model: dict[str, Any]) -> None:
        """Make the folder, or reopen it. `model` is all that prediction needs beside the weights."""
        require(
            self.team.agrees((fingerprint, as_json(model), to_yaml(self.config))),
            "The processes differ in their data or settings. Give every node the same files and the same command.",
        )
        if self.resumed:
            self.require_same_data(fingerprint)
            self.folder = self.resumed.path
            require(
                _rounded(self.resumed.read("model.json")) == _rounded(model),
                f"The recipe now builds another model than {self.folder / 'model.json'} describes, so this run cannot "
                "be resumed. Use the code that it began with, or start a new run.",
            )
        elif not self.team.leads:
            return
        else:
            files = {"config.yaml": to_yaml(self.config), "model.json": as_json(model)}
            self.folder = create_folder(self.recipe, self.out, files | {"run.json": as_json(self._info(fingerprint))})
        try:
            if self.team.leads:
                self.cleanup.enter_context(FileLock(self.folder / ".lock", timeout=0))
        except Timeout:
            raise UserError(f"{self.folder} is still being trained by another process.") from None
        self._load_checkpoint()
        done = len(self.checkpoint.history)
        say(f"Resuming {self.folder} after epoch {done}." if done else f"Training into {self.folder}")

    def another_fit(self, stage: str) -> "Run":
        """A second fit in this run's folder, with a checkpoint and a history of its own."""
        self.is_refitted = True
        other = copy(self)
        other.stage = stage
        other._load_checkpoint()
        return other

    def epochs(self, state: State) -> Iterator[int]:
        """The epochs still to do, counted from 0. Each is seeded anew, so no random state needs saving."""
        require(
            self.team.agrees(len(self.checkpoint.history)),
            "The processes see different checkpoints. Put the run folder on a disk that all nodes share.",
        )
        if self.checkpoint.history:
            state.restore(self.checkpoint.weights, self.checkpoint.optimizer)
        for epoch in range(len(self.checkpoint.history), self.config.train.epochs):
            state.seed(int(np.random.default_rng([self.config.seed, epoch, self.team.rank]).integers(2**31)))
            self._epoch, self._started, self._waited = epoch, time.perf_counter(), 0.0
            yield epoch

    def batches(self, rows: np.ndarray, epoch: int, lengths: np.ndarray | None = None) -> list[list[int]]:
        """This process's batches for the epoch, to give a loader as its batch sampler."""
        whole = batches(rows, self.config.train.batch_size, self.config.seed, epoch, lengths)
        self._sizes = [len(batch) for batch in whole]
        # Every process must take every step, so one that gets no row takes a stand-in, which does not count.
        return [shard(batch, self.team.rank, self.team.size).tolist() or batch[:1].tolist() for batch in whole]

    def steps(self, loader: Iterable[Batch]) -> Iterator[tuple[Step, Batch]]:
        """The batches of a loader that was made from `batches`, with progress shown."""
        total, asked = len(self._sizes), self._started
        for index, batch in enumerate(with_progress(loader, total, self._title())):
            self._waited += time.perf_counter() - asked
            progress, rows = (self._epoch + (index + 0.5) / total) / self.config.train.epochs, self._sizes[index]
            yield Step(progress, rows / self.team.size, self.team.rank < rows), batch
            asked = time.perf_counter()

    def validation_rows(self, split: Split) -> np.ndarray:
        """All of them for the process whose weights are saved, and none for the others."""
        return split.validation if self.team.leads else split.validation[:0]

    def rate_by_step(self, rows: int) -> Callable[[int], float]:
        """The learning rate for each step of the run, counted from 1, for a loop that Module.fit hides."""
        train = self.config.train
        steps = train.epochs * math.ceil(rows / train.batch_size)
        return lambda step: train.lr * warm_up_and_decay((step - 0.5) / steps)

    def end_epoch(self, state: State, loss_sum: float, validation: Validation | None) -> None:
        """Log the epoch, keep its weights if they are the best so far, and save a checkpoint."""
        loss_sum = sum(self.team.gather(loss_sum))
        if not self.team.leads:
            return
        weights, history = state.weights(), self.checkpoint.history
        # A NaN can reach the weights and leave the loss finite.
        losses = [loss_sum, validation.loss if validation else 0]
        if not (all(map(math.isfinite, losses)) and all(np.isfinite(array).all() for array in weights.values())):
            raise Diverged(
                f"Training diverged in epoch {self._epoch + 1}. Try a train.lr below {self.config.train.lr:g}."
            )
        rows, seconds = sum(self._sizes), time.perf_counter() - self._started
        entry: dict[str, Any] = {"epoch": self._epoch + 1, "loss": loss_sum / rows, "seconds": seconds}
        entry["data_wait_seconds"] = self._waited
        line = f"{self._title()}  loss {entry['loss']:.4f}"
        entry["best"] = True
        if validation:
            entry |= {"validation_loss": validation.loss, f"validation_{validation.metric}": validation.score}
            metric = validation.metric
            earlier = [(merit(metric, past[f"validation_{metric}"]), -past["validation_loss"]) for past in history]
            own = merit(metric, validation.score), -validation.loss
            entry["best"] = all(own[validation.by_loss :] > past[validation.by_loss :] for past in earlier)
            line += f"  validation loss {validation.loss:.4f}, {metric} {shown(metric, validation.score)}"
        best = weights if entry["best"] else self.checkpoint.best
        self.checkpoint = Checkpoint(weights, state.optimizer_arrays(), best, [*history, entry])
        self.checkpoint.save(self._checkpoint_path())
        say(f"{line}  {seconds:.1f} s")

    def _title(self) -> str:
        return f"{self.stage} epoch {self._epoch + 1}/{self.config.train.epochs}".lstrip()

    def _checkpoint_path(self) -> Path:
        return self.folder / f"{self.stage}.{CHECKPOINT}".lstrip(".")

    def _load_checkpoint(self) -> None:
        path = self._checkpoint_path()
        self.checkpoint = Checkpoint.load(path) if path.exists() else Checkpoint()

    def _info(self, fingerprint: str) -> dict[str, Any]:
        versions = {name: str(sys.modules[name].__version__) for name in LIBRARIES if name in sys.modules}
        return {
            "format": FORMAT,
            "recipe": self.recipe,
            "data": None if self.is_sample else str(self.data.absolute()),
            "test_data": self.test_data and str(self.test_data.absolute()),
            "fingerprint": fingerprint,
            "processes": self.team.size,
            "threads": os.environ.get("OMP_NUM_THREADS"),
            "versions": {"python": platform.python_version(), **versions},
        }
