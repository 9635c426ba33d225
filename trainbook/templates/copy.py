"""A recipe's files under a new name. Its code takes the name from its folder, so only its README is rewritten."""

import keyword
import re
from dataclasses import fields
from pathlib import Path

from ..catalog import IS_INSTALLED, ROOT, recipe_module, recipe_names
from ..common.console import say
from ..common.errors import require
from ..common.suggestions import command_line

Files = dict[Path, bytes]  # by path within a project

HOMES = ("recipes", "conf", "data", "tests")
SAMPLE_FILE = re.compile(r'(?<=with_name\(")[^"]+')  # a file that a sample's module reads from beside itself


def files_in(*paths: str) -> Files:
    found = (file for path in paths for file in [ROOT / path, *(ROOT / path).rglob("*")] if file.is_file())
    return {file.relative_to(ROOT): file.read_bytes() for file in found if "__pycache__" not in file.parts}


def recipe_files(name: str, original: str) -> Files:
    recipe_module(original)
    require(
        re.fullmatch(r"[A-Za-z]\w{0,59}", name, re.ASCII) and not keyword.iskeyword(name),
        f"{name!r} cannot name a recipe. Use a Python identifier: a letter, then up to 59 letters, digits or _.",
    )
    # Hydra would take `seed=1` for a choice among the files in conf/seed.
    settings = {field.name for each in recipe_names() for field in fields(recipe_module(each, "config").Config)}
    require(name.lower() not in settings | {"preset", "schema"}, f"{name} is the name of a setting. Choose another.")

    originals = files_in(*(f"{home}/{original}" for home in HOMES))
    files = {Path(path.parts[0], name, *path.parts[2:]): content for path, content in originals.items()}
    sample = (ROOT / f"data/{original}.py").read_text(encoding="utf-8")
    for file in SAMPLE_FILE.findall(sample):
        files[Path(f"data/{name}_{file}")] = (ROOT / "data" / file).read_bytes()
    files[Path(f"data/{name}.py")] = SAMPLE_FILE.sub(rf"{name}_\g<0>", sample).encode()
    if (readme := Path("recipes", name, "README.md")) in files:  # a link to the original's results stays one
        files[readme] = re.sub(rf"(?<!md#)\b{original}\b", name, files[readme].decode()).encode()
    return files


def require_free(name: str, paths: list[Path]) -> None:
    """In any letter case, since many disks ignore it."""
    for path in paths:
        for part in path.parts[1:2] if path.parts[0] in HOMES else ():
            require(Path(part).stem.lower() != name.lower(), f"The name {name} is taken by {path.parts[0]}/{part}.")


def write_files(files: Files, root: Path) -> None:
    for path, content in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        with (root / path).open("xb") as file:
            file.write(content)


def copy_in_place(name: str, original: str) -> None:
    require(not IS_INSTALLED, "An installed trainbook is not for editing. Add --standalone DIR to write a project.")
    files = recipe_files(name, original)
    require_free(name, [path.relative_to(ROOT) for home in HOMES for path in (ROOT / home).iterdir()])
    for path in files:
        require(not (ROOT / path).exists(), f"The name {name} is taken by {path}.")
    # A recipe is found by its recipe.py, so a copy that is cut short is not listed.
    write_files(dict(sorted(files.items(), key=lambda item: item[0].name == "recipe.py")), ROOT)
    say(f"Copied {original} to {', '.join(sorted({'/'.join(path.parts[:2]) for path in files}))}.")
    say(f"Train it: {command_line('run', RECIPE=Path(name))}")
