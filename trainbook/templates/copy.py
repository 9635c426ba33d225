"""A recipe's files under a new name, with one backend. Its code takes the name from its folder."""

import keyword
import re
from dataclasses import fields, replace
from pathlib import Path

from ..catalog import find_recipe, working_recipes
from ..common.config.settings import Backend
from ..common.console import say
from ..common.errors import require
from ..common.paths import IS_INSTALLED, ROOT
from ..common.recipe import Recipe
from ..common.suggestions import command_line
from .files import Files, files_in, without_backend, without_dead_links, write_files

HOMES = ("recipes", "conf", "data", "tests")
FRAMEWORKS = {Backend.torch: "PyTorch", Backend.mxnet: "MXNet"}
SAMPLE_FILE = re.compile(r'(?<=with_name\(")[^"]+')  # a file that a sample's module reads from beside itself


def copy_in_place(name: str, original: str, backend: str | None) -> None:
    require(not IS_INSTALLED, "An installed trainbook is not for editing. Add --standalone DIR to write a project.")
    _, files = copy_recipe(name, original, backend)
    require_free(name, [path.relative_to(ROOT) for home in HOMES for path in (ROOT / home).iterdir()])
    for path in files:
        require(not (ROOT / path).exists(), f"The name {name} is taken by {path}.")
    write_files(without_dead_links(files, others=set(files_in("README.md", "docs", *HOMES, "common"))), ROOT)
    say(f"Copied {original} to {', '.join(sorted({'/'.join(path.parts[:2]) for path in files}))}.")
    say(f"Train it: {command_line('run', RECIPE=Path(name))}")


def copy_recipe(name: str, original: str, asked: str | None) -> tuple[Recipe, Files]:
    """The copy's declaration and files. It has the backend that was asked for, or else PyTorch where there is one."""
    recipe = find_recipe(original)
    require_recipe_name(name)
    backend = Backend(asked or (Backend.torch if Backend.torch in recipe.backends else Backend.mxnet))
    recipe.require_backend(backend, recipe.backends)

    files = files_in(*(f"{home}/{original}" for home in HOMES))
    for other in recipe.backends.keys() - {backend}:
        files = without_backend(files, other)
        declaration = Path("recipes", original, "__init__.py")
        files[declaration] = without_declaration(files[declaration].decode(), other).encode()
        if (readme := declaration.with_name("README.md")) in files:
            note = f"This copy has only the {FRAMEWORKS[backend]} backend, although the page describes both."
            files[readme] = files[readme].replace(b"\n\n", f"\n\n{note}\n\n".encode(), 1)
        needs = [package for package in recipe.needs if package != other]
        recipe = replace(recipe, backends={backend: recipe.backends[backend]}, needs=needs)
    return recipe, renamed(files, name, original) | sample_files(name, original)


def without_declaration(source: str, backend: Backend) -> str:
    """A recipe's __init__.py without the backend's function, and without its place in `backends` and `needs`."""
    source = re.sub(rf"(?m)^def in_{backend}\(.*\n(?:[ \t].*\n|\r?\n)*", "", source)
    for item in (rf"Backend\.{backend}: in_{backend}", f'"{backend}"'):
        source = re.sub(rf"{item},\s*|,\s*{item}", "", source)
    require(
        f"Backend.{backend}" not in source,
        f"The recipe's __init__.py must declare each backend as in `Backend.{backend}: in_{backend}` to be copied.",
    )
    return re.sub(f"{FRAMEWORKS[backend]} or | or {FRAMEWORKS[backend]}", "", source, count=1)  # in the docstring


def renamed(originals: Files, name: str, original: str) -> Files:
    """The files in the copy's folders, with the new name in the README and in absolute imports."""
    mentions = {".py": rf"(?<=\.recipes\.){original}\b", ".md": rf"(?<!md#)\b{original}\b"}  # results.md#NAME stays
    files = {}
    for path, content in originals.items():
        if path.suffix in mentions:
            content = re.sub(mentions[path.suffix].encode(), name.encode(), content)
        files[Path(path.parts[0], name, *path.parts[2:])] = content
    return files


def sample_files(name: str, original: str) -> Files:
    """The module that writes the sample, and the copy's own version of each file that it reads."""
    source = (ROOT / f"data/{original}.py").read_text(encoding="utf-8")
    files = {Path(f"data/{name}_{file}"): (ROOT / "data" / file).read_bytes() for file in SAMPLE_FILE.findall(source)}
    files[Path(f"data/{name}.py")] = SAMPLE_FILE.sub(rf"{name}_\g<0>", source).encode()
    return files


def require_recipe_name(name: str) -> None:
    require(
        re.fullmatch(r"[A-Za-z]\w{0,59}", name, re.ASCII) and not keyword.iskeyword(name),
        f"{name!r} cannot name a recipe. Use a Python identifier: a letter, then up to 59 letters, digits or _.",
    )
    # Hydra would take `seed=1` for a choice among the files in conf/seed.
    settings = {field.name for each in working_recipes() for field in fields(each.config)}
    settings |= {"experiment", "hydra", "preset", "schema"}
    require(name.lower() not in settings, f"{name} is the name of a setting. Choose another.")


def require_free(name: str, paths: list[Path]) -> None:
    """Refuse a name that one of these paths has, in any letter case, since many disks ignore it."""
    for path in paths:
        if path.parts[0] in HOMES:
            taken = Path(*path.parts[:2])
            require(taken.stem.lower() != name.lower(), f"The name {name} is taken by {taken.as_posix()}.")
