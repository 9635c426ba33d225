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
        for page in (f"recipes/{recipe}/README.md", "docs/commands.md", "docs/tables.md")
    )
    groups = yaml.safe_load(to_yaml(compose_settings(find_recipe(recipe), [])))
    names = [f"{group}.{key}" for group, keys in groups.items() if isinstance(keys, dict) for key in keys]
    assert [name for name in names if f"`{name}`" not in docs] == []


def imports_of(path):
    """The modules that a file imports when it runs, by their names within the package."""
    package = path.relative_to(ROOT).parts[:-1]
    tree = ast.parse(path.read_text(encoding="utf-8"))
    for block in [node for node in tree.body if isinstance(node, ast.If) and "TYPE_CHECKING" in ast.unparse(node.test)]:
        tree.body.remove(block)
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = [*package[: len(package) + 1 - node.level]] if node.level else []
            module = ".".join(filter(None, [*base, node.module])).removeprefix(f"{PACKAGE}.")
            is_folder = (ROOT / module.replace(".", "/")).is_dir()
            yield from (f"{module}.{alias.name}" if is_folder else module for alias in node.names)


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [
        ("common/data", r"(mxnet|torch|common\.(tasks|training|runs))\b"),
        ("common/tasks", r"(mxnet|torch|common\.(training|runs))\b"),
        ("common/training", r"common\.runs\b"),
        ("common", r"(recipes|api|catalog|cli|commands|running)\b"),
        ("recipes", r"(api|catalog|cli|commands|running)\b"),
    ],
)
def test_imports_run_one_way(folder, forbidden):
    found = [(path, name) for path in (ROOT / folder).rglob("*.py") for name in imports_of(path)]
    assert found and [each for each in found if re.match(forbidden, each[1])] == []


def test_no_imports_form_a_circle_and_no_recipe_imports_another():
    paths = [path for folder in ("common", "recipes") for path in (ROOT / folder).rglob("*.py")]
    graph = {".".join(path.relative_to(ROOT).with_suffix("").parts): set(imports_of(path)) for path in paths}
    assert len(list(TopologicalSorter(graph).static_order())) > len(paths)  # it raises at a circle
    for module, imported in graph.items():
        assert {name.split(".")[1] for name in imported if name.startswith("recipes.")} <= {module.split(".")[1]}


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
