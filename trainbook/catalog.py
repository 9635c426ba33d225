"""Recipes are found by folder: `recipes/<name>/`, with its sample in `data/<name>.py`."""

from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from operator import attrgetter
from pathlib import Path

from .common.config.settings import Settings
from .common.errors import UserError, suggestion
from .common.paths import PACKAGE, ROOT
from .common.recipe import Recipe


def recipe_names() -> list[str]:
    return sorted(path.parent.name for path in ROOT.glob("recipes/*/__init__.py"))


def find_recipe(name: str) -> Recipe:
    names = recipe_names()
    if name not in names:
        raise UserError(f"There is no recipe named {name!r}.{suggestion(name, names)} Recipes: {', '.join(names)}.")
    return import_module(f"{PACKAGE}.recipes.{name}").RECIPE


def working_recipes() -> list[Recipe]:
    """The recipes that load. A copy that an edit has broken must not stop work on the others."""
    recipes = []
    for name in recipe_names():
        with suppress(Exception):
            recipes.append(find_recipe(name))
    return recipes


def summary(recipe: Recipe) -> str:
    return (import_module(recipe.package).__doc__ or "").partition("\n")[0]


def sample_name(recipe: Recipe) -> str:
    """What messages call the recipe's sample. Its module can set this as CALLED."""
    return getattr(import_module(f"{PACKAGE}.data.{recipe.name}"), "CALLED", "the generated sample")


def other_samples(recipe: Recipe) -> dict[str, Callable[[Path], Path]]:
    """From a setting that chooses another task, to what writes a sample for it. The smoke runs each."""
    return getattr(import_module(f"{PACKAGE}.data.{recipe.name}"), "OTHER_SAMPLES", {})


def write_sample(recipe: Recipe, folder: Path, config: Settings | None = None) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for setting, write in other_samples(recipe).items():
        name, _, value = setting.partition("=")
        if config and attrgetter(name)(config) == value:
            return write(folder)
    return import_module(f"{PACKAGE}.data.{recipe.name}").write(folder)
