"""A project with one recipe and the code and dependencies that it reaches, as a package of its own name."""

import ast
import re
import shlex
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path
from typing import Any

from ..catalog import find_recipe, recipe_names
from ..common.config.settings import Backend
from ..common.console import say
from ..common.data.settings import TableSettings
from ..common.errors import require
from ..common.paths import PACKAGE
from ..common.recipe import Recipe
from ..common.runs.folder import require_unused
from .copy import HOMES, Files, files_in, recipe_files, require_free, write_files
from .pages import project_pages
from .reach import Reach, erase, without_unused_imports

PACKAGE_FOLDER = Path(__file__).parent.parent
AS_THEY_ARE = [".gitignore", "LICENSE", "Makefile", "constraints.txt", "pyproject.toml", "scripts"]
FOLDERS = {*HOMES, "common", "dist", "docs", "makefile", "license", "runs", "scripts", "trainbook"}
DEV_TOOLS = ["mypy", "pytest", "pytest-xdist", "ruff", "types-pyyaml"]
# What to install for an import, where that is not just its own name.
DISTRIBUTIONS = {
    "PIL": ["pillow"],
    "cv2": ["opencv-python-headless"],
    "gluoncv": ["gluoncv", "opencv-python-headless"],
    "hydra": ["hydra-core"],
    "mxnet": ["mxnet", "setuptools"],
    "onnx_ir": ["onnx", "onnxscript"],
    "sklearn": ["scikit-learn"],
    "yaml": ["pyyaml"],
}


def write_project(name: str, original: str, folder: Path) -> None:
    recipe, own = find_recipe(original), recipe_files(name, original)
    files = files_in(*AS_THEY_ARE)
    metadata = files[Path("pyproject.toml")].decode()
    project = tomllib.loads(metadata)["project"]
    extras = project["optional-dependencies"]
    dependencies = {package_name(line) for lines in [project["dependencies"], *extras.values()] for line in lines}
    require_package_name(name, dependencies)
    require_unused(folder)

    dropped = ["new"] if Backend.torch in recipe.predicts_with else ["new", "export"]
    if not recipe.converted:
        dropped.append("convert")
    code, for_running, for_testing = reached_code(recipe, own, dropped)
    settings = shared_settings()
    require_free(name, [path for path in code | settings if path not in own])
    files |= settings | own | code
    for_tests = for_testing & (dependencies - for_running - {PACKAGE})
    # make fetches torchvision's CPU build with torch's, so its version must stay.
    unpinned = dependencies - for_running - for_tests - {*DEV_TOOLS, "torchvision"}

    readme, others = (
        Path("recipes", name, "README.md"),
        [each for each in recipe_names() if each not in (original, name)],
    )
    pages = project_pages(readme, own.get(readme, b"").decode(), original, others, [*dropped, "bench"])
    texts = {
        "README.md": project_readme(name, original, pages),
        "constraints.txt": without(unpinned, files[Path("constraints.txt")].decode()),
        "pyproject.toml": project_file(name, metadata, requirement_tables(project, recipe, for_running, for_tests)),
        "scripts/make.py": make_script(files[Path("scripts/make.py")].decode()),
    }
    files |= pages | {Path(path): text.encode() for path, text in texts.items()}
    write_files(renamed(files, name), folder)
    say(f"Wrote {folder}, with {original} as {name}.")
    say(f"Train it: cd {shlex.quote(str(folder))} && make run")


def package_name(requirement: str) -> str:
    return re.split(r"[^\w-]", requirement)[0]


