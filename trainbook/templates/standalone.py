"""A project of its own: one recipe and the whole files that it imports, as a package with the recipe's name."""

import re
import shlex
import sys
from importlib.metadata import packages_distributions
from pathlib import Path

from ..catalog import recipe_names
from ..common.config.settings import Backend
from ..common.console import say
from ..common.errors import require
from ..common.imports import imported_files, imported_names
from ..common.recipe import Recipe
from ..common.runs.folder import require_unused
from ..usage import ABSENT_COMMANDS_FILE
from .copy import FRAMEWORKS, HOMES, copy_recipe, require_free
from .files import Files, files_in, without_backend, without_dead_links, write_files
from .pyproject import DISTRIBUTIONS, listed_packages, project_file

PACKAGE_FOLDER = Path(__file__).parent.parent
AS_THEY_ARE = [".gitignore", "LICENSE", "Makefile", "constraints.txt", "pyproject.toml", "scripts"]
SHARED_TESTS = ["tests/conftest.py", "tests/test_recipes.py", "tests/suite"]
FOLDERS = {*HOMES, "common", "dist", "docs", "makefile", "license", "runs", "scripts", "trainbook"}
USUAL_PAGES = {"docs/commands.md", "docs/export.md", "docs/run-folder.md", "docs/scores.md", "docs/settings.md"}
PAGES_ABOUT_TRAINBOOK = {"docs/code.md", "docs/install.md", "docs/results.md", "docs/your-own-recipe.md"}


def write_project(name: str, original: str, backend: str | None, folder: Path) -> None:
    recipe, own = copy_recipe(name, original, backend)
    files = files_in(*AS_THEY_ARE)
    metadata = files[Path("pyproject.toml")].decode()
    require_package_name(name, listed_packages(metadata))
    require_unused(folder)

    shared = shared_files(recipe, own)
    require_free(name, list(shared))
    code = shared | own
    imports: set[str] = set()
    test_imports: set[str] = set()
    for path in code:
        if path.suffix == ".py":
            (test_imports if path.parts[0] == "tests" else imports).update(imported_names(path, code[path]))

    pages = manual(Path("recipes", name, "README.md"), own)
    written = {
        "README.md": project_readme(name, original, pages),
        "pyproject.toml": project_file(metadata, name, recipe, imports, test_imports),
        f"trainbook/{ABSENT_COMMANDS_FILE}": "".join(f"{command}\n" for command in absent_commands(recipe)),
    }
    files = without_dead_links(with_package_name(files | code | pages, name), others=set())  # our README is not theirs
    files |= {package_path(Path(path), name): text.encode() for path, text in written.items()}
    write_files(files, folder)
    say(f"Wrote {folder}, with {original} as {name}.")
    say(f"Train it: cd {shlex.quote(str(folder))} && make run")


def shared_files(recipe: Recipe, own: Files) -> Files:
    """The settings, the report's templates, the shared tests, and the modules that the recipe and commands import."""
    # Installed, the package's folder also holds the folders that lie beside it in a clone.
    inner = [path.name for path in PACKAGE_FOLDER.iterdir() if path.suffix == ".py" or path.name == "smoke"]
    available = {"trainbook" / path: content for path, content in files_in(*inner, root=PACKAGE_FOLDER).items()}
    available |= files_in("common", "conf", "data/__init__.py", "recipes/__init__.py")
    available |= files_in("tests/__init__.py", "tests/helpers.py", *SHARED_TESTS)
    left_out = [Path("conf", each) for each in recipe_names()]
    if not recipe.converted:
        left_out.append(Path("common/convert"))
    available = {path: content for path, content in available.items() if set(left_out).isdisjoint(path.parents)}
    for backend in FRAMEWORKS.keys() - set(recipe.predicts_with):
        available = without_backend(available, backend)

    # Nothing imports these in plain sight: they are run as programs, or imported by a name that is put together.
    programs = ["trainbook/__main__.py", "trainbook/smoke/job.py"]
    programs += [f"common/training/{backend}_backend.py" for backend in recipe.predicts_with]
    programs += [f"common/training/{backend}_run.py" for backend in recipe.backends]
    start = [*map(Path, programs), *own, *(available.keys() & files_in("common/runs/legacy", *SHARED_TESTS))]
    imported = imported_files([path for path in start if path.suffix == ".py"], available | own)
    return {path: content for path, content in available.items() if path in imported or path.suffix != ".py"}


def absent_commands(recipe: Recipe) -> list[str]:
    commands = ["new", "bench", "test-templates"]
    if not recipe.converted:
        commands.append("convert")
    if Backend.torch not in recipe.predicts_with:
        commands.append("export")
    return commands


def manual(readme: Path, own: Files) -> Files:
    """The recipe's README, the usual pages, and those that the README links to."""
    pages = {readme: own[readme]} if readme in own else {}
    linked = re.findall(r"docs/[\w-]+\.md", own.get(readme, b"").decode())
    return pages | files_in(*sorted({*USUAL_PAGES, *linked} - PAGES_ABOUT_TRAINBOOK))


def project_readme(name: str, original: str, pages: Files) -> str:
    titles = {page.as_posix(): text.decode().partition("\n")[0].lstrip("# ") for page, text in pages.items()}
    links = "\n".join(f"- [{title}]({page})" for page, title in titles.items())
    return Path(__file__).with_name("readme.txt").read_text("utf-8").format(name=name, original=original, pages=links)


def with_package_name(files: Files, name: str) -> Files:
    """The files with the package's new name in their imports, and in the commands that the pages show."""
    result = {}
    for path, content in files.items():
        changes = {}
        if path.suffix == ".md":
            changes[r"\btrainbook\b(?!'s| \d)"] = name
        elif path.suffix == ".py":
            changes[r"(?<=from )trainbook\b"] = name
            changes[r"(?m)^( *)import trainbook$"] = rf"\1import {name} as trainbook"  # so that it hides no variable
            if path.parts[0] in ("scripts", "tests"):  # these also import it, and run it, by its name in a string
                changes[r'(?<=")trainbook(?=[".])'] = name
        for pattern, replacement in changes.items():
            content = re.sub(pattern.encode(), replacement.encode(), content)
        result[package_path(path, name)] = content
    return result


def package_path(path: Path, name: str) -> Path:
    return Path(name, *path.parts[1:]) if path.parts[0] == "trainbook" else path


def require_package_name(name: str, dependencies: set[str]) -> None:
    require(name.lower() not in FOLDERS, f"The name {name} is taken by a part of the project.")
    modules = {*sys.stdlib_module_names, *packages_distributions(), *DISTRIBUTIONS, *dependencies}
    require(
        name.lower() not in {module.lower().replace("-", "_") for module in modules},
        f"The name {name} is taken by a Python package, which the project would hide. Choose another.",
    )
