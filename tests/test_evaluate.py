"""Scoring a finished run on other rows, and keeping the user's columns in predictions."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, f1_score, r2_score

import trainbook
from trainbook.catalog import find_recipe, write_sample

from .astro_npy import conftest as astro
from .conftest import require_backend
from .crepe.conftest import TINY, labelled
from .gluon_module import conftest as gluon
from .helpers import parse_csv, read_csv, read_json, snapshot, write_csv, write_idx
from .image_pair import conftest as pair

SETTINGS = {
    "crepe": [*TINY, "backend=torch"],
    "linreg": ["backend=torch"],
    "image_pair": [*pair.TINY, "backend=torch"],
    "astro_npy": astro.TINY,
    "gluon_module": gluon.TINY,
}
TABLES = {
    "crepe": [("text", "label"), *labelled()],
    "linreg": [("area", "age", "y"), *np.random.default_rng(0).normal(size=(150, 3)).tolist()],
}


def training_and_test(sample):
    """The sample, less some rows that are moved to a test set."""
    if sample.is_file():
        header, *lines = sample.read_text("utf-8").splitlines(keepends=True)[:201]
        (test := sample.with_stem("later")).write_text("".join([header, *lines[-40:]]), "utf-8")
        sample.write_text("".join([header, *lines[:-40]]), "utf-8")
        return sample, test
    for folder in sample.iterdir():
        (moved := sample.with_name("later") / folder.name).mkdir(parents=True)
        files = sorted(folder.iterdir())
        for file in files[:8]:
            shutil.move(file, moved)
        for file in files[40:]:
            file.unlink()
    return sample, sample.with_name("later")


@pytest.mark.parametrize("recipe", SETTINGS)
def test_a_runs_own_test_set_gives_its_scores(cli, recipe, tmp_path):
    if recipe == "gluon_module":
        require_backend("mxnet")
    if recipe in TABLES:
        sample = write_csv(tmp_path / "table.csv", TABLES[recipe])
    else:
        sample = write_sample(find_recipe(recipe), tmp_path / "sample")
    data, test = training_and_test(sample)
    cli(
        "run",
        recipe,
        "--data",
        data,
        "--test-data",
        test,
        "--out",
        "run",
        *SETTINGS[recipe],
        "baseline.classical=false",
    )
    before, trained = snapshot(tmp_path / "run"), read_json(tmp_path / "run/metrics.json")

    printed = cli("evaluate", "run", test, "--out", "again").out
    again = read_json(tmp_path / "again/metrics.json")
    are_all_new = recipe != "gluon_module"  # some of its tiny digits are near-copies of others
    assert (again["test_new"]["rows"] == again["rows"]["test"]) == are_all_new
    assert ("not trained on any of these rows" in printed) == are_all_new
    assert again["test"] == pytest.approx(trained["test"], rel=1e-5)
    assert again["baselines"]["trivial"] == pytest.approx(trained["baselines"]["trivial"])
    assert (again["rows"]["test"], again["trained_on"]) == (trained["rows"]["test"], 0)
    then, now = (read_csv(tmp_path / name / "predictions.csv") for name in ("run", "again"))
    assert [(row["input"], row["truth"]) for row in then] == [(row["input"], row["truth"]) for row in now]
    assert "Test scores" in (tmp_path / "again/report.html").read_text("utf-8")

    assert "The run was trained on" in cli("evaluate", "run", data, "--out", "seen").out
    learnt = trained["rows"]["train"] + (trained["rows"]["validation"] if recipe == "image_pair" else 0)
    assert read_json(tmp_path / "seen/metrics.json")["trained_on"] == learnt
    assert snapshot(tmp_path / "run") == before


@pytest.fixture(scope="module")
def texts(tmp_path_factory):
    frame = pd.DataFrame(labelled(), columns=["note", "kind"]).assign(ticket=lambda frame: frame.index)
    settings = [*SETTINGS["crepe"], "data.text=note", "data.label=kind", "train.epochs=2"]
    return trainbook.train("crepe", frame, *settings, out=tmp_path_factory.mktemp("evaluate") / "run")


@pytest.fixture
def march():
    return pd.DataFrame(labelled(90, filler="klmnop"), columns=["note", "kind"]).assign(ticket=range(90))


@pytest.mark.filterwarnings("ignore:Do not trust")
class TestTexts:
    def test_columns_and_classes_go_by_name(self, texts, march):
        some = march[march.kind != "fruit"]
        predicted = texts.predict(some).prediction
        metrics = texts.evaluate(some.assign(kind=some.kind.str.upper())[["ticket", "kind", "note"]])
        expected = accuracy_score(some.kind, predicted), f1_score(some.kind, predicted, average="macro")
        assert tuple(metrics["test"].values()) == pytest.approx(expected)
        assert metrics["intervals"]["accuracy"][0] <= expected[0] <= metrics["intervals"]["accuracy"][1]
        assert texts.evaluate(some.rename(columns={"kind": "truth"}), "data.label=truth")["test"] == metrics["test"]

    def test_a_class_that_the_model_lacks_is_refused_or_counted(self, texts, march):
        march.loc[:4, "kind"], march.loc[5, "kind"], march.loc[6, "note"] = "car", "", ""
        with pytest.raises(trainbook.UserError, match="no class for these labels: car"):
            texts.evaluate(march)
        with pytest.warns(UserWarning, match="5 x unknown class; 1 x no label; 1 x empty text"):
            metrics = texts.evaluate(march, "data.on_bad=skip")
        assert metrics["rows"] == {"test": 83, "skipped": 7}
        assert metrics["test"] == texts.evaluate(march[7:])["test"]

    def test_a_folder_in_use_is_left_alone(self, cli, texts, march):
        march.to_csv("march.csv", index=False)
        assert "already holds" in cli("evaluate", texts.folder, "march.csv", "--out", texts.folder, status=2).err
        assert (
            "does not take train.epochs" in cli("evaluate", texts.folder, "march.csv", "train.epochs=1", status=2).err
        )

    def test_kept_columns_stay_with_their_rows(self, cli, texts):
        rows = [
            ("007", "an apple", "=1+1"),
            (),
            ("008", "", "b"),
            ("009", "too", "many", "cells"),
            ("010", "a saw", "c"),
        ]
        path = write_csv(Path("new.csv"), [("March tickets",), ("ID", "note", "remark"), *rows], delimiter=";")
        found = parse_csv(cli("predict", texts.folder, path, "--keep", "id,remark", "data.on_bad=skip").out)
        assert list(found[0])[:4] == ["input", "ID", "remark", "prediction"]
        assert [(row["ID"], row["remark"], bool(row["prediction"])) for row in found] == [
            ("007", "'=1+1", True),
            ("008", "b", False),
            ("", "", False),
            ("010", "c", True),
        ]
        assert texts.predict(path, "data.on_bad=skip", keep=["ID"]).ID.tolist() == ["007", "008", "", "010"]
        with pytest.raises(trainbook.UserError, match="only from one table"):
            texts.predict(["an apple"], keep="id")
        with pytest.raises(trainbook.UserError, match="has its own prediction"):
            texts.predict(pd.DataFrame({"note": ["an apple"], "prediction": ["x"]}), keep="prediction")


def test_a_regression_is_scored_on_any_number_of_rows(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"area": rng.normal(size=3000), "town": rng.choice(["York", "Hull"], 3000)})
    frame["price"] = frame.area + (frame.town == "York") + rng.normal(size=3000)
    model = trainbook.train("linreg", frame[:100], "data.target=price", "backend=torch", out=tmp_path / "run")
    model = trainbook.load(model.folder, "train.batch_size=64")
    later = frame[100:]
    errors = (model.predict(later).prediction - later.price).abs()
    metrics = model.evaluate(later[["price", "town", "area"]], out=tmp_path / "later")
    assert metrics == read_json(tmp_path / "later/metrics.json")
    assert metrics["test"]["r2"] == pytest.approx(r2_score(later.price, model.predict(later).prediction))
    assert model.evaluate(later[:1])["test"]["mae"] == pytest.approx(errors.iloc[0])
    with pytest.warns(UserWarning, match="trained on 10 of these 30 rows"):  # the refit saw the held-out rows too
        model.evaluate(frame[90:120])
    with pytest.raises(trainbook.UserError, match="price"):
        model.evaluate(later.drop(columns="price"))


@pytest.mark.parametrize("recipe", ["crepe", "linreg", "image_pair"])
def test_new_rows_may_lack_the_runs_group_column(recipe, tmp_path):
    if recipe in TABLES:
        frame = pd.DataFrame(TABLES[recipe][1:], columns=TABLES[recipe][0])[:60]
    else:
        sample = write_sample(find_recipe(recipe), tmp_path / "sample")
        pairs = pd.read_csv(sample).iloc[:60, :2].map(lambda name: str(sample.parent / name))
        frame = pairs.assign(y=np.arange(60.0))
    settings = [*SETTINGS[recipe], "data.group=who", "train.epochs=1", "baseline.classical=false"]
    frame = frame.assign(who=np.arange(len(frame)) // 3)
    model, later = trainbook.train(recipe, frame[:45], *settings, out=tmp_path / "run"), frame[45:]
    with pytest.warns(UserWarning, match="no column for the run's data.group=who"):
        without = model.evaluate(later.drop(columns="who"))
    assert without["test"] == model.evaluate(later)["test"]
    assert without["intervals"] == model.evaluate(later, "data.group=null")["intervals"]
    with pytest.raises(trainbook.UserError, match="whom"):
        model.evaluate(later, "data.group=whom")


def test_targets_that_have_moved_are_not_confused(tmp_path):
    sample = write_sample(find_recipe("image_pair"), tmp_path / "sample")
    pairs = pd.read_csv(sample).iloc[:40, :2].map(lambda name: str(sample.parent / name))
    frame = pairs.assign(dx=np.arange(40.0), dy=np.arange(40.0) % 7)
    model = trainbook.train("image_pair", frame[:30], *SETTINGS["image_pair"], "data.target=3,4", out=tmp_path / "run")
    moved = frame[30:].iloc[:, [0, 1, 3, 2]]
    expected = model.evaluate(frame[30:])["test"]
    assert model.evaluate(moved)["test"] == model.evaluate(moved, "data.target=dx,dy")["test"] == expected
    with pytest.raises(trainbook.UserError, match="predicts dx, dy, and these settings find dy, dx"):
        model.evaluate(moved, "data.target=3,4")
    moved.to_csv(tmp_path / "bare.csv", header=False, index=False)
    with pytest.raises(trainbook.UserError, match="data.target"):
        model.evaluate(tmp_path / "bare.csv")
    assert model.evaluate(tmp_path / "bare.csv", "data.target=4,3")["test"] == expected


def test_one_class_folder_or_one_idx_file_is_enough(cli, mx, tmp_path):
    images, labels = np.random.default_rng(0).integers(256, size=(60, 8, 8)), np.arange(60) % 2
    for name, rows in (("train", slice(50)), ("t10k", slice(50, 60))):
        write_idx(tmp_path / f"idx/{name}-images-idx3-ubyte", images[rows])
        write_idx(tmp_path / f"idx/{name}-labels-idx1-ubyte", labels[rows])
    cli("run", "gluon_module", "--data", "idx", "--out", "run", *gluon.TINY)
    model = trainbook.load("run")
    assert model.evaluate("idx/t10k-images-idx3-ubyte")["test"] == model.metrics["test"]

    from PIL import Image

    (tmp_path / "later/1").mkdir(parents=True)
    for row in range(51, 60, 2):
        Image.fromarray(images[row].astype(np.uint8)).save(tmp_path / f"later/1/{row}.png")
    assert model.evaluate("later")["test"]["accuracy"] == (model.predict("later").prediction == "1").mean()
