import shutil
import sys

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file

import trainbook

from ..helpers import (
    chances,
    exported,
    load_data,
    parse_csv,
    read_csv,
    read_json,
    results,
    stop_after_first_epoch,
    write_csv,
)
from .conftest import RECIPE, module, save_model


def listed(folders):
    return [(path.relative_to(folders.parent).as_posix(), path.parent.name) for path in sorted(folders.glob("*/*"))]


@pytest.mark.parametrize("header", [[], [("file", "colour")]])
def test_a_table_trains_and_predicts_as_its_folders_do(cli, train, folders, tmp_path, header):
    table = write_csv(tmp_path / "list.csv", [*header, *listed(folders)])
    from_table, from_folders = train(table, "train.epochs=2"), train(folders, "train.epochs=2")
    assert results(from_table)[:2] == results(from_folders)[:2]
    unlabelled = write_csv(tmp_path / "new.csv", [("id", "path"), (1, "photos\\red/03.png"), (2, "photos/blue/00.png")])
    predicted = parse_csv(cli("predict", from_table, unlabelled, "--keep", "path").out)
    assert [row["prediction"] for row in predicted] == ["red", "blue"] and predicted[1]["path"] == "photos/blue/00.png"


def test_a_tables_bad_rows_are_named_or_skipped(cli, folders, tmp_path):
    rows = [("image", "label"), ("photos/gone.png", "red"), ("a", "b", "c"), *listed(folders)]
    table = write_csv(tmp_path / "lists/list.csv", rows)
    said = cli("check", RECIPE, "--data", table, f"data.root={tmp_path}", status=2).err
    assert "2 rows cannot be used" in said and "line 2: " in said and "gone.png does not exist" in said
    assert sorted(load_data(RECIPE, table, f"data.root={tmp_path}", "data.on_bad=skip").split.skipped) == [0, 1]


def test_a_label_column_is_not_guessed_and_a_test_table_uses_the_same_one(cli, folders, tmp_path):
    rows = [(name, label, "x") for name, label in listed(folders)]
    table = write_csv(tmp_path / "a.csv", [("path", "colour", "note"), *rows[::2]])
    test = write_csv(tmp_path / "b.csv", [("note", "colour", "path"), *(row[::-1] for row in rows[1::2])])
    assert "data.label" in cli("check", RECIPE, "--data", table, "data.header=true", status=2).err
    data = load_data(RECIPE, table, "data.label=colour", test=test)
    assert data.task.spell(data.truth[data.split.test]) == [label for _, label, _ in rows[1::2]]


def test_evaluate_needs_no_model_and_takes_a_table_with_a_repeated_path(train, folders, model, tmp_path):
    trained = trainbook.load(train(folders, "train.epochs=1"))
    shutil.rmtree(model)
    table = write_csv(tmp_path / "a.csv", [("path", "label"), *listed(folders)[:3], ("photos/blue/00.png", "red")])
    assert trained.evaluate(table)["test"]["accuracy"] == 3 / 4


def test_init_starts_from_the_tuned_weights_with_images_of_another_size(train, folders, model):
    first = train(folders, "train.epochs=2", "data.validation_fraction=0", "model.tune_all=true")
    shutil.rmtree(model)
    for path in folders.glob("*/*"):
        Image.open(path).resize((100, 80)).save(path)
    second = train(folders, "train.epochs=1", "--init", first)
    weights = [load_file(run / "model.safetensors")["backbone.conv1.0.weight"] for run in (first, second)]
    assert np.array_equal(*weights) and read_json(second / "metrics.json")["test"]["accuracy"] == 1


@pytest.mark.parametrize("stops", [1, 2])
def test_a_resumed_run_equals_an_unbroken_one(cli, train, folders, model, tmp_path, monkeypatch, stops):
    settings = ["device=cpu", "precision=fp32", "data.validation_fraction=0", "data.flip=true", "train.balance=true"]
    settings.append("train.epochs=3")
    unbroken = train(folders, *settings)
    with monkeypatch.context() as patch:
        stop_after_first_epoch(patch)
        cli("run", RECIPE, "--data", folders, "--out", "stopped", "model.name=model", *settings, status=130)
        model.rename(tmp_path / "moved")
        for _ in range(stops - 1):
            cli("resume", "stopped", status=130)
    monkeypatch.chdir(folders)
    cli("resume", tmp_path / "stopped")
    assert results(tmp_path / "stopped") == results(unbroken)


