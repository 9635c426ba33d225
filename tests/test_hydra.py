"""Overrides, config files, experiments and repeated runs."""

import subprocess
import sys
import tarfile
from operator import attrgetter
from pathlib import Path

import pytest
import yaml

import trainbook
from trainbook.catalog import find_recipe, recipe_names
from trainbook.common.config.compose import changed_settings, compose_settings, from_yaml, to_yaml
from trainbook.common.config.files import ConfigFiles
from trainbook.common.paths import ROOT

from .crepe.conftest import TINY, labelled
from .helpers import read_json, write_csv

each_recipe = pytest.mark.parametrize("recipe", recipe_names())
TEXTS = [
    "2024_01",
    "1.10",
    "1e3",
    "no",
    "True",
    "NaN",
    "range",
    "CO(GT)",
    "a=b, 'c' ~é",
    '"x"',
    "a\\",
    "???",
    "${x}",
    "a${b",
    " 名 ",
    "",
]


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text, encoding="utf-8")


@pytest.fixture
def shown(cli):
    """The values of some settings, as `run crepe --cfg job` prints them."""

    def call(names, *arguments):
        config = yaml.safe_load(cli("run", "crepe", "--cfg", "job", *arguments).out)
        flat = {
            f"{group}.{key}": value
            for group, keys in config.items()
            if isinstance(keys, dict)
            for key, value in keys.items()
        }
        return [(config | flat)[name] for name in names.split()]

    return call


@each_recipe
@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.epoch=3", "Did you mean train.epochs?"),
        ("epochs=3", "Did you mean train.epochs?"),
        ("+lrr=1", "no setting lrr"),
        ("++train.lrr=1", "Did you mean train.lr?"),
        ("~sed", "Did you mean seed?"),
        ("train.epochs=many", "train.epochs=many"),
        ("train.epochs=1,2", "train.epochs=1,2"),
        ("train.epochs=(", "train.epochs=("),
        ("train.epochs=0", "at least 1"),
        ("train.epochs=${sed}", "'sed' not found"),
        ("seed=null", "seed=null"),
        ("seed=???", "seed"),
        ("train.lr=nan", "positive"),
        ("backend=jax", "mxnet, torch"),
        ("preset=smok", "Did you mean smoke?"),
        ("+experiment=absent", "no experiment 'absent'"),
        ("hydra/launcher=basik", "Did you mean basic?"),
        ("hydra.run.dirr=x", "hydra.run.dirr"),
        ("data.test_fraction=1", "less than 1"),
        ("my data.csv", "not a setting"),
    ],
)
def test_a_wrong_setting_is_a_short_error(cli, tmp_path, recipe, override, message):
    error = cli("run", recipe, override, status=2).err
    assert message in error and error.count("\n") == 1
    assert not list(tmp_path.iterdir())


@each_recipe
def test_the_command_line_wins_over_a_preset(recipe):
    config = compose_settings(find_recipe(recipe), ["train.epochs=7", "preset=smoke"])
    assert (config.train.epochs, config.baseline.classical) == (7, False)


@pytest.mark.parametrize(
    ("typed", "text"), [*((text, text) for text in TEXTS), ("'null'", "null"), ("\\${seed}", "${seed}")]
)
def test_free_text_is_taken_as_typed_and_saved_so(tmp_path, typed, text):
    recipe = find_recipe("crepe")
    config = compose_settings(recipe, [f"data.label={typed}", "train.lr=1e-05", "baseline.classical=false"])
    assert config.data.label == text
    assert changed_settings(config, ["data.label"]) == [f"data.label={typed}"]
    assert from_yaml(recipe, to_yaml(config), []) == config
    write(tmp_path / "a${b/config.yaml", to_yaml(config))
    write(tmp_path / "a${b/run.json", "{}")
    assert compose_settings(recipe, [], files=ConfigFiles(tmp_path / "a${b")) == config


def test_null_deletion_and_plus(shown):
    names = "train.epochs model.filters baseline.classical data.label"
    assert shown(names, "preset=smoke", "data.label=null") == [2, 64, False, None]
    assert shown(names, "preset=smoke", "train.epochs=null", "~baseline.classical", "~model") == [
        None,
        None,
        True,
        None,
    ]
    assert shown(names, "+train.epochs=4", "++model.filters=5", "+data.label=1.10") == [4, 5, True, "1.10"]


def test_interpolation(shown, monkeypatch):
    monkeypatch.setenv("COLUMN", "1.10")
    overrides = [
        "seed=3",
        "train.epochs=${seed}",
        "data.label=${oc.env:COLUMN}",
        "data.text=é${seed}_${hydra:job.name}",
    ]
    assert shown("train.epochs data.label data.text", *overrides) == [3, "1.10", "é3_crepe"]


def test_a_config_file_keeps_its_text_and_goes_under_presets_and_overrides(shown):
    text = "seed: 5\ntrain: {epochs: 9, lr: 1e-3, batch_size: '${seed}'}\ndata: {label: 2024_01, text: [1.10, no]}\n"
    write("my/config.yaml", "\ufeff" + text)
    names = "train.epochs train.lr train.batch_size data.label data.text"
    assert shown(names, "--config-path", "my") == [9, 0.001, 5, "2024_01", "1.10,no"]
    assert shown(names, "-cp", "my", "-cn", "config.yaml", "preset=smoke", "seed=6")[:3] == [2, 0.001, 6]


