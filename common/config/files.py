"""Where Hydra finds a recipe's config files, and in which order it merges them."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from hydra._internal.config_repository import ConfigRepository
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathElement
from hydra.core.default_element import GroupDefault
from hydra.plugins.config_source import ConfigResult, ConfigSource
from omegaconf import OmegaConf
from omegaconf._utils import get_yaml_loader

from ..console import listing, warn
from ..errors import UserError, require, suggestion
from ..paths import ROOT
from .overrides import GROUPS, Schema, literal

CONF = ROOT / "conf"
# Hydra knows a config by its name alone, and the user's is often `config`, like ours. So the layers have these names.
PRIMARY = "_primary"
SCHEMA = "_schema"
SHARED = "_shared"
SAMPLE = "_sample"
USERS = "_users"


class ConfigFiles(NamedTuple):
    """Hydra's --config-path, --config-name and --config-dir."""

    config_path: Path | None = None
    config_name: str | None = None
    config_dir: Path | None = None

    def folders(self, recipe: str) -> list[Path]:
        """The search path. The first that has a file wins."""
        given = [folder for folder in (self.config_path, self.config_dir) if folder]
        for folder in given:
            require(folder.is_dir(), f"{folder} is not a folder. Give a file as --config-path DIR --config-name NAME.")
        return [*given, CONF / recipe, CONF]

    def find(self, recipe: str) -> Path | None:
        """The user's file of settings, if one is named."""
        if not (self.config_path or self.config_name):
            return None
        folders = self.folders(recipe)
        if self.config_path:  # or a missing config.yaml would silently be conf/config.yaml
            folders = folders[:-2]
        name = (self.config_name or "config").removesuffix(".yaml")
        for folder in folders:
            if (folder / f"{name}.yaml").is_file():
                return folder / f"{name}.yaml"
        hint = suggestion(name, [path.stem for folder in folders for path in folder.glob("*.yaml")])
        raise UserError(f"There is no {name}.yaml in {listing(folders)}.{hint} --config-path names its folder.")


def is_saved_by_a_run(path: Path) -> bool:
    return path.name == "config.yaml" and path.with_name("run.json").is_file()


