"""What a sweep will try, checked before any job starts."""

import hashlib
import math
from itertools import islice, product
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import IntervalSweep, Override
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from .common.config.compose import to_yaml
from .common.errors import UserError, require
from .request import Request

MAX_JOBS = 1000
MAX_CHECKED = 20  # of one setting's values, when the sweeper chooses among them
JOB_LIMIT = f"A sweep has from 1 to {MAX_JOBS:,} jobs."


class Plan:
    """A checked sweep.

    Attributes:
        overrides: the sweep's, in Hydra's grammar, with those of hydra.sweeper.params first.
        configs: every job's settings or, if the sweeper chooses its own jobs, examples of them.
    """

    def __init__(self, request: Request) -> None:
        self.composer = composer = request.composer
        without_params = composer.compose(composer.rewrite(request.overrides, is_sweep=True), RunMode.MULTIRUN)
        sweeper: Any = OmegaConf.to_container(without_params.hydra.sweeper)
        params = [f"{name}={value}" for name, value in (sweeper.get("params") or {}).items()]
        self.overrides = composer.rewrite([*params, *request.overrides], is_sweep=True)
        self.composed = self.compose()
        self.is_grid = sweeper["_target_"].endswith(".BasicSweeper")
        direction = sweeper.get("direction", "minimize")
        direction = getattr(direction, "name", direction)  # Optuna's default is an enum
        require(direction in ("minimize", "maximize"), "hydra.sweeper.direction must be minimize or maximize.")
        self.maximize = direction == "maximize"
        require(0 < sweeper.get("n_trials", 1) <= MAX_JOBS, JOB_LIMIT)
        with composer.short_errors():
            parsed = OverridesParser.create(composer).parse_overrides(self.overrides)
            jobs = self._jobs([self._choices(override) for override in parsed])
        self.swept = [override.key_or_group for override in parsed if override.is_sweep_override()]
        self.configs = [composer.settings(composer.compose(job)) for job in jobs]

    def compose(self, *more: str) -> DictConfig:
        """The config that Hydra's sweeper starts from."""
        composed = self.composer.compose([*self.overrides, *more], RunMode.MULTIRUN)
        if "params" in composed.hydra.sweeper:  # they are among the overrides, with their text quoted
            composed.hydra.sweeper.params = None
        return composed

    def checksum(self) -> str:
        return hashlib.sha256(ascii([to_yaml(config) for config in self.configs]).encode()).hexdigest()

    def _jobs(self, choices: list[list[str]]) -> list[list[str]]:
        require(all(choices), JOB_LIMIT)
        if self.is_grid:
            require(math.prod(map(len, choices)) <= MAX_JOBS, JOB_LIMIT)
            return [list(job) for job in product(*choices)]
        first = [values[0] for values in choices]
        others = ((place, value) for place, values in enumerate(choices) for value in values[1:MAX_CHECKED])
        return [first, *([*first[:place], value, *first[place + 1 :]] for place, value in others)]

    def _choices(self, override: Override) -> list[str]:
        name = override.get_key_element()
        sweep = override.value()
        if not override.is_sweep_override():
            return [str(override.input_line)]
        if not isinstance(sweep, IntervalSweep):
            return [f"{name}={value}" for value in islice(override.sweep_string_iterator(), MAX_JOBS + 1)]
        if self.is_grid:
            raise UserError(f"{override.input_line} needs a list or a range, or hydra/sweeper=optuna.")
        # The middle, since an end may be out of bounds, as in train.lr=interval(0,1).
        middle = ((sweep.start or 0) + (sweep.end or 0)) / 2
        return [f"{name}={int(middle) if isinstance(sweep.start, int) else middle}"]
