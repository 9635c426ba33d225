"""What a training loop calls, in either framework: epochs that resume, and checkpoints that keep the best weights."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np

from ..config.settings import Device, Settings
from ..console import counted, say, warn
from ..data.dataset import Data
from ..errors import Diverged, Failed, require
from ..progress import SECONDS_TO_FIRST_LINE, duration, with_progress
from ..tasks import FittedTask
from ..tasks.scores import Validation, format_score
from .checkpoint import Checkpoint, CheckpointWriter, Weights
from .processes import Processes

Batch = TypeVar("Batch")
LONG_SECONDS = 20  # less time than this is not worth announcing


class TrainingState(Protocol):
    """A network with its optimiser, as a checkpoint holds them."""

    def weights(self) -> Weights: ...
    def set_weights(self, weights: Weights) -> None: ...
    def checkpoint(self) -> Checkpoint: ...
    def restore(self, checkpoint: Checkpoint) -> None: ...


class Run:
    """One fit of a network. A loop gets a TorchRun or an MxnetRun, which add `prepare` and `epochs`."""

    def __init__(self, data: Data, checkpoint_path: Path | None, processes: Processes, stage: str = "") -> None:
        self.data = data
        self.config = data.config
        self.processes = processes
        self.stage = stage
        self.writer = CheckpointWriter(checkpoint_path, data.config.device != Device.cpu)
        is_resumed = checkpoint_path and checkpoint_path.exists()
        self.checkpoint = Checkpoint.load(checkpoint_path) if checkpoint_path and is_resumed else Checkpoint()
        self.has_given_class_weights = False
        self.seconds_waiting = 0.0  # for batches
        self.batch_weight = 1.0  # of this process's part of the current batch. It differs from 1 only under torchrun
        self.final_validation: Validation | None = None  # a loop sets it if it changes the model after the epochs
        self.calibrated_task: FittedTask | None = None  # and this, if it calibrates on rows that it then learns
        self.first_weights: Weights = {}  # with --init
        self.shared_features: dict[Any, np.ndarray] | None = None  # the folds of a run have the same dict
        self.on_epoch: Callable[[dict[str, Any]], None] = lambda entry: None  # gets each new entry of the history
        self.after_epochs: Callable[[], object] | None = None  # starts work that would have slowed the epochs
        self.time_share = 0.0  # of train.max_minutes that is used; the same in every process
        self.has_given_schedule = False
        self.has_said_duration = False
        self.advice = ""  # for an error in the loop
        self.epoch_to_time: Epoch | None = None  # the current epoch, until its loop asks for batches

    @staticmethod
    def seed(value: int) -> None:
        raise NotImplementedError

    @staticmethod
    def repeatable(config: Settings) -> AbstractContextManager[None]:
        """The framework's settings under which a seed always gives the same weights."""
        return nullcontext()

    def frozen_features(self, compute: Callable[[np.ndarray], np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """The features of the training rows and of the validation rows, from a network that has not been tuned yet.

        `compute` gives those of any rows, in order.
        """
        split = self.data.split
        features = self.shared_between_folds(compute, np.append(split.train, split.validation))
        return features[: len(split.train)], features[len(split.train) :]

    def shared_between_folds(self, compute: Callable[[np.ndarray], np.ndarray], rows: np.ndarray) -> np.ndarray:
        """The frozen features of these rows. Folds with the same rows and the same spec call `compute` only once."""
        shared = self.shared_features
        if shared is None:
            return compute(rows)
        everything = self.data.split.used
        key = everything.tobytes(), repr(self.data.spec)
        if key not in shared:
            shared.clear()
            shared[key] = compute(everything)
        return shared[key][np.searchsorted(everything, rows)]

    def validation_outputs(self, model: Any, /) -> np.ndarray:
        raise NotImplementedError

    @property
    def best_weights(self) -> Weights:
        """Those of the epoch with the best validation score or, without validation rows, of the last."""
        return self.checkpoint.best

    def weights_of_classes(self) -> np.ndarray:
        """For a classifier's loss. They are all 1, unless train.balance is set."""
        self.has_given_class_weights = True
        return self.data.task.class_weights.astype(np.float32)

    def warm_up_and_decay(self, steps_per_epoch: float) -> Callable[[int], float]:
        """A learning-rate schedule: from a step, counted from 0, to the share of the peak rate.

        It rises in a line for a tenth of the run, and then falls in a line to zero. Under train.max_minutes, it
        follows the clock wherever that is ahead of the steps.
        """
        steps = self.config.train.epochs * steps_per_epoch
        self.has_given_schedule = True

        def share(step: int) -> float:
            progress = max((step + 0.5) / steps, self.time_share)
            return max(min(progress / 0.1, (1 - progress) / 0.9), 0)

        return share

    def validate(self, model: Any) -> Validation | None:
        """The task's score on the validation rows. It is None without any, and in all processes but the main one."""
        rows = self.data.split.validation
        if not len(rows) or not self.processes.is_main:
            return None
        return self.data.task.validate(self.validation_outputs(model), self.data.truth[rows])

    def best_validation_outputs(self, model: Any) -> np.ndarray:
        """After the epochs: put the best weights back in the network, and give its outputs for the validation rows."""
        self.state.set_weights(self.best_weights)
        return self.validation_outputs(model)

    def track(self, batches: Iterable[Batch], total: int | None, may_stop: bool = False) -> Iterator[Batch]:
        """The batches, with progress shown and the wait for each one timed.

        With `may_stop`, an epoch's first loader, which is the one that trains, ends early when the time is up.
        """
        epoch = None
        if may_stop:
            epoch = self.epoch_to_time
            self.epoch_to_time = None
        asked = time.perf_counter()
        for done, batch in enumerate(with_progress(batches, total, self.title()), 1):
            self.seconds_waiting += time.perf_counter() - asked
            yield batch
            if done == 1:  # the wait for it, in which a loader may encode every row, says nothing of the pace
                first_done = time.perf_counter()
            elif epoch and total and not self.has_said_duration:
                self._say_duration(time.perf_counter() - first_done, (done - 1) / total)
            if epoch and self._is_out_of_time(time.perf_counter() - epoch.started):
                epoch.share = done / total if total else 1.0
                return
            asked = time.perf_counter()

    def _say_duration(self, seconds: float, share_of_epoch: float) -> None:
        """Say how long a long run will take, once its first steps, which are slow, no longer count for much."""
        if seconds > SECONDS_TO_FIRST_LINE:
            self.has_said_duration = True
            left = self.time_left(seconds / share_of_epoch, seconds)
            if left and self.processes.is_main:
                say(f"At this pace, {self.stage or 'training'} has {left} left.")

    def time_left(self, epoch_seconds: float, seconds_in_epoch: float = 0) -> str:
        """What the unfinished epochs will take if none is skipped, in words. It is empty if that is not long."""
        train = self.config.train
        history = self.checkpoint.history
        seconds = epoch_seconds * (train.epochs - len(history))
        if train.max_minutes:
            seconds = min(seconds, 60 * train.max_minutes - sum(entry["seconds"] for entry in history))
        seconds -= seconds_in_epoch
        return duration(seconds) if seconds > LONG_SECONDS else ""

    def _is_out_of_time(self, seconds_in_epoch: float = 0) -> bool:
        """By the main process's clock, so that all take the same steps. All of them must call this."""
        if minutes := self.config.train.max_minutes:
            seconds = sum(entry["seconds"] for entry in self.checkpoint.history) + seconds_in_epoch
            self.time_share = self.processes.gather(seconds)[0] / (60 * minutes)
        return self.time_share >= 1

    def _should_stop(self) -> bool:
        """It goes by the history alone, so a resumed run stops where an unbroken one would."""
        train = self.config.train
        history = self.checkpoint.history
        if self._is_out_of_time():
            say(f"Stopping, since train.max_minutes={train.max_minutes:g} is used up.")
            if not self.has_given_schedule:
                warn("This loop has a schedule of its own, which was cut short, so the fit may not have settled.")
            return True
        is_stale = train.patience and len(history) > train.patience
        is_stale = is_stale and not any(entry["best"] for entry in history[-train.patience :])
        if train.patience and self.processes.gather(is_stale)[0]:  # only the main process keeps the history
            say(f"Stopping, after {counted(train.patience, 'epoch')} without a better validation score.")
            return True
        return False

    def title(self) -> str:
        return f"{self.stage} epoch {len(self.checkpoint.history) + 1}/{self.config.train.epochs}".lstrip()

    def remaining_epochs(self, state: TrainingState) -> Iterator["Epoch"]:
        """Each epoch is seeded anew, so a checkpoint needs no random state."""
        self.state = state
        done = len(self.checkpoint.history)
        require(
            self.processes.all_equal(done),
            "The processes see different checkpoints. Put the run folder on a disk that all nodes share.",
        )
        if done:
            state.restore(self.checkpoint)
        elif self.first_weights and self.first_weights.keys() == state.weights().keys():
            state.set_weights(self.first_weights)  # again, since the loop may have loaded pretrained ones meanwhile
        for index in range(done, self.config.train.epochs):
            if self._should_stop():
                break
            seed = int(np.random.default_rng([self.config.seed, index]).integers(2**31))
            self.seed(seed)
            np.random.seed([seed, 1])  # with equal seeds, NumPy and MXNet would draw the same numbers
            epoch = self.epoch_to_time = Epoch(self, state, index)
            yield epoch
            if not epoch.is_finished:
                raise Failed("The training loop must end each epoch with epoch.finish(...), which saves it.")
        if self.after_epochs and self.processes.is_main:
            self.after_epochs()


class Epoch:
    """One pass over the training rows."""

    def __init__(self, run: Run, state: TrainingState, index: int) -> None:
        self.run = run
        self.state = state
        self.index = index  # from 0
        self.started = time.perf_counter()
        self.waited_before = run.seconds_waiting
        self.loss_sum: Any = 0.0
        self.rows = 0
        self.is_finished = False
        self.share = 1.0  # of its batches that it got to, before train.max_minutes ran out

    def log(self, loss: Any, rows: int) -> None:
        """Record the mean loss of a batch of this many rows. A torch tensor stays on its device, so nothing waits."""
        if self.run.batch_weight:
            self.loss_sum = self.loss_sum + (loss.detach() if hasattr(loss, "detach") else loss) * rows
            self.rows += rows

    def finish(self, validation: Validation | None = None, by_loss: bool = False, since: int = 0) -> None:
        """Report the epoch, keep its weights if their validation score is the best so far, and save a checkpoint.

        With `by_loss`, the validation loss decides instead. On a few dozen rows, the score is mostly luck.
        An epoch whose index is below `since` is kept only until the next one ends.
        """
        run = self.run
        self.is_finished = True
        loss_sum, rows = map(sum, zip(*run.processes.gather((float(self.loss_sum), self.rows)), strict=True))
        if not run.processes.is_main:
            return
        if not rows:
            raise Failed("The training loop logged no loss in a whole epoch. Call epoch.log(loss, rows) in each step.")
        checkpoint = self.state.checkpoint()
        history = run.checkpoint.history
        title = run.title()
        self._require_sound(loss_sum, validation, checkpoint.weights)
        entry: dict[str, Any] = {
            "epoch": self.index + 1,
            "loss": loss_sum / rows,
            "seconds": time.perf_counter() - self.started,
            "data_wait_seconds": run.seconds_waiting - self.waited_before,
            "best": validation is None or validation.beats(history[since:], by_loss),
        }
        if run.config.train.max_minutes:
            entry["epoch_share"] = self.share
        line = f"{title}  loss {entry['loss']:.4f}"
        if validation:
            metric = validation.metric
            score = validation.score
            entry |= {"validation_loss": validation.loss, f"validation_{metric}": score}
            line += f"  validation loss {validation.loss:.4f}, {metric} {format_score(metric, score)}"
        checkpoint.best = checkpoint.weights if entry["best"] else run.checkpoint.best
        checkpoint.history = [*history, entry]
        run.writer.save(checkpoint)
        run.checkpoint = checkpoint
        left = run.time_left(entry["seconds"])
        say(f"{line}  {entry['seconds']:.1f} s" + (f", {left} left" if left else ""))
        run.on_epoch(entry)

    def _require_sound(self, loss_sum: float, validation: Validation | None, weights: Weights) -> None:
        # A NaN can reach the weights and leave the loss finite.
        losses = [loss_sum, validation.loss if validation else 0]
        if not (all(map(math.isfinite, losses)) and all(np.isfinite(array).all() for array in weights.values())):
            rate = self.run.config.train.lr
            raise Diverged(f"Training diverged in epoch {self.index + 1}. Try a train.lr below {rate:g}.")
        require(
            self.run.has_given_class_weights or not self.run.config.train.balance,
            "train.balance needs a loss that uses run.criterion() or run.class_weights(). Set train.balance=false.",
        )
        if self.index == 0 and loss_sum == 0:
            raise Failed(
                "The loss was exactly 0 from the first step, so nothing was learnt. Does it suit the recipe's task? "
                "Cross-entropy is 0 on a regression's one output."
            )