@pytest.mark.parametrize("entry", ["preset: smoke", "override preset: smoke", "override /preset: smoke"])
def test_a_file_can_build_on_a_preset(shown, entry):
    write("my/a.yaml", f"defaults:\n  - {entry}\n  - _self_\ntrain: {{epochs: 9}}\n")
    assert shown("train.epochs model.filters", "-cp", "my", "-cn", "a") == [9, 64]
    assert shown("train.epochs model.filters", "-cp", "my", "-cn", "a", "~preset") == [9, 256]  # the sample's


def test_experiments_and_groups_of_the_users(shown):
    write("my/experiment/2024_01.yaml", "# @package _global_\ndefaults: [override /preset: paper]\ntrain: {epochs: 9}")
    write("my/experiment/short.yaml", "defaults: ['2024_01']\nseed: 4")
    write("my/data/stars.yaml", "label: 1.10")
    write("my/seed/notes.txt", "")
    names = "train.epochs model.name seed"
    assert shown(names, "--config-dir", "my", "+experiment=2024_01", "seed=1") == [9, "paper", 1]
    assert shown(names, "-cd", "my", "experiment=short") == [9, "paper", 4]
    assert shown(names, "-cd", "my", "preset=smoke", "+experiment=short") == [2, "compact", 4]
    assert shown("data.label", "-cd", "my", "+data=stars") == ["1.10"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train: {epoch: 3}", "Did you mean train.epochs?"),
        ("sed: 3", "Did you mean seed?"),
        ("train.epochs: 3", "train.epochs"),
        ("train: {epochs: many}", "train.epochs"),
        ("train: 3", "Train"),
        ("seed: [", "not YAML"),
        ("seed: 1\nseed: 2", "duplicate key"),
        ("- seed", "must hold settings"),
    ],
)
def test_a_wrong_file_is_a_short_error_that_names_it(cli, text, message):
    write("my/a.yaml", text)
    error = cli("check", "crepe", "-cp", "my", "-cn", "a", status=2).err
    assert message in error and "a.yaml" in error and error.count("\n") == 1


def test_a_missing_file_is_not_replaced_by_ours(cli):
    write("my/configs.yaml", "")
    assert "Did you mean configs?" in cli("run", "crepe", "-cp", "my", "-cn", "config", status=2).err
    assert "not a folder" in cli("run", "crepe", "-cd", "absent", status=2).err


def test_a_run_is_repeated_from_its_folder(cli, tmp_path):
    write_csv(tmp_path / "a.csv", [("???", "${y}"), *labelled()])
    settings = [*TINY, "backend=torch", "data.text=???", "data.label=${y}", "seed=3"]
    cli("run", "crepe", "--data", "a.csv", *settings, "hydra.run.dir=1.10/${seed}")
    cli("run", "crepe", "--config-path", "1.10/3", "--config-name", "config", "--out", "b", "hydra.run.dir=unused")
    model = trainbook.train("crepe", config_path="1.10/3", config_name="config", out="c")
    for name in ("config.yaml", "model.safetensors"):
        assert len({(tmp_path / run / name).read_bytes() for run in ("1.10/3", "b", "c")}) == 1
    assert model.metrics["test"] == read_json(tmp_path / "1.10/3/metrics.json")["test"]
    assert not (tmp_path / "unused").exists()


@each_recipe
def test_the_settings_of_format_1_can_be_repeated(tmp_path, capsys, recipe):
    with tarfile.open(ROOT / "tests/released/format_1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    folders = [path.parent for path in tmp_path.rglob("run.json") if read_json(path)["recipe"] == recipe]
    if not folders:
        pytest.skip("this recipe is newer than format 1")
    for folder in folders:
        config = compose_settings(find_recipe(recipe), [], files=ConfigFiles(folder, "config"))
        saved = yaml.safe_load((folder / "config.yaml").read_bytes())
        for key, value in saved["train"].items():
            assert attrgetter(f"train.{key}")(config) == value
        warnings = capsys.readouterr().out.count("model.buckets, which no longer exists")
        assert warnings == bool(saved.get("model", {}).get("buckets"))


def test_config_files_through_make(tmp_path):
    write(tmp_path / "my dir/a.yaml", "seed: 41")
    arguments = f"ARGS=--config-path '{tmp_path}/my dir' --config-name a --cfg job"
    command = ["make", "-s", "run", "RECIPE=crepe", arguments, f"PYTHON={sys.executable}"]
    assert "seed: 41" in subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout


APP = """
from dataclasses import dataclass
import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from trainbook.catalog import find_recipe
from trainbook.common.config.compose import compose_settings
from trainbook.common.config.files import ConfigFiles
from pathlib import Path

@dataclass
class Own:
    number: int = 1

ConfigStore.instance().store("config", Own)

@hydra.main(config_name="config", version_base="1.2")
def main(own):
    config = compose_settings(find_recipe("crepe"), [f"train.epochs={own.number}"], files=ConfigFiles(Path("my")))
    print("got", config.seed, config.train.epochs, HydraConfig.get().job.name, hydra.version.getbase())
    assert hydra.compose("config").number == 1

main()
"""


def test_inside_another_hydra_app(tmp_path):
    write(tmp_path / "app.py", APP)
    write(tmp_path / "my/config.yaml", "seed: 8")
    app = subprocess.run([sys.executable, "app.py", "-m", "number=2,3"], cwd=tmp_path, capture_output=True, text=True)
    assert "got 8 2 app 1.2" in app.stdout and "got 8 3 app 1.2" in app.stdout and not app.returncode, app.stderr
