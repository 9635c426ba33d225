"""Recipes are found by folder: `recipes/<name>/`, with its sample in `data/<name>.py`."""

from importlib import import_module
from pathlib import Path
from types import ModuleType

from .errors import UserError, suggestion

ROOT = Path(__file__).resolve().parent.parent
IS_INSTALLED = (ROOT / "__main__.py").exists()
PROGRAM = ROOT / ("__main__.py" if IS_INSTALLED else "trainbook.py")
GENERATED = "the generated sample"  # unless its module says what it is CALLED


def recipe_names() -> list[str]:
    return sorted(path.parent.name for path in ROOT.glob("recipes/*/recipe.py"))


def recipe_module(name: str, module: str = "") -> ModuleType:
    names = recipe_names()
    if name not in names:
        raise UserError(f"There is no recipe named {name!r}.{suggestion(name, names)} Recipes: {', '.join(names)}.")
    return import_module(f"recipes.{name}.{module}".rstrip("."))


def sample_name(name: str) -> str:
    return getattr(import_module(f"data.{name}"), "CALLED", GENERATED)


def write_sample(name: str, folder: Path) -> Path:
    recipe_module(name)
    folder.mkdir(parents=True, exist_ok=True)
    return import_module(f"data.{name}").write(folder)
