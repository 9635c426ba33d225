"""What holds for every recipe, and for the command line."""

import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter

import pytest
import yaml

from trainbook.catalog import find_recipe, recipe_names
from trainbook.common.config.compose import compose_settings, to_yaml
from trainbook.common.paths import PACKAGE, ROOT

from .helpers import TRAINBOOK, require_extras

each_recipe = pytest.mark.parametrize("recipe", recipe_names())


@each_recipe
def test_a_recipe_has_its_files_and_never_spells_its_name(recipe):
    folder = ROOT / "recipes" / recipe
    assert {"README.md", "minimal.py", "config.py", "data.py"} <= {path.name for path in folder.iterdir()}
    for path in [*folder.glob("*.py"), *(ROOT / "common").rglob("*.py")]:
        assert not re.search(
            rf"""(recipes[./]{recipe}\b|recipe == ['"]{recipe})""", path.read_text(encoding="utf-8")
        ), path


@each_recipe
def test_every_setting_is_documented(recipe):
    docs = "".join(
        (ROOT / page).read_text("utf-8")
        for page in (f"recipes/{recipe}/README.md", "docs/settings.md", "docs/tables.md", "docs/images.md")
    )
    groups = yaml.safe_load(to_yaml(compose_settings(find_recipe(recipe), [])))
    names = [f"{group}.{key}" for group, keys in groups.items() if isinstance(keys, dict) for key in keys]
    assert [name for name in names if f"`{name}`" not in docs] == []


def module_name(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__").removeprefix(f"{PACKAGE}.")


SOURCES = {module_name(path): path for top in (PACKAGE, "common", "recipes") for path in (ROOT / top).rglob("*.py")}


def imports_of(path):
    """The modules that a file imports, by their names within the package. Late imports and typing's count too."""
    package = path.relative_to(ROOT).parts[:-1]
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.removeprefix(f"{PACKAGE}.") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = [*package[: len(package) + 1 - node.level]] if node.level else []
            module = ".".join(filter(None, [*base, node.module]))
            for alias in node.names:
                inner = f"{module}.{alias.name}".removeprefix(f"{PACKAGE}.")
                yield inner if inner in SOURCES else module.removeprefix(f"{PACKAGE}.")


@pytest.mark.parametrize(
    ("folder", "forbidden", "exceptions"),
    [
        ("common/data", r"(mxnet|torch|common\.(training|runs))\b", []),
        ("common/data", r"common\.tasks\b", ["dataset.py"]),  # Data holds the task
        ("common/tasks", r"(mxnet|torch)\b", ["in_torch.py"]),
        ("common/tasks", r"common\.(training|runs)\b", []),
        ("common/training", r"common\.runs\b", []),
        ("common", r"(recipes|api|catalog|cli|commands|running)\b", []),
        ("recipes", r"(api|catalog|cli|commands|running|common\.runs\.legacy)\b", []),
    ],
)
def test_imports_run_one_way(folder, forbidden, exceptions):
    paths = [path for path in (ROOT / folder).rglob("*.py") if path.name not in exceptions]
    found = [(module_name(path), name) for path in paths for name in imports_of(path)]
    assert found and [each for each in found if re.match(forbidden, each[1])] == []


def test_no_imports_form_a_circle():
    graph = {module: set(imports_of(path)) - {module} for module, path in SOURCES.items()}
    assert "common.data.rows" in graph["common.data.spec"]
    TopologicalSorter(graph).prepare()  # it raises at a circle


@each_recipe
def test_no_recipe_imports_another(recipe):
    imported = {name for path in (ROOT / "recipes" / recipe).glob("*.py") for name in imports_of(path)}
    assert {name.split(".")[1] for name in imported if name.startswith("recipes.")} == {recipe}


@pytest.mark.parametrize("arguments", [["list"], ["--help"], ["run", recipe_names()[0], "train.epoch=1"]])
def test_quick_answers_import_nothing_heavy(arguments):
    imports = subprocess.run(
        [sys.executable, "-X", "importtime", *TRAINBOOK[1:], *arguments], capture_output=True, text=True
    )
    assert "argparse" in imports.stderr
    assert not re.search(r"\| +(numpy|torch|mxnet|sklearn|pandas|matplotlib)$", imports.stderr, re.MULTILINE)


def test_an_unknown_recipe(cli):
    assert f"Did you mean {recipe_names()[0]}?" in cli("run", recipe_names()[0] + "s", status=2).err


@each_recipe
def test_the_sample_is_the_same_every_time_and_overwrites_nothing(cli, tmp_path, recipe):
    require_extras(recipe)
    paths = [cli("sample", recipe, name).out.strip() for name in "ab"]
    first, second = ([path.read_bytes() for path in sorted((tmp_path / name).rglob("*.*"))] for name in "ab")
    assert first == second != []
    assert "ready to train" in cli("check", recipe, "--data", paths[0], "preset=smoke").out
    assert "already holds something" in cli("sample", recipe, "a", status=2).err
    assert not (tmp_path / "runs").exists()
