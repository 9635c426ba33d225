"""Overrides and config files to a recipe's checked dataclass, through Hydra; and that dataclass to YAML and back."""

import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from functools import reduce
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple, get_args

import yaml
from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import setup_globals
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import ConfigAttributeError, ConfigKeyError, OmegaConfBaseException

from ..console import listing
from ..data.settings import height_and_width
from ..errors import UserError, require, suggestion
from ..recipe import Recipe, Task
from .files import PRIMARY, ConfigFiles, RecipeRepository
from .overrides import Schema, as_typed, exact_override, for_hydra, name_of
from .settings import Settings

PLUG_INS = {
    "hydra/launcher": "hydra-joblib-launcher and hydra-submitit-launcher",
    "hydra/sweeper": "hydra-optuna-sweeper",
}


class Inherited(NamedTuple):
    """Settings of the run that --init names. They replace the recipe's defaults."""

    fixed: dict[str, Any]  # its weights depend on these
    defaults: dict[str, Any]


NO_FILES = ConfigFiles()
NO_INIT = Inherited({}, {})


class Composer(ConfigLoaderImpl):
    """Hydra's config loader, for one recipe. It leaves GlobalHydra alone, so it works inside another Hydra app."""

    repository: RecipeRepository

    def __init__(
        self, recipe: Recipe, is_sample: bool = False, files: ConfigFiles = NO_FILES, inherited: Inherited = NO_INIT
    ) -> None:
        if not OmegaConf.has_resolver("hydra"):
            setup_globals()
        self.schema = Schema(recipe.config)
        self.repository = RecipeRepository(
            recipe.name, self.schema, files, is_sample, inherited.defaults | inherited.fixed
        )
        self.task_for = recipe.task_for
        self.fixed = inherited.fixed
        self.config_search_path = self.repository.search_path

    def rewrite(self, typed: Sequence[str], is_sweep: bool = False) -> list[str]:
        """The user's overrides in Hydra's grammar, which is what the other methods take."""
        return for_hydra(self.schema, typed, self.repository.group_exists, is_sweep)

    def compose(self, overrides: Sequence[str], mode: RunMode = RunMode.RUN) -> DictConfig:
        with self.short_errors():
            return self.load_configuration(PRIMARY, list(overrides), mode)

    def settings(self, composed: DictConfig) -> Any:
        """The recipe's dataclass, resolved and checked."""
        config = self.schema.config()
        with self._resolving(composed):
            for name in self.schema.types:
                *groups, last = name.split(".")
                value = attrgetter(name)(composed)
                setattr(reduce(getattr, groups, config), last, self.fixed.get(name) if value is None else value)
        try:
            config.check()
        finally:  # a contradiction may be why the check failed, and is then the clearer message
            self._require_inherited(config)
        require(
            self.task_for(config) == Task.classification or not config.train.balance,
            "train.balance needs a classifier with one class for each row. Set train.balance=false.",
        )
        return config

    def _require_inherited(self, config: Settings) -> None:
        for name, then in self.fixed.items():
            now = attrgetter(name)(config)
            is_size = name == "data.size" and isinstance(now, str) and isinstance(then, str)  # 64 is 64x64
            require(
                now == then or (is_size and height_and_width(now, 1, 10**9) == height_and_width(then, 1, 10**9)),
                f"{name}={as_typed(self.schema, now)} contradicts the run that --init names, whose weights are for "
                f"{name}={as_typed(self.schema, then)}. Leave the setting out, or train without --init.",
            )

    def folder(self, composed: DictConfig, name: str) -> Path | None:
        """hydra.run.dir or hydra.sweep.dir, if it is set."""
        with self._resolving(composed):
            text = attrgetter(name)(composed)
        return Path(text).expanduser() if text else None

    def load_configuration(self, config_name: str | None, overrides: list[str], *args: Any, **kwargs: Any) -> Any:
        """Compose the config as Hydra 1.3 does. Hydra's launchers call this too, for each job."""
        self.repository.overridden = [name_of(override) for override in overrides]
        base = version.VersionBase.instance()
        callers = base.version_base
        version.setbase("1.3")
        try:
            composed = super().load_configuration(config_name, overrides, *args, **kwargs)
        finally:
            base.version_base = callers
        # A run's folder must start empty, and a relative path must mean the same in a job as in a single run.
        composed.hydra.output_subdir = None
        composed.hydra.job.chdir = False
        return composed

    @contextmanager
    def short_errors(self) -> Iterator[None]:
        try:
            yield
        except (HydraException, OmegaConfBaseException) as error:
            raise UserError(self._explain(error)) from None

    @contextmanager
    def _resolving(self, composed: DictConfig) -> Iterator[None]:
        """Lets ${hydra:...} see this config, and then the caller's own again."""
        shared: Any = HydraConfig.instance()
        callers = shared.cfg
        if "hydra" in composed:  # a job's has none, and Hydra has set it already
            shared.cfg = composed
        try:
            with self.short_errors():
                yield
        finally:
            shared.cfg = callers

    def _explain(self, error: Exception) -> str:
        message = str(error).partition("\n")[0].rstrip(".")
        cause = error.__cause__ or error.__context__
        if isinstance(error, MissingConfigException) and error.options is not None:
            group, _, name = str(error.missing_cfg_file).rpartition("/")
            known = listing(error.options) or "none"
            more = f" pip can add others, such as {PLUG_INS[group]}." if group in PLUG_INS else ""
            return f"There is no {group} {name!r}.{suggestion(name, error.options)} The choices are: {known}.{more}"
        for layer, path in self.repository.layers.items():
            message = message.replace(f"'{layer}'", str(path))
        if message.startswith("Ambiguous value") or message.endswith("requires --multirun"):
            return f"{message}. To sweep over several values, add -m."
        if isinstance(error, OmegaConfBaseException):
            return f"{error.full_key}: {message}" if error.full_key else message
        if not isinstance(cause, OmegaConfBaseException):
            override = getattr(error, "override", "")  # a parser's error has it
            return message if override in message else f"{override}: {message}"
        if message.startswith("In "):
            message = f"{message.rpartition(': ')[0]}, {cause.full_key}"
        if isinstance(cause, ConfigKeyError | ConfigAttributeError) and not str(cause.full_key).startswith("hydra."):
            return f"{message}: {self.schema.no_such_setting(str(cause.full_key))}"
        reason = str(cause).partition("\n")[0]
        return f"{message.removeprefix('Error merging override ')}: {reason}".removeprefix(": ")


