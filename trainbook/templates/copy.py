"""A recipe's files under a new name. Its code takes the name from its folder, so little has to be rewritten."""

import json
import keyword
import re
from dataclasses import fields
from pathlib import Path

from ..catalog import find_recipe, working_recipes
from ..common.console import say
from ..common.errors import require
from ..common.paths import IS_INSTALLED, ROOT
from ..common.runs.twins import RECORD, code_checksums
from ..common.suggestions import command_line

Files = dict[Path, bytes]  # by path within a project

HOMES = ("recipes", "conf", "data", "tests")
SAMPLE_FILE = re.compile(r'(?<=with_name\(")[^"]+')  # a file that a sample's module reads from beside itself


def files_in(*paths: str, root: Path = ROOT) -> Files:
    found = (file for path in paths for file in [root / path, *(root / path).rglob("*")] if file.is_file())
    return {file.relative_to(root): file.read_bytes() for file in found if "__pycache__" not in file.parts}


def recipe_files(name: str, original: str) -> Files:
    recipe = find_recipe(original)
    require(
        re.fullmatch(r"[A-Za-z]\w{0,59}", name, re.ASCII) and not keyword.iskeyword(name),
        f"{name!r} cannot name a recipe. Use a Python identifier: a letter, then up to 59 letters, digits or _.",
    )
    # Hydra would take `seed=1` for a choice among the files in conf/seed.
    settings = {field.name for each in working_recipes() for field in fields(each.config)}
    settings |= {"experiment", "hydra", "preset", "schema"}
    require(name.lower() not in settings, f"{name} is the name of a setting. Choose another.")

    originals = files_in(*(f"{home}/{original}" for home in HOMES))
    files = {Path(path.parts[0], name, *path.parts[2:]): content for path, content in originals.items()}
    for path in (path for path in files if path.suffix == ".py"):  # an absolute import would reach the original
        files[path] = re.sub(rf"(?<=\.recipes\.){original}\b".encode(), name.encode(), files[path])
    sample = (ROOT / f"data/{original}.py").read_text(encoding="utf-8")
    for file in SAMPLE_FILE.findall(sample):
        files[Path(f"data/{name}_{file}")] = (ROOT / "data" / file).read_bytes()
    files[Path(f"data/{name}.py")] = SAMPLE_FILE.sub(rf"{name}_\g<0>", sample).encode()
    if (readme := Path("recipes", name, "README.md")) in files:  # a link to the original's results stays one
        files[readme] = re.sub(rf"(?<!md#)\b{original}\b", name, files[readme].decode()).encode()
    if len(recipe.backends) > 1:  # a copy of a copy keeps its record, since its twins may differ already
        checksums = code_checksums(recipe.folder, list(recipe.backends))
        files.setdefault(Path("recipes", name, RECORD), f"{json.dumps(checksums, indent=2)}\n".encode())
    return files


def require_free(name: str, paths: list[Path]) -> None:
    """In any letter case, since many disks ignore it."""
    for path in paths:
        if path.parts[0] in HOMES:
            taken = Path(*path.parts[:2])
            require(taken.stem.lower() != name.lower(), f"The name {name} is taken by {taken.as_posix()}.")


def write_files(files: Files, root: Path) -> None:
    """A recipe is found by its __init__.py. That is written last, so that a copy which is cut short is not listed."""
    for path in sorted(files, key=lambda path: path.match("recipes/*/__init__.py")):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        with (root / path).open("xb") as file:
            file.write(files[path])


def copy_in_place(name: str, original: str) -> None:
    require(not IS_INSTALLED, "An installed trainbook is not for editing. Add --standalone DIR to write a project.")
    files = recipe_files(name, original)
    require_free(name, [path.relative_to(ROOT) for home in HOMES for path in (ROOT / home).iterdir()])
    for path in files:
        require(not (ROOT / path).exists(), f"The name {name} is taken by {path}.")
    write_files(files, ROOT)
    say(f"Copied {original} to {', '.join(sorted({'/'.join(path.parts[:2]) for path in files}))}.")
    say(f"Train it: {command_line('run', RECIPE=Path(name))}")
