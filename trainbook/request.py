"""What `run`, `check` and `trainbook.train` are asked for: a recipe, its data and its settings."""

import json
import sys
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from hydra.types import RunMode
from omegaconf import DictConfig

from .catalog import find_recipe
from .common.config.compose import NO_INIT, Composer
from .common.config.files import ConfigFiles, is_saved_by_a_run
from .common.console import say
from .common.errors import UserError
from .running import finished_run


def data_to_repeat(recipe: str, files: ConfigFiles) -> tuple[Path | None, Path | None, Path | None]:
    """The data, the test data and the --init of the run whose config.yaml is named, if one is."""
    path = files.find(find_recipe(recipe).name)
    if not (path and is_saved_by_a_run(path)):
        return None, None, None
    try:
        info = json.loads(path.with_name("run.json").read_bytes())
    except ValueError as error:
        raise UserError(f"{path.with_name('run.json')} is damaged ({error}). Name the data with --data.") from None
    data, test_data, init = (Path(info[key]) if info.get(key) else None for key in ("data", "test_data", "init"))
    return data, test_data, init


class Request:
    """Without data, a repeated run takes the earlier run's data and --init, and any other takes the sample."""

    def __init__(
        self,
        recipe: str,
        data: Any,
        test_data: Any,
        overrides: Sequence[str],
        files: ConfigFiles,
        init: Path | None = None,
    ) -> None:
        self.recipe = find_recipe(recipe)
        self.overrides = overrides
        self.files = files
        self.data = data
        self.test_data = test_data
        self.init = init
        if data is None:
            self.data, earlier_test_data, earlier_init = data_to_repeat(recipe, files)
            self.init = init or earlier_init
            self.test_data = earlier_test_data if test_data is None else test_data
            if self.data:
                say(f"No data was given, so this uses the earlier run's: {self.data}", sys.stderr)
        inherited = NO_INIT
        if self.init:
            earlier = finished_run(self.init)
            from .common.runs.earlier import inherited_settings

            inherited = inherited_settings(self.recipe, earlier)
        self.composer = Composer(self.recipe, self.data is None, files, inherited)

    def asks_for_a_sweep(self) -> bool:
        """Whether hydra.mode is MULTIRUN, in a file or an override, which stands for -m."""
        try:
            composed = self._composed
        except UserError:  # perhaps for a list of values, which only a sweep takes
            composed = self.composer.compose(self.composer.rewrite(self.overrides), RunMode.MULTIRUN)
        return composed.hydra.mode == RunMode.MULTIRUN

    def single_run(self) -> tuple[Any, Path | None]:
        """The settings, and hydra.run.dir if it is set."""
        return self.composer.settings(self._composed), self.composer.folder(self._composed, "hydra.run.dir")

    @cached_property
    def _composed(self) -> DictConfig:
        return self.composer.compose(self.composer.rewrite(self.overrides))