class RecipeRepository(ConfigRepository):
    """Hydra's store of configs, with the layers of one recipe in it. It adds nothing to the global ConfigStore."""

    def __init__(
        self, recipe: str, schema: Schema, files: ConfigFiles, is_sample: bool, defaults: dict[str, Any]
    ) -> None:
        self.recipe = recipe
        self.schema = schema
        self.defaults = defaults
        self.folders = [folder.absolute() for folder in files.folders(recipe)]
        self.layers = {SHARED: CONF / "config.yaml"}
        if is_sample and (CONF / recipe / "sample.yaml").exists():
            self.layers[SAMPLE] = CONF / recipe / "sample.yaml"
        if users := files.find(recipe):
            self.layers[USERS] = users.absolute()
        self.overridden: Collection[str] = ()  # the names on the command line
        self.dropped: set[str] = set()  # Hydra loads a file several times, and one warning is enough
        self.search_path = create_config_search_path(None)
        for place, folder in enumerate(self.folders, 1):  # after Hydra's own
            self.search_path.get_path().insert(place, SearchPathElement("trainbook", f"file://{folder}"))
        super().__init__(self.search_path)

    def load_config(self, config_path: str) -> ConfigResult | None:
        package: str | None = "_global_"
        if config_path == PRIMARY:
            config = OmegaConf.create({"defaults": self._order(), "hydra": {"job": {"name": self.recipe}}})
        elif config_path == SCHEMA:
            config = OmegaConf.structured(self.schema.config)
            for name, value in self.defaults.items():
                OmegaConf.update(config, name, literal(value) if isinstance(value, str) else value)
        elif _is_no_choice(config_path):
            config = OmegaConf.create()
        elif paths := self._paths(config_path):
            config, package = self._merged(config_path, paths)
        else:
            return super().load_config(config_path)

        defaults = self._create_defaults_list(config_path, self._extract_defaults_list(config_path, config))
        if config_path != PRIMARY:  # it lists these groups already, so another file can only override them
            for each in defaults:
                if isinstance(each, GroupDefault) and str(each.group).lstrip("/") in GROUPS:
                    each.group = "/" + str(each.group).lstrip("/")
                    each.override = True
            defaults.sort(key=lambda each: each.is_override())
        # is_schema_source stops Hydra from merging in a config of the same name from the caller's own ConfigStore.
        return ConfigResult("trainbook", config_path, config, {"package": package}, defaults, is_schema_source=True)

    def config_exists(self, config_path: str) -> bool:
        is_ours = config_path in (PRIMARY, SCHEMA, *self.layers) or _is_no_choice(config_path)
        return is_ours or super().config_exists(config_path)

    def group_exists(self, config_path: str) -> bool:
        """Whether this is a config group. A folder named `seed` must not turn seed=1 into a choice of file."""
        return config_path in GROUPS or (config_path not in self.schema.types and super().group_exists(config_path))

    def get_sources(self) -> list[ConfigSource]:
        """The folders that Hydra lists in the config, less any with a `${`, which OmegaConf would parse."""
        return [source for source in self.sources if "${" not in source.path]

    def _order(self) -> list[Any]:
        """The defaults list. A group chosen on the command line goes over the user's file, and any other under it."""
        ours = [name for name in self.layers if name != USERS]
        users = [name for name in self.layers if name == USERS]
        under = [{group: None} for group in GROUPS if group not in self.overridden]
        over = [{group: None} for group in reversed(GROUPS) if group in self.overridden]
        return [SCHEMA, "_self_", *ours, *under, *users, *over]

    def _paths(self, config_path: str) -> list[Path]:
        """The files that make up a config. Presets of one name are layered, with the most particular last."""
        if config_path in self.layers:
            return [self.layers[config_path]]
        paths = [folder / f"{config_path.removesuffix('.yaml')}.yaml" for folder in self.folders]
        found = [path for path in paths if path.is_file() and not config_path.startswith("hydra/")]
        return found[::-1] if config_path.startswith("preset/") else found[:1]

    def _merged(self, config_path: str, paths: list[Path]) -> tuple[Any, str | None]:
        """The files' values, and the package that they go in."""
        group = config_path.rpartition("/")[0]
        configs = []
        package = None
        for path in paths:
            try:
                text = path.read_text(encoding="utf-8-sig")
                values = yaml.load(text, get_yaml_loader()) or {}
                spelled = yaml.load(text, yaml.BaseLoader)
            except (yaml.YAMLError, UnicodeError) as error:
                raise UserError(f"{path} is not YAML in UTF-8: {' '.join(str(error).split())}") from None
            require(isinstance(values, dict), f"{path} must hold settings, as in `seed: 1`.")
            package = ConfigSource._get_header_dict(text)["package"]
            if not package and group.partition("/")[0] in GROUPS:
                package = "_global_"
            prefix = f"{package or group.replace('/', '.')}.".removeprefix("_global_").lstrip(".")
            if is_saved_by_a_run(path):
                self._drop_former_settings(values, path)
            self._keep_text(values, spelled, prefix, is_saved_by_a_run(path))
            configs.append(values)
        merged: Any = OmegaConf.merge(*configs)
        merged["defaults"] = [entry for values in configs for entry in values.get("defaults") or []]
        return merged, package

    def _drop_former_settings(self, values: dict[str, Any], path: Path) -> None:
        """Let a run of an earlier release be repeated, although it lists a setting that the recipe has since lost."""
        try:
            run = json.loads(path.with_name("run.json").read_bytes())
        except ValueError:  # the settings are still of use
            return
        if run.get("recipe") != self.recipe or run.get("format") not in (1, 2, 3):
            return
        for group, settings in values.items():
            for key in list(settings) if isinstance(settings, dict) else []:
                name = f"{group}.{key}"
                if name not in self.schema.types and settings.pop(key) and name not in self.dropped:
                    self.dropped.add(name)
                    warn(f"{path} sets {name}, which no longer exists, so this run will differ from that one.")

    def _keep_text(self, values: dict[str, Any], spelled: Any, prefix: str, is_literal: bool) -> None:
        """Put free text back as the file spells it, since YAML reads 1.10 as a number and `no` as false."""
        for key, value in values.items():
            name = f"{prefix}{key}"
            text = spelled.get(key, value)
            if isinstance(value, dict):
                self._keep_text(value, text, f"{name}.", is_literal)
            elif value is not None and self.schema.is_text(name):
                text = ",".join(map(str, text)) if isinstance(text, list) else str(text)
                values[key] = text if self.schema.has_interpolation(text) and not is_literal else literal(text)


def _is_no_choice(config_path: str) -> bool:
    """Whether this is a path like preset/null, which stands for an empty config since Hydra takes no null there."""
    return config_path in [f"{group}/null" for group in GROUPS]
