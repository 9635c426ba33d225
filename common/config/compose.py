"""Overrides and presets to a recipe's checked dataclass, through Hydra; and that dataclass to YAML and back."""

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, fields, is_dataclass
from functools import reduce
from operator import attrgetter
from typing import Any

import yaml
from hydra import compose, initialize_config_dir
from hydra.core.config_store import ConfigStore
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from ..console import listing
from ..errors import UserError, require, suggestion
from ..paths import ROOT
from ..recipe import Recipe
from .settings import Settings

CONF = ROOT / "conf"


def compose_settings(recipe: Recipe, overrides: Sequence[str], is_sample: bool = False) -> Any:
    schema = recipe.config
    typed = parse_overrides(overrides)
    layers = [f"+{recipe.name}=sample"] if is_sample and (CONF / recipe.name / "sample.yaml").exists() else []
    layers += _preset_layers(recipe, typed.pop("preset")) if "preset" in typed else []
    return _build(schema, layers, typed)


def parse_overrides(overrides: Sequence[str]) -> dict[str, str]:
    for override in overrides:
        require("=" in override, f"{override!r} is not a setting, which is name=value. Quote a path with spaces.")
    # Hydra's `+` would let a mistyped name past the schema.
    return {name.lstrip("+"): value for name, _, value in (override.partition("=") for override in overrides)}


def require_only(overrides: Sequence[str], allowed: Collection[str], command: str) -> None:
    for name in parse_overrides(overrides):
        require(
            name in allowed,
            f"{command} does not take {name}.{suggestion(name, allowed)} It takes: {listing(allowed, 20)}.",
        )


def free_text_settings(recipe: Recipe) -> set[str]:
    return {name for name, kind in _walk(recipe.config()) if _is_free_text(kind)}


def changed_settings(config: Settings, names: Collection[str]) -> list[str]:
    """Those of the named settings that differ from their defaults, as overrides."""
    values = ((name, attrgetter(name)(config), attrgetter(name)(type(config)())) for name in names)
    return [f"{name}={value}" for name, value, default in values if value != default]


def to_yaml(config: Settings) -> str:
    return yaml.safe_dump(json.loads(json.dumps(asdict(config))), sort_keys=False, allow_unicode=True)


def from_yaml(recipe: Recipe, text: str, overrides: Sequence[str]) -> Any:
    schema = recipe.config
    saved = yaml.safe_load(text)
    typed = {}
    for name, kind in _walk(schema()):
        *groups, last = name.split(".")
        group = reduce(lambda node, key: node.get(key, {}), groups, saved)
        if group.get(last) is not None:
            typed[name] = group[last] if _is_free_text(kind) else str(group[last])
    return _build(schema, [], typed | parse_overrides(overrides))


def _build(schema: type[Settings], layers: list[str], typed: dict[str, str]) -> Any:
    kinds = dict(_walk(schema()))
    for name in typed:
        nearest = [known for known in kinds if known.endswith(f".{name.rpartition('.')[2]}")] or [*kinds, "preset"]
        hint = f" Did you mean {nearest[0]}?" if len(nearest) == 1 else suggestion(name, nearest)
        require(name in kinds, f"There is no setting {name}.{hint} The recipe's README lists them.")
    # Hydra's grammar would turn a column named 2024_01 into a number and refuse CO(GT), so free text goes around it.
    free_text = {name: value for name, value in typed.items() if _is_free_text(kinds[name])}
    overrides = [f"{name}={value}" for name, value in typed.items() if name not in free_text]
    ConfigStore.instance().store(name="schema", node=schema)
    with initialize_config_dir(str(CONF), version_base=None):
        try:
            config: Any = OmegaConf.to_object(compose("config", layers + overrides))
        except (HydraException, OmegaConfBaseException) as error:
            causes = [str(cause).partition("\n")[0] for cause in (error, error.__cause__) if cause]
            hint = ". To sweep over several values, add -m." * causes[0].startswith("Ambiguous value")
            raise UserError(": ".join(causes).removeprefix("Error merging override ") + hint) from None
    for name, value in free_text.items():
        *groups, last = name.split(".")
        setattr(reduce(getattr, groups, config), last, value)
    config.check()
    return config


def _preset_layers(recipe: Recipe, preset: str) -> list[str]:
    groups = {
        group: [path.stem for path in (CONF / group).glob("*.yaml")] for group in ("preset", f"{recipe.name}/preset")
    }
    names = sorted({name for found in groups.values() for name in found})
    require(preset in names, f"There is no preset {preset!r}.{suggestion(preset, names)} Presets: {listing(names)}.")
    return [f"+{group}={preset}" for group, found in groups.items() if preset in found]


def _walk(node: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each setting's dotted name and type."""
    for field in fields(node):
        value = getattr(node, field.name)
        if is_dataclass(value):
            yield from _walk(value, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name, field.type


def _is_free_text(kind: Any) -> bool:
    return kind in (str, str | None)
