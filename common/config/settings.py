"""The settings that every recipe shares. A recipe's config.py extends them and gives the defaults."""

from dataclasses import dataclass, field
from enum import StrEnum
from math import inf

from ..data.settings import TableSettings
from ..errors import require
from .group import SettingsGroup


class Backend(StrEnum):
    auto = "auto"
    mxnet = "mxnet"
    torch = "torch"


class Device(StrEnum):
    auto = "auto"
    cpu = "cpu"
    cuda = "cuda"
    mps = "mps"  # Apple's GPU, which `auto` never takes, since it is untried


class Precision(StrEnum):
    auto = "auto"
    fp32 = "fp32"
    bf16 = "bf16"


class TrackerName(StrEnum):
    none = "none"
    tensorboard = "tensorboard"
    mlflow = "mlflow"


@dataclass
class TrainSettings(SettingsGroup):
    """The recipe chooses each None from its data, and config.yaml records the choice."""

    epochs: int | None = None
    batch_size: int = 64  # the most rows in a step; the rows are spread evenly, so no batch is tiny
    lr: float | None = None  # the peak learning rate
    workers: int = 0  # loader processes, for rows that are too many to keep on the device; 0: none
    balance: bool = False  # every class counts the same in the loss. Probabilities still follow the classes' shares
    patience: int | None = None  # stop after this many epochs without a better validation score; None: never
    max_minutes: float | None = None  # the schedule shrinks to fit this much training time; None: no limit
    deterministic: bool = True  # torch takes kernels that give the same weights each time, though some are slower
    replay: bool | None = None  # on one NVIDIA GPU, torch replays the steps as CUDA graphs; None: in a long run

    def check(self) -> None:
        require(self.epochs is None or self.epochs > 0, "train.epochs must be at least 1.")
        require(self.batch_size > 0, "train.batch_size must be at least 1.")
        require(self.lr is None or 0 < self.lr < inf, "train.lr must be a positive number.")
        require(self.workers >= 0, "train.workers cannot be negative.")
        require(self.patience is None or self.patience > 0, "train.patience must be at least 1.")
        require(self.max_minutes is None or 0 < self.max_minutes < inf, "train.max_minutes must be a positive number.")


@dataclass
class BaselineSettings(SettingsGroup):
    classical: bool = True  # also fit a scikit-learn model on the same split
    max_rows: int = 50_000  # ... on at most about this many training rows

    def check(self) -> None:
        require(self.max_rows > 0, "baseline.max_rows must be at least 1.")


@dataclass
class Settings(SettingsGroup):
    backend: Backend = Backend.auto  # auto: PyTorch wherever a recipe has both, and MXNet if PyTorch cannot run
    device: Device = Device.auto  # auto: a GPU if a backend can drive one
    precision: Precision = Precision.auto  # of torch's training and validation; auto: bf16 where the device has it
    seed: int = 0  # for the first weights, the batches, dropout and, without data.split_seed, the split
    tracker: TrackerName = TrackerName.none  # also log the run to TensorBoard or MLflow
    min_confidence: float | None = None  # for `predict` and `evaluate`: answer only if a class is this probable
    top: int | None = None  # for the same: give this many likeliest classes
    data: TableSettings = field(default_factory=TableSettings)
    train: TrainSettings = field(default_factory=TrainSettings)
    baseline: BaselineSettings = field(default_factory=BaselineSettings)

    def check(self) -> None:
        require(0 <= self.seed < 2**31, f"seed must be from 0 to {2**31 - 1}.")
        require(self.min_confidence is None or 0 <= self.min_confidence <= 1, "min_confidence must be from 0 to 1.")
        require(self.top is None or self.top > 0, "top must be at least 1.")
        for group in self.groups():
            group.check()

    def asks_for_confidence(self) -> bool:
        return self.min_confidence is not None or self.top is not None

    def split_seed(self) -> int:
        return self.seed if self.data.split_seed is None else self.data.split_seed
