"""All that exists only to open run folders of earlier formats.

changes.py lists what the recipes have changed since format 3. For formats 1 and 2, which trainbook 0.1.0 and 0.2.0
wrote, there is a module for each kind of input, with three functions:

    is_its(saved)              whether an old model.json is of that kind
    upgraded(saved, settings)  today's model.json, from the old one and the old config.yaml
    fingerprints(rows)         what those releases would have put in run.json for these rows

The modules are found in the folder, so a project that has no old runs of a kind needs no module for it.
Those whose names start with an underscore import a framework, and are passed over.
"""

from collections.abc import Iterator
from importlib import import_module
from pkgutil import iter_modules
from types import ModuleType
from typing import Any

from ...data.rows import Rows


def upgraded(saved: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """An old model.json in today's form. One of no known kind is left as it is."""
    kind = _kind_of(saved)
    return kind.upgraded(saved, settings) if kind else saved


def fingerprints(saved: dict[str, Any], rows: Rows) -> Iterator[str]:
    """Each fingerprint that the run with this old model.json may have recorded, if these are its rows."""
    if kind := _kind_of(saved):
        yield from kind.fingerprints(rows)


def _kind_of(saved: dict[str, Any]) -> ModuleType | None:
    modules = (import_module(f"{__name__}.{found.name}") for found in iter_modules(__path__) if found.name[0] != "_")
    return next((module for module in modules if hasattr(module, "is_its") and module.is_its(saved)), None)
