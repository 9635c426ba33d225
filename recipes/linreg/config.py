"""Every setting and its default. Those that all recipes share are explained in common/config/settings.py."""

from dataclasses import dataclass, field
from enum import StrEnum, auto

from trainbook.common.config.group import SettingsGroup
from trainbook.common.config.settings import BaselineSettings, Precision, Settings, TrainSettings
from trainbook.common.data.settings import TABLE_READING, TargetSettings
from trainbook.common.errors import require

MAX_DEGREE = 15
MAX_TERMS = 2000
MAX_CELLS = 200_000_000  # rows x terms; training holds about six float64 copies
ROWS_AT_ONCE = 10_000  # in work that would otherwise copy the whole table

PREDICT_SETTINGS = [*TABLE_READING, "data.decimal", "data.missing", "interval"]  # what `predict` accepts


class Network(StrEnum):
    linear = auto()


class Incomplete(StrEnum):
    fill = auto()  # a missing number is estimated from the rest of its row, and a missing category is one more level
    drop = auto()  # the row is left out, as in R


class Errors(StrEnum):
    """The kind of standard errors."""

    auto = "auto"  # clustered with data.group, and otherwise HC3; both allow for autocorrelation in a series
    ordinary = "ordinary"
    hc3 = "hc3"
    clustered = "clustered"


@dataclass
class Data(TargetSettings):
    """Columns go by name or 1-based position, and several are separated by commas."""

    validation_fraction: float = 0.0  # there is one best fit, and so no epoch to choose
    features: str | None = None  # use only these; None: all that are of use
    drop: str | None = None  # leave these out
    categorical: str | None = None  # take these as categories, whatever they hold
    numeric: str | None = None  # take these as numbers, though they look like codes or lists
    exact_categories: bool = False  # true: `Aa` and `AA`, or `5` and `5.0`, are different categories
    literal: str | None = None  # categories in which `NA` and `None` are real values, and not missing ones
    weights: str | None = None  # a column of weights: a row of weight 2 has half the error variance
    incomplete: Incomplete = Incomplete.fill  # what becomes of a row with a missing feature

    def check(self) -> None:
        super().check()
        require(
            not self.validation_fraction, "This recipe has no validation split: data.validation_fraction must be 0."
        )


@dataclass
class Model(SettingsGroup):
    name: Network = Network.linear
    degree: int = 1  # each numeric feature enters with its powers up to this one
    intercept: bool = True
    log: str | None = None  # columns that enter as their natural logarithm. The target may be one
    products: str | None = None  # pairs of features whose product is a term too, as in area:age,area:town
    errors: Errors = Errors.auto

    def check(self) -> None:
        require(1 <= self.degree <= MAX_DEGREE, f"model.degree must be from 1 to {MAX_DEGREE}.")


@dataclass
class Train(TrainSettings):
    batch_size: int = 1_000_000_000  # more than any table has, so that a step sees every row
    lr: float = 1.0  # on whitened terms, a step of this size over all rows lands on the minimum
    replay: bool = False  # a few steps do not repay the recording


@dataclass
class Baseline(BaselineSettings):
    max_rows: int = 1_000_000  # least squares is cheap, and on all rows it is a check of the loop


@dataclass
class Config(Settings):
    data: Data = field(default_factory=Data)
    model: Model = field(default_factory=Model)
    train: Train = field(default_factory=Train)
    baseline: Baseline = field(default_factory=Baseline)
    interval: float | None = None  # for `predict`: 0.95 adds the ends of a 95% prediction interval

    def check(self) -> None:
        super().check()
        require(self.precision != Precision.bf16, "This recipe is float64 throughout, so precision=bf16 cannot apply.")
        self.precision = Precision.fp32  # no autocast
        require(self.interval is None or 0 < self.interval < 1, "interval must be between 0 and 1, as in 0.95.")
        require(self.data.group or self.model.errors != Errors.clustered, "model.errors=clustered needs data.group.")

    def resolve(self, train_rows: int) -> None:
        """Over all rows, the first step arrives and the rest remove its rounding. Minibatches need many passes."""
        self.train.epochs = self.train.epochs or (4 if self.train.batch_size >= train_rows else 40)
