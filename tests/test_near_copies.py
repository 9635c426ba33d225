"""The rules for near-copies, in whole runs on generated data that recurs by nature or by accident."""

import random
from datetime import date, timedelta

import numpy as np
import pytest
from PIL import Image, ImageDraw
from safetensors.numpy import load_file

from .crepe.conftest import TINY_NGRAMS
from .helpers import load_data, read_json, write_csv

QUICK = ["train.epochs=1", "baseline.classical=false", "device=cpu"]


@pytest.fixture
def train(trainer):
    """Trains crepe, and gives the run's folder."""
    return trainer("crepe", [*TINY_NGRAMS, "backend=torch"])


def words(rng, count):
    return " ".join("".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=7)) for _ in range(count))


def texts(path, rows):
    return write_csv(path, [("text", "label"), *rows])


def arbitrary_rows(count, seed=0):
    rng = random.Random(seed)
    return [(words(rng, 10), rng.choice("ab")) for _ in range(count)]


def with_suffix(rows):
    return [(f"{text} (2)", label) for text, label in rows]


def payments(merchants):
    """A bank statement of 500 rows, with its header. Each merchant has one category."""
    rng = random.Random(0)
    names = [words(rng, 3) for _ in range(merchants)]
    paid = rng.choices(range(merchants), [1 / (rank + 1) for rank in range(merchants)], k=500)
    days = (date(2024, 1, 1) + timedelta(day) for day in range(500))
    rows = [
        (day, f"CARD PAYMENT TO {names[each]} {rng.randrange(10**6)}", "abc"[each % 3])
        for day, each in zip(days, paid, strict=True)
    ]
    return ("date", "text", "label"), rows, paid


@pytest.mark.parametrize("merchants", [12, 120])
@pytest.mark.parametrize("has_test_file", [True, False])
def test_recurring_merchants_are_all_learnt_and_the_new_ones_scored_apart(train, tmp_path, merchants, has_test_file):
    header, rows, paid = payments(merchants)
    path = write_csv(tmp_path / "a.csv", [header, *rows[: 400 if has_test_file else 500]])
    test = ["--test-data", write_csv(tmp_path / "b.csv", [header, *rows[400:]])] if has_test_file else []
    run = train(path, *test)
    metrics = read_json(run / "metrics.json")
    assert metrics["rows"]["skipped"] == 0 and load_file(run / "split.safetensors")["test"].tolist() == [
        *range(400, 500)
    ]
    assert metrics["test_new"]["rows"] == sum(each not in paid[:400] for each in paid[400:])
    assert metrics["test"]["accuracy"] > 0.8 and metrics["verdict"] == "undecided"


def test_each_fold_scores_its_new_rows(train, tmp_path):
    header, rows, paid = payments(120)
    run = train(write_csv(tmp_path / "a.csv", [header, *rows]), "data.folds=4", "train.epochs=1")
    found = [fold["new"]["rows"] for fold in read_json(run / "metrics.json")["folds"]]
    assert found == [
        sum(each not in paid[:start] for each in paid[start : start + 100]) for start in range(100, 500, 100)
    ]


def test_a_letter_is_a_near_copy_however_often_it_was_sent(train, tmp_path):
    rng = random.Random(0)
    letters = [(words(rng, 40), "ab"[number % 2]) for number in range(10)]
    rows = [(f"Dear {words(rng, 2)}, {text}", label) for text, label in letters * 40]
    metrics = read_json(train(texts(tmp_path / "a.csv", rows)) / "metrics.json")
    assert metrics["copies"] == 400 and metrics["verdict"] != "better"


def test_init_and_evaluate_know_near_copies_of_what_was_learnt(cli, train, tmp_path):
    old = arbitrary_rows(200)
    first = train(texts(tmp_path / "old.csv", old), "data.test_fraction=0", "data.validation_fraction=0")
    copies = texts(tmp_path / "copies.csv", with_suffix(old))
    cli("run", "crepe", "--data", copies, "--init", first, "--out", "second", *QUICK)
    cli("evaluate", first, copies, "--out", "scored")
    for name in ("second", "scored"):
        metrics = read_json(tmp_path / name / "metrics.json")
        assert metrics["test_new"]["rows"] == 0 and metrics["verdict"] == "undecided"
    assert (
        load_file(tmp_path / "second/split.safetensors")["test"].tolist()
        == load_data("crepe", copies).split.test.tolist()
    )


def test_a_run_remembers_the_rows_of_those_before_it(cli, train, tmp_path):
    old, later, unseen = (arbitrary_rows(60, seed) for seed in range(3))
    everything = ["data.test_fraction=0", "data.validation_fraction=0"]
    first = train(texts(tmp_path / "old.csv", old), *everything)
    cli(
        "run",
        "crepe",
        "--data",
        texts(tmp_path / "later.csv", later),
        "--init",
        first,
        "--out",
        "second",
        *QUICK,
        *everything,
    )
    mixed = texts(tmp_path / "mixed.csv", with_suffix(old + later + unseen))
    for run, new in ((first, 120), ("second", 60)):
        cli("evaluate", run, mixed, "--out", f"scored{new}")
        assert read_json(tmp_path / f"scored{new}/metrics.json")["test_new"]["rows"] == new