def requirement_tables(project: dict[str, Any], recipe: Recipe, used: set[str], for_tests: set[str]) -> str:
    """The dependencies and extras that are used. An extra that the recipe cannot train without is a dependency."""
    spare_backends = set(recipe.backends) if len(recipe.backends) > 1 else set()
    required = [line for line in project["dependencies"] if package_name(line) in used]
    extras = {}
    for extra, lines in project["optional-dependencies"].items():
        kept = [line for line in lines if package_name(line) in used]
        if extra in recipe.needs and extra not in spare_backends:
            required += kept
        elif extra not in ("all", "dev") and lines[0] in kept:  # an extra starts with the package that it is for
            extras[extra] = kept
    extras["dev"] = sorted({*DEV_TOOLS, *for_tests})

    def array(key: str, lines: list[str]) -> str:
        return f"{key} = [\n" + "".join(f'    "{line}",\n' for line in lines) + "]\n"

    optional = "".join(array(extra, lines) for extra, lines in extras.items())
    return f"{array('dependencies', required)}\n[project.optional-dependencies]\n{optional}\n"


def require_package_name(name: str, dependencies: set[str]) -> None:
    require(name.lower() not in FOLDERS, f"The name {name} is taken by a part of the project.")
    modules = {*sys.stdlib_module_names, *packages_distributions(), *DISTRIBUTIONS, *dependencies}
    require(
        name.lower() not in {module.lower().replace("-", "_") for module in modules},
        f"The name {name} is taken by a Python package, which the project would hide. Choose another.",
    )


def shared_settings() -> Files:
    return {path: content for path, content in files_in("conf").items() if path.parts[1] not in recipe_names()}


def reached_code(recipe: Recipe, own: Files, dropped: list[str]) -> tuple[Files, set[str], set[str]]:
    """The files that the recipe, the commands and the tests reach; and what to install to run, and to test."""
    # Installed, the package's folder also holds the folders that lie beside it in a clone.
    inner = [path.name for path in PACKAGE_FOLDER.iterdir() if path.suffix == ".py" or path.name == "smoke"]
    files = {"trainbook" / path: content for path, content in files_in(*inner, root=PACKAGE_FOLDER).items()}
    files |= files_in("common", "data/__init__.py", "recipes/__init__.py")
    files |= files_in("tests/__init__.py", "tests/conftest.py", "tests/helpers.py") | own
    paths = {module_name(path): path for path in files if path.suffix == ".py"}
    sources = {module: files[path].decode() for module, path in paths.items()}
    for module in ("trainbook.commands", "trainbook.usage"):
        sources[module] = without_commands(sources[module], dropped)
    if "convert" in dropped:
        sources["trainbook.api"] = without_commands(sources["trainbook.api"], ["from_mxnet"])
        sources["trainbook.__init__"] = re.sub(r'"?from_mxnet"?, ', "", sources["trainbook.__init__"])

    absent = [backend for backend in Backend if backend not in (Backend.auto, *recipe.predicts_with)]
    # Shared code imports these only in branches that this recipe never takes.
    left_out = [rf"^{each}\b|\.training\.{each}_" for each in absent]
    if not recipe.public_sets:
        left_out.append(r"\.data\.downloads\b")
    if not isinstance(recipe.config().data, TableSettings):
        left_out.append(r"\.table\.workbooks\b")
        left_out.append(r"\.kept_columns\b")
    reach = Reach(sources, lambda module: any(re.search(pattern, module) for pattern in left_out))
    # These are imported by their names as text, or run as programs.
    roots = ["trainbook", "trainbook.__main__", "trainbook.smoke.job"]
    roots += [f"trainbook.common.training.{backend}_backend" for backend in recipe.predicts_with]
    roots += [f"trainbook.common.training.{backend}_run" for backend in recipe.backends]
    own_modules = [module for module, path in paths.items() if path in own]
    for module in [*roots, *(each for each in own_modules if not each.startswith("tests."))]:
        reach.add(module)
    for_running = distributions(reach.libraries | set(recipe.needs) - set(absent))
    for module in ["tests.conftest", *own_modules]:
        reach.add(module)

    code = {paths[module]: reach.source(module).encode() for module in reach.trees}
    code |= {path: content for path, content in files.items() if path.suffix != ".py"}
    return code, for_running, distributions(reach.libraries)


