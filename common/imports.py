"""Which of the project's files a module imports, found by reading its source. It serves to copy whole files out."""

import ast
from collections.abc import Iterable, Mapping
from pathlib import Path

from .paths import PACKAGE

INSIDE_THE_PACKAGE = ("common", "data", "recipes")  # although they lie beside it in a clone


def imported_files(start: Iterable[Path], available: Mapping[Path, bytes], only_at_the_top: bool = False) -> set[Path]:
    """The files in `start`, and all those in `available` that they import, directly or through others.

    Paths are relative to the top of a clone. A package's __init__.py counts, and by default a late import does too.
    """
    paths = {module_name(path): path for path in available if path.suffix == ".py"}
    found = set()
    waiting = set(start)
    while waiting:
        path = waiting.pop()
        found.add(path)
        for name in [module_name(path), *imported_names(path, available[path], only_at_the_top)]:
            parts = name.split(".")
            modules = (".".join(parts[:length]) for length in range(1, len(parts) + 1))
            waiting |= {paths[module] for module in modules if module in paths} - found
    return found


def imported_names(path: Path, source: bytes, only_at_the_top: bool = False) -> set[str]:
    """The absolute names that a file imports. `from a.b import c` gives a.b.c, whether c is a module or not."""
    package = module_name(path.with_name("__init__.py")).split(".")
    tree = ast.parse(source, path)
    names = set()
    for node in tree.body if only_at_the_top else ast.walk(tree):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            parents = package[: len(package) + 1 - node.level] if node.level else []
            names |= {".".join(filter(None, [*parents, node.module, alias.name])) for alias in node.names}
    return names


def module_name(path: Path) -> str:
    """The name by which a file is imported."""
    parts = path.with_suffix("").parts
    if parts[0] in INSIDE_THE_PACKAGE:
        parts = (PACKAGE, *parts)
    return ".".join(parts).removesuffix(".__init__")
