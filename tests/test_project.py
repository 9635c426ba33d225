"""What holds for every recipe, and for the command line."""

import ast
import re
import subprocess
import sys
from operator import attrgetter

import pytest
import yaml

from trainbook.catalog import recipe_names
from trainbook.common.config.compose import compose_settings, from_yaml, to_yaml
from trainbook.common.paths import ROOT

from .helpers import TRAINBOOK

each_recipe = pytest.mark.parametrize("recipe", recipe_names())


@each_recipe
def test_a_recipe_has_its_files_and_never_spells_its_name(recipe):
    folder = ROOT / "recipes" / recipe
    assert {"README.md", "minimal.py", "config.py", "dataset.py"} <= {path.name for path in folder.iterdir()}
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
    groups = yaml.safe_load(to_yaml(compose_settings(recipe, [])))
    names = [f"{group}.{key}" for group, keys in groups.items() if isinstance(keys, dict) for key in keys]
    assert [name for name in names if f"`{name}`" not in docs] == []


def test_the_data_layer_imports_no_framework_and_nothing_above_it():
    for path in (ROOT / "common/data").glob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
        modules = [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
        modules += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
        assert not {module.split(".")[0] for module in modules} & {"mxnet", "torch", "recipes", "run", "backends"}, path


@pytest.mark.parametrize("arguments", [["list"], ["--help"], ["run", recipe_names()[0], "train.epoch=1"]])
def test_quick_answers_import_nothing_heavy(arguments):
    imports = subprocess.run(
        [sys.executable, "-X", "importtime", *TRAINBOOK[1:], *arguments], capture_output=True, text=True
    )
    assert "argparse" in imports.stderr
    assert not re.search(r"\| +(numpy|torch|mxnet|sklearn|pandas|matplotlib)$", imports.stderr, re.MULTILINE)


@each_recipe
@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.epoch=3", "Did you mean train.epochs?"),
        ("epochs=3", "Did you mean train.epochs?"),
        ("+lrr=1", "no setting lrr"),
        ("train.epochs=many", "train.epochs=many"),
        ("train.epochs=1,2", "train.epochs=1,2"),
        ("train.epochs=0", "at least 1"),
        ("train.lr=nan", "positive"),
        ("backend=jax", "mxnet, torch"),
        ("preset=smok", "Did you mean smoke?"),
        ("data.test_fraction=1", "less than 1"),
        ("my data.csv", "not a setting"),
    ],
)
def test_a_wrong_setting_is_a_short_error(cli, tmp_path, recipe, override, message):
    error = cli("run", recipe, override, status=2).err
    assert message in error and error.count("\n") == 1
    assert not list(tmp_path.iterdir())


def test_an_unknown_recipe(cli):
    assert f"Did you mean {recipe_names()[0]}?" in cli("run", recipe_names()[0] + "s", status=2).err


@each_recipe
@pytest.mark.parametrize("text", ["2024_01", "1.10", "CO(GT)", "a=b, 'c' ~é", "${oc.env:HOME}", "null", "???"])
def test_free_text_is_taken_as_typed_and_saved_so(recipe, text):
    defaults = compose_settings(recipe, [])
    name = next((f"data.{key}" for key in ("sheet", "hdu") if hasattr(defaults.data, key)), "model.name")
    config = compose_settings(recipe, [f"{name}={text}", "train.lr=1e-05", "baseline.classical=false"])
    assert attrgetter(name)(config) == text
    assert from_yaml(recipe, to_yaml(config), []) == config


@each_recipe
def test_the_command_line_wins_over_a_preset(recipe):
    config = compose_settings(recipe, ["train.epochs=7", "preset=smoke"])
    assert (config.train.epochs, config.baseline.classical) == (7, False)


@each_recipe
def test_the_sample_is_the_same_every_time_and_overwrites_nothing(cli, tmp_path, recipe):
    paths = [cli("sample", recipe, name).out.strip() for name in "ab"]
    first, second = ([path.read_bytes() for path in sorted((tmp_path / name).rglob("*.*"))] for name in "ab")
    assert first == second != []
    assert "ready to train" in cli("check", recipe, "--data", paths[0]).out
    assert "already holds something" in cli("sample", recipe, "a", status=2).err
    assert not (tmp_path / "runs").exists()