def module_name(path: Path) -> str:
    parts = path.with_suffix("").parts
    return ".".join(parts if parts[0] in ("trainbook", "tests") else ("trainbook", *parts))


def distributions(modules: set[str]) -> set[str]:
    return {each for module in modules for each in DISTRIBUTIONS.get(module, [module.replace("_", "-")])}


def without_commands(source: str, commands: list[str]) -> str:
    """commands.py without their functions, or usage.py without their entries."""
    lines = source.splitlines(keepends=True)
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.FunctionDef) and node.name in commands:
            erase(lines, node)
        elif isinstance(node, ast.Dict):
            for key, value in zip(node.keys, node.values, strict=True):
                if isinstance(key, ast.Constant) and key.value in commands:
                    erase(lines, key, value)
    return without_unused_imports("".join(lines))


def without(packages: set[str], text: str) -> str:
    """Less each line that requires one of these."""
    return "".join(line for line in text.splitlines(keepends=True) if package_name(line) not in packages)


def project_file(name: str, text: str, requirements: str) -> str:
    changes = {
        r"^name = .*": f'name = "{name.rstrip("_")}"',
        r"^description = .*": 'description = "A training recipe"',
        r"^dependencies = (?s:.*?)(?=^\[project.scripts\])": requirements,
        r"^# The folders at the top.*": "# The folders at the top of the project go inside the package.",
        r', "docs", "scripts", "tests"\]\nexclude = .*': "]",
        r"^docs = .*\n(.+\n)+\n\[.*force-include\]\n(.+\n)+": "",
        r"^addopts = .*\nmarkers = .*": 'addopts = "-ra"',
        # The new name changes the lengths of lines, and code for a framework that is not here may import it.
        r"^ignore = \[": 'ignore = ["E501", "I001", ',
        r"^warn_unused_ignores = .*": "ignore_missing_imports = true",
        r"^\[\[tool.mypy.overrides\]\]\n(.+\n)+\n": "",
    }
    for pattern, replacement in changes.items():
        text = re.sub(pattern, replacement, text, count=1, flags=re.MULTILINE)
    return re.sub(r"\btrainbook\b", name, text)


def make_script(text: str) -> str:
    """Without the goals that only trainbook has, and without the check of formatting, which a new name may fail."""
    text = re.sub(r'(?m)^    "test-templates": .*\n|^make bench .*\n.*\n', "", text)
    return text.replace('["ruff", "format", "--check", "."], ', "").replace('(*COMMANDS, "bench")', "COMMANDS")


def project_readme(name: str, original: str, pages: Files) -> str:
    titles = {page.as_posix(): text.decode().partition("\n")[0].lstrip("# ") for page, text in pages.items()}
    links = "\n".join(f"- [{titles[page]}]({page})" for page in sorted(titles, key=lambda page: "docs/" in page))
    return Path(__file__).with_name("readme.txt").read_text("utf-8").format(name=name, original=original, pages=links)


def renamed(files: Files, name: str) -> Files:
    """With the package under its new name. A plain import keeps the old one as an alias, which hides no variable."""
    inner = {path.parts[1].removesuffix(".py") for path in files if path.parts[0] == "trainbook"}
    mention = (
        rf"""(?<=from )trainbook\b|\btrainbook(?=\.({"|".join([*inner, "common", *HOMES])})\b)|(?<=")trainbook(?=")"""
    )
    result = {}
    for path, content in files.items():
        if path == Path("trainbook/__init__.py"):
            docstring = f'"""The {name} recipe, from Python: `{name}.train("{name}", data)` and `{name}.load(run)`."""'
            content = re.sub(r'(?s)^""".*?"""', docstring, content.decode()).encode()
        if path.suffix == ".py":
            text = re.sub(mention, name, content.decode())
            content = re.sub(r"(?<!`)\bimport trainbook\b", f"import {name} as trainbook", text).encode()
        result[Path(name, *path.parts[1:]) if path.parts[0] == "trainbook" else path] = content
    return result