def compose_settings(
    recipe: Recipe, overrides: Sequence[str], is_sample: bool = False, files: ConfigFiles = NO_FILES
) -> Any:
    composer = Composer(recipe, is_sample, files)
    return composer.settings(composer.compose(composer.rewrite(overrides)))


def require_only(overrides: Sequence[str], allowed: Collection[str], command: str) -> None:
    for name in map(name_of, overrides):
        require(
            name in allowed,
            f"{command} does not take {name}.{suggestion(name, allowed)} It takes: {listing(allowed, 20)}.",
        )


def changed_settings(config: Settings, names: Collection[str]) -> list[str]:
    """Those of the named settings that differ from their defaults, as overrides."""
    schema = Schema(type(config))
    values = ((name, attrgetter(name)(config), attrgetter(name)(schema.config())) for name in names)
    return [f"{name}={as_typed(schema, value)}" for name, value, default in values if value != default]


def to_yaml(config: Settings) -> str:
    return yaml.safe_dump(json.loads(json.dumps(asdict(config))), sort_keys=False, allow_unicode=True)


def from_yaml(recipe: Recipe, text: str, overrides: Sequence[str]) -> Any:
    """The settings that `to_yaml` wrote, with overrides. A setting that the text lacks keeps its default."""
    composer = Composer(recipe)
    saved = yaml.safe_load(text)
    exact = []
    for name, kind in composer.schema.types.items():
        *groups, last = name.split(".")
        group = reduce(lambda node, key: node.get(key, {}), groups, saved)
        if last in group and (group[last] is not None or type(None) in get_args(kind)):
            exact.append(exact_override(name, group[last]))
    return composer.settings(composer.compose([*exact, *composer.rewrite(overrides)]))
