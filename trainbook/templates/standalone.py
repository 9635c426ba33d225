"""A project with one recipe, all of `common`, and only the dependencies that the recipe needs."""

import os
import re
import shlex
from pathlib import Path

from ..catalog import PROGRAM, ROOT, recipe_module, recipe_names
from ..common.console import say
from ..common.runs.folder import require_unused
from .copy import Files, files_in, recipe_files, require_free, write_files

SHARED = ["common", "scripts", "docs", "conf/config.yaml", "conf/preset", "data/__init__.py", "recipes/__init__.py"]
SHARED += ["tests/__init__.py", "tests/conftest.py", "tests/helpers.py", "tests/test_project.py"]
SHARED += [".gitignore", "constraints.txt", "LICENSE", "Makefile"]
LEFT = ("docs/results.md", "docs/report.png")  # about trainbook's own recipes
# Packages that are of use only beside one that a recipe NEEDS.
COMPANIONS = {
    "mxnet": ["setuptools"],
    "torch": ["onnx", "onnxruntime", "onnxscript"],
    "pandas": ["openpyxl"],
    "gluoncv": ["opencv-python"],
}


def write_project(name: str, original: str, folder: Path) -> None:
    own, files = recipe_files(name, original), files_in(*SHARED)
    require_free(name, list(files))
    require_unused(folder)
    files = {path: content for path, content in files.items() if path.as_posix() not in LEFT} | own
    unneeded = {package for recipe in recipe_names() for package in packages_of(recipe)} - packages_of(original)
    make_script = re.sub(r"\nmake bench .*|\| test-templates ", "", files[Path("scripts/make.py")].decode())
    texts = {
        "pyproject.toml": project_file(name, unneeded),
        "constraints.txt": without(unneeded, files[Path("constraints.txt")].decode(), ""),
        "Makefile": re.sub(r" (bench|test-templates)\b", "", files[Path("Makefile")].decode()),
        "scripts/make.py": re.sub(r"(RECIPE|FROM)=[a-z]\w*(?= \[)", rf"\1={name}", make_script),
        "README.md": (Path(__file__).parent / "readme.txt").read_text("utf-8").format(name=name, original=original),
    }
    files |= {Path(path): text.encode() for path, text in texts.items()} | {Path("trainbook.py"): PROGRAM.read_bytes()}
    write_files(files | {path: with_live_links(path, files) for path in files if path.suffix == ".md"}, folder)
    say(f"Wrote {folder}, with {original} as {name}.")
    say(f"Train it: cd {shlex.quote(str(folder))} && make run RECIPE={name}")


def packages_of(recipe: str) -> set[str]:
    return {package for need in recipe_module(recipe).NEEDS for package in [need, *COMPANIONS.get(need, [])]}


def without(packages: set[str], text: str, opening: str) -> str:
    """Less each line that requires one of these, with the comment lines above it."""
    for package in packages:
        text = re.sub(rf"(?m)(^ +#.*\n)*^{opening}{re.escape(package)}(?![\w-]).*\n", "", text)
    return text


def project_file(name: str, unneeded: set[str]) -> str:
    text = without(unneeded, (ROOT / "pyproject.toml").read_text(encoding="utf-8"), '    "')
    text = re.sub(r"(?m)^name = .*", f'name = "{name.rstrip("_")}"', text, count=1)
    text = re.sub(r"(?m)^description = .*", 'description = "A training recipe, made from trainbook"', text, count=1)
    # Parts of `common` import libraries that this project does not install.
    return text.replace("warn_unused_ignores = true", "ignore_missing_imports = true")


def with_live_links(page: Path, files: Files) -> bytes:
    """A link to a page that stayed behind becomes its text."""

    def keep_or_drop(link: re.Match[str]) -> str:
        is_live = not link[2] or "://" in link[2] or Path(os.path.normpath(page.parent / link[2])) in files
        return link[0] if is_live else link[1]

    text = re.sub(r" ?See\s+the\s+\[results\]\([^)]*\)\.", "", files[page].decode())
    return re.sub(r"\[([^\]]+)\]\(([^)#]*)[^)]*\)", keep_or_drop, text).encode()