def test_a_resumed_run_also_stops_where_the_head_is_enough(cli, folders, model, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        stop_after_first_epoch(patch)
        cli("run", RECIPE, "--data", folders, "--out", "stopped", f"model.name={model}", status=130)
    cli("resume", "stopped")
    assert len(read_csv(tmp_path / "stopped/history.csv")) == 1


def test_a_run_needs_no_model_to_predict_or_export_and_keeps_its_licence(cli, train, folders, model):
    run = train(folders, "data.flip=true", "data.size=32x64", "train.epochs=1")
    assert "licence: cc-by-nc-4.0" in train.out
    shutil.rmtree(model)
    predicted, (answer, described) = parse_csv(cli("predict", run, folders).out), exported(cli, run)
    assert (described["height"], described["width"], described["pretrained_licence"]) == (16, 16, "cc-by-nc-4.0")
    batch = np.array([Image.open(folders / row["input"]) for row in predicted]).transpose(0, 3, 1, 2) / 255
    np.testing.assert_allclose(answer(batch), chances(predicted), atol=1e-4)


def test_a_transformer_takes_its_own_size_or_a_chosen_one(train, folders, tmp_path):
    name = f"model.name={save_model(tmp_path / 'vit', 'test_vit')}"
    assert load_data(RECIPE, folders, name).spec.network_size == [160, 160]
    assert read_json(train(folders, name, "data.size=32") / "metrics.json")["test"]["accuracy"] == 1


def test_a_model_on_the_hub_is_fetched_as_two_files(train, folders, model, monkeypatch):
    asked = set()

    def download(repository, file):
        asked.add((repository, file))
        return model / file

    monkeypatch.setattr(module("pretrained"), "hf_hub_download", download)
    assert results(train(folders, "model.name=someone/net", "train.epochs=1")) == results(
        train(folders, "train.epochs=1")
    )
    assert asked == {("someone/net", "config.json"), ("someone/net", "model.safetensors")}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("test_resnet", "model.safetensors could not be downloaded"),
        ("someone/net", "config.json could not be downloaded"),
        ("resnet18.a1_in1", "Did you mean resnet18.a1_in1k?"),
        ("photos", "has no config.json"),
    ],
)
def test_a_model_that_cannot_be_had_leaves_no_folder(cli, folders, tmp_path, name, message):
    assert message in cli("run", RECIPE, "--data", folders, f"model.name={name}", status=2).err
    assert not (tmp_path / "runs").exists()


def test_without_timm_the_message_gives_the_pip_command(cli, monkeypatch):
    for name in ("data", "pretrained"):
        monkeypatch.delitem(sys.modules, module(name).__name__)
    monkeypatch.setitem(sys.modules, "timm", None)
    assert "comes with the extra timm. Run: " in cli("check", RECIPE, status=2).err


def test_minimal(folders, model, tmp_path, capsys):
    shutil.copytree(folders / "red", tmp_path / "held/red")
    module("minimal").main(folders, tmp_path / "held", f"local-dir:{model}", steps=4)
    assert "test accuracy 1.000 on 20" in capsys.readouterr().out


def test_folds_share_their_frozen_features(train, folders, monkeypatch):
    loop = module("train_torch")
    passes = []

    def counting(*arguments, compute=loop.compute_features):
        passes.append(arguments[-1])
        return compute(*arguments)

    monkeypatch.setattr(loop, "compute_features", counting)
    shared = read_csv(train(folders, "data.folds=3", "train.epochs=1") / "fold_predictions.csv")
    assert len(passes) == 2  # for the folds, and for the run's own model

    def separately(run, compute):
        return compute(run.data.split.train), compute(run.data.split.validation)

    monkeypatch.setattr(loop.TorchRun, "frozen_features", separately)
    apart = read_csv(train(folders, "data.folds=3", "train.epochs=1") / "fold_predictions.csv")
    assert chances(shared) == pytest.approx(chances(apart), abs=0.01)
