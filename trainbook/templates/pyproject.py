"""A standalone project's pyproject.toml: trainbook's own, with only the requirements that its files import."""

import re
import tomllib
from typing import Any

from ..common.config.settings import Backend
from ..common.recipe import IMAGE_PACKAGES, Recipe

DEV_TOOLS = {"mypy", "pytest", "pytest-xdist", "ruff", "types-pyyaml"}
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
PACKAGES_OF_BACKEND = {
    Backend.torch: {"torch", "torchvision", "onnx", "onnxruntime", "onnxscript"},
    Backend.mxnet: {"mxnet", "gluoncv", "setuptools"},
}


def project_file(text: str, name: str, recipe: Recipe, imports: set[str], test_imports: set[str]) -> str:
    """Adapt trainbook's pyproject.toml. The imports are those of the project's code, and those of its tests."""
    # Shared files import some packages in functions that this recipe never calls.
    absent = {each for key, names in PACKAGES_OF_BACKEND.items() if key not in recipe.predicts_with for each in names}
    unused = {*IMAGE_PACKAGES, *([] if recipe.public_sets else ["pooch"])}
    for_running = (distributions(imports) - absent - unused) | distributions(set(recipe.needs))
    for_tests = (distributions(test_imports) & listed_packages(text)) - absent - for_running
    tables = requirement_tables(tomllib.loads(text)["project"], recipe, for_running, for_tests)
    changes = {
        r"^name = .*": f'name = "{name.rstrip("_")}"',
        r"^description = .*": 'description = "A training recipe"',
        r"^dependencies = (?s:.*?)(?=^\[project.scripts\])": tables,
        r"^# The folders at the top.*": "# The folders at the top of the project go inside the package.",
        r', "docs", "scripts", "tests"\]\nexclude = .*': "]",
        r"^docs = .*\n(.+\n)+\n\[.*force-include\]\n(.+\n)+": "",
        r"^addopts = .*\nmarkers = .*": 'addopts = "-ra"',
        # The new name changes the lengths and the order of imports, and shared files mention modules that are absent.
        r"^ignore = \[": 'ignore = ["E501", "I001", ',
        r"^(?=\[tool.ruff.lint\])": '[tool.ruff.format]\nexclude = ["*"]  # so that the files stay as they came\n\n',
        r"^warn_unused_ignores = .*": "ignore_missing_imports = true",
        r"^\[\[tool.mypy.overrides\]\]\n(.+\n)+\n": "",
    }
    for pattern, replacement in changes.items():
        text = re.sub(pattern, replacement, text, count=1, flags=re.MULTILINE)
    return re.sub(r"\btrainbook\b", name, text)


def requirement_tables(project: dict[str, Any], recipe: Recipe, used: set[str], for_tests: set[str]) -> str:
    """The dependencies and extras that are used. An extra that the recipe cannot train without is a dependency."""
    required = [line for line in project["dependencies"] if package_name(line) in used]
    extras = {}
    for extra, lines in project["optional-dependencies"].items():
        kept = [line for line in lines if package_name(line) in used]
        if extra in recipe.needs:
            required += kept
        elif extra not in ("all", "dev") and lines[0] in kept:  # an extra starts with the package that it is for
            extras[extra] = kept
    extras["dev"] = sorted(DEV_TOOLS | for_tests)

    def array(key: str, lines: list[str]) -> str:
        return f"{key} = [\n" + "".join(f'    "{line}",\n' for line in lines) + "]\n"

    optional = "".join(array(extra, lines) for extra, lines in extras.items())
    return f"{array('dependencies', required)}\n[project.optional-dependencies]\n{optional}\n"


def listed_packages(text: str) -> set[str]:
    """Every other package that a pyproject.toml names."""
    project = tomllib.loads(text)["project"]
    groups = [project["dependencies"], *project["optional-dependencies"].values()]
    return {package_name(line) for lines in groups for line in lines} - {project["name"]}


def distributions(imports: set[str]) -> set[str]:
    """What to install for these imported names."""
    modules = {name.partition(".")[0] for name in imports}
    return {each for module in modules for each in DISTRIBUTIONS.get(module, [module.replace("_", "-")])}


def package_name(requirement: str) -> str:
    return re.split(r"[^\w-]", requirement)[0]
