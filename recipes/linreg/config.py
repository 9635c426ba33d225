"""Every setting and its default. Those that all recipes share are explained in common/config/settings.py."""

from dataclasses import dataclass, field
from enum import StrEnum, auto

from trainbook.common.config.group import SettingsGroup
from trainbook.common.config.settings import BaselineSettings, Precision, Settings, TrainSettings
from trainbook.common.data.settings import FeatureSettings
from trainbook.common.errors import require

MAX_DEGREE = 15


class Network(StrEnum):
    linear = auto()


class Errors(StrEnum):
    """The kind of standard errors. Those with a name match statsmodels' with use_t=True. For classes, hc3 is HC0."""

    auto = "auto"  # clustered with data.group, and otherwise HC3; both allow for autocorrelation in a series
    ordinary = "ordinary"
    hc3 = "hc3"
    clustered = "clustered"


@dataclass
class Data(FeatureSettings):
    validation_fraction: float = 0.0  # there is one best fit, and so no epoch to choose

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
        require(not self.train.balance, "train.balance would distort the fitted odds. To weigh rows, see data.weights.")
        self.precision = Precision.fp32  # no autocast
        require(self.interval is None or 0 < self.interval < 1, "interval must be between 0 and 1, as in 0.95.")
        require(self.data.group or self.model.errors != Errors.clustered, "model.errors=clustered needs data.group.")

    def kind_of_errors(self, is_series: bool) -> Errors:
        if self.model.errors != Errors.auto:
            return self.model.errors
        if self.data.group:
            return Errors.clustered
        # A class's variance follows from its probability, so independent rows of equal weight need nothing robust.
        return Errors.ordinary if self.data.label and not (is_series or self.data.weights) else Errors.hc3