def test_without_the_search_only_exact_copies_are_known(cli, train, tmp_path):
    old = arbitrary_rows(60)
    settings = ["data.test_fraction=0", "data.validation_fraction=0", "data.near_copies=false"]
    run = train(texts(tmp_path / "old.csv", old), *settings)
    cli("evaluate", run, texts(tmp_path / "mixed.csv", old[:25] + with_suffix(old[25:])), "--out", "scored")
    assert read_json(tmp_path / "scored/metrics.json")["test_new"]["rows"] == 35


def test_a_run_without_its_hashes_makes_no_row_new_under_init(cli, train, tmp_path):
    first = train(texts(tmp_path / "old.csv", arbitrary_rows(60)))
    (first / "trained_rows.safetensors").unlink()
    unseen = texts(tmp_path / "unseen.csv", arbitrary_rows(60, seed=1))
    assert "cannot tell" in cli("run", "crepe", "--data", unseen, "--init", first, "--out", "second", *QUICK).out
    assert read_json(tmp_path / "second/metrics.json")["test_new"]["rows"] == 0


def test_a_fixed_camera_loses_no_picture(tmp_path):
    rng = np.random.default_rng(0)
    for subset, count in (("train", 100), ("test", 20)):
        for number in range(2 * count):
            image = Image.new("L", (64, 64), 235)
            x, y = rng.integers(-1, 2, 2)
            ImageDraw.Draw(image).ellipse((10 + x, 10 + y, 54 + x, 54 + y), fill=110)
            ImageDraw.Draw(image).line((20, 24, 23, 29), fill=220 if number % 2 else 110)
            path = tmp_path / subset / ("ok", "scratch")[number % 2] / f"{number}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(np.clip(image + rng.normal(0, 3, (64, 64)), 0, 255).astype(np.uint8)).save(path)
    counts = load_data("gluon_module", tmp_path).split.counts()
    assert counts["train"] + counts["validation"] == 200 and counts["test"] == 40
    counts = load_data("gluon_module", tmp_path / "train").split.counts()
    assert counts == pytest.approx({"train": 140, "validation": 20, "test": 40, "skipped": 0}, rel=0.6)


def test_placeholders_do_not_hide_the_other_near_copies(tmp_path):
    rng = np.random.default_rng(0)
    for number in range(40):
        folder = tmp_path / "ab"[number % 2]
        folder.mkdir(exist_ok=True)
        image = Image.fromarray(rng.integers(0, 256, (16, 16, 3), np.uint8)).resize((128, 128), Image.BICUBIC)
        image.save(folder / f"{number}.jpg", quality=92)
        image.crop((2, 2, 126, 126)).resize((85, 85), Image.BILINEAR).save(folder / f"{number}_web.jpg", quality=50)
    placeholder = Image.new("RGB", (128, 96), "lightgrey")
    ImageDraw.Draw(placeholder).text((20, 40), "No image available", fill="black")
    for number in range(60):
        placeholder.save(tmp_path / "a" / f"missing{number}.jpg")
    data = load_data("gluon_module", tmp_path)
    tested = {data.rows.names[row].replace("_web", "") for row in data.split.test}
    trained = {data.rows.names[row].replace("_web", "") for row in data.split.train}
    assert len(data.split.copied_rows()) == 80 and tested and not tested & trained


def test_a_table_with_its_newest_rows_first_is_tested_on_those(tmp_path):
    values = np.random.default_rng(0).normal(size=(100, 2))
    rows = [(date(2024, 6, 1) - timedelta(row), x, y) for row, (x, y) in enumerate(values)]
    path = write_csv(tmp_path / "a.csv", [("date", "x", "y"), *rows])
    assert load_data("linreg", path, "data.target=y", "data.split=ordered").split.test.tolist() == [*range(20)]


@pytest.mark.parametrize("near_copies", ["true", "false"])
def test_a_pair_is_new_only_if_both_of_its_images_are(cli, tmp_path, near_copies):
    rng = np.random.default_rng(0)
    for number in range(60):
        Image.fromarray(rng.integers(0, 256, (16, 16), np.uint8)).save(tmp_path / f"{number}.png")

    def pairs(name, numbers):
        rows = [(f"{first}.png", f"{second}.png", rng.normal()) for first, second in numbers]
        return write_csv(tmp_path / name, [("first", "second", "y"), *rows])

    learnt = pairs("learnt.csv", [(number, number + 20) for number in range(20)])
    settings = [
        "model.width=4",
        "data.test_fraction=0",
        "data.validation_fraction=0",
        f"data.near_copies={near_copies}",
    ]
    cli("run", "image_pair", "--data", learnt, "--out", "run", *QUICK, *settings)
    later = pairs("later.csv", [(0, 40), (41, 1), (22, 2), *((number, number + 1) for number in range(50, 60, 2))])
    cli("evaluate", "run", later, "--out", "scored")
    assert read_json(tmp_path / "scored/metrics.json")["test_new"]["rows"] == 5
