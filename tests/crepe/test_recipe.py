import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import yaml
from scipy.special import softmax
from sklearn.metrics import accuracy_score, f1_score, log_loss

from trainbook.catalog import find_recipe, write_sample
from trainbook.common.paths import ROOT
from trainbook.common.training.checkpoint import load_arrays

from ..conftest import require_backend
from ..helpers import chances, parse_csv, read_csv, read_json, shown, write_csv
from .conftest import RECIPE, TINY_NGRAMS, TINY_PAPER, labelled, load, module


def test_the_sample_is_learned_and_the_folder_keeps_its_contract(backend, cli, tmp_path):
    outcome = cli("run", RECIPE, f"backend={backend}", "device=cpu", "train.epochs=3")
    (run,) = (tmp_path / "runs" / RECIPE).iterdir()
    metrics, rows = read_json(run / "metrics.json"), read_csv(run / "predictions.csv")
    truth, guess = [row["truth"] for row in rows], [row["prediction"] for row in rows]

    assert metrics["baselines"]["trivial"]["accuracy"] + 0.5 < metrics["test"]["accuracy"] < 0.99
    assert 0.75 < metrics["baselines"]["classical"]["accuracy"] < metrics["test"]["accuracy"] - 0.05
    assert metrics["test"] == pytest.approx(
        {"accuracy": accuracy_score(truth, guess), "macro_f1": f1_score(truth, guess, average="macro")}
    )
    assert [metrics[key] for key in ("format", "recipe", "backend", "device")] == [4, RECIPE, backend, "cpu"]
    assert sum(metrics["rows"].values()) == 2400
    assert metrics["rows"]["test"] == len({row["input"] for row in rows}) == len(rows)
    assert metrics["rows"]["skipped"] == len(read_csv(run / "skipped.csv"))
    assert all(row["input"].startswith(f"reviews_{row['truth']}_5.json:") for row in rows)
    np.testing.assert_allclose(chances(rows).sum(axis=1), 1, atol=1e-6)
    assert (run / "metrics.json").stat().st_mtime_ns == max(path.stat().st_mtime_ns for path in run.iterdir())
    assert "auto" not in (run / "config.yaml").read_text().replace("split: auto", "")  # the split itself is saved
    recorded = yaml.safe_load((run / "config.yaml").read_text())["train"]
    assert {name for name in recorded if recorded[name] is None} == {"patience", "max_minutes", "replay"}

    assert "generated" in outcome.out and shown(metrics, "accuracy") in outcome.out and not outcome.err
    suggested = shlex.split(outcome.out.splitlines()[-1].removeprefix("Predict:"))
    assert len(parse_csv(cli(*suggested[suggested.index("predict") :]).out)) == 5


def test_a_moved_folder_predicts_what_it_scored_without_its_data(cli, train, table, tmp_path, monkeypatch):
    run = shutil.move(train(table, "text.length=20", "text.reverse=false", "text.lowercase=false"), tmp_path / "moved")
    table.unlink()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "empty"))
    (tmp_path / "new.txt").write_text("\n".join(text for text, _ in labelled()))
    cli("predict", run, "new.txt", "--out", "deep/out.csv")
    predicted, scored = read_csv(tmp_path / "deep/out.csv"), read_csv(run / "predictions.csv")
    assert list(predicted[0]) == ["input", "prediction", "p_fruit", "p_pet", "p_tool"]
    np.testing.assert_allclose(
        chances([predicted[int(row["input"]) - 1] for row in scored]), chances(scored), atol=2e-6
    )


def test_the_saved_weights_are_those_of_the_best_epoch(cli, train, tmp_path):
    # The validation labels are wrong, so the more the network learns, the worse they score.
    rows = labelled(300)
    write_csv(tmp_path / "d/train.csv", rows[:240])
    valid = write_csv(tmp_path / "d/val.csv", [(rows[row][0], rows[row - 1][1]) for row in range(240, 300)])
    run = train(tmp_path / "d", "train.epochs=8", "train.lr=0.01", "model.ngrams=0")
    history = [(float(e["validation_accuracy"]), -float(e["validation_loss"])) for e in read_csv(run / "history.csv")]
    temperature = float(load_arrays(run / "model.safetensors")[1]["temperature"])
    uncalibrated = softmax(temperature * np.log(chances(parse_csv(cli("predict", run, valid).out))), axis=1)
    loss = log_loss([label for _, label in rows[239:299]], uncalibrated)
    assert loss == pytest.approx(-max(history)[1], rel=1e-3)
    assert loss != pytest.approx(-history[-1][1], rel=0.1)


def test_chinese_is_learned_by_the_network_and_the_baseline(train, tmp_path):
    filler = "".join(map(chr, range(0x4E00, 0x4E00 + 400)))
    rows = labelled(600, {"体育": ["足球", "篮球"], "财经": ["股票", "银行"]}, filler, space="")
    run = train(write_csv(tmp_path / "a.csv", rows), "baseline.classical=true", "train.epochs=8", "model.filters=128")
    metrics = read_json(run / "metrics.json")
    assert metrics["test"]["accuracy"] > 0.9 and metrics["baselines"]["classical"]["accuracy"] > 0.9
    assert read_json(run / "model.json")["kernel"] == 2


def test_the_alphabet_comes_from_the_training_rows_alone(tmp_path):
    write_csv(tmp_path / "train.csv", labelled())
    write_csv(tmp_path / "test.csv", [("ЖЖЖ apple", "fruit"), ("ЖЖЖ mango", "fruit")])
    assert "ж" not in load(tmp_path).spec.characters


def test_a_body_under_two_titles_stays_on_one_side_unless_it_is_boilerplate(tmp_path):
    rows = [(label, title, text) for text, label in labelled() for title in ("One", "Two")]
    split = load(write_csv(tmp_path / "a.csv", [("label", "title", "body"), *rows])).split
    assert len(split.test) == 60 and not {rows[row][2] for row in split.train} & {rows[row][2] for row in split.test}

    rows = [(label, text, "sent from my phone") for text, label in labelled()]
    assert len(load(write_csv(tmp_path / "b.csv", [("label", "title", "body"), *rows])).split.test) == 30


def test_awkward_rows_are_all_accounted_for(train, tmp_path):
    extra = [("NA", "pet"), ("null", "pet"), ("12345", "pet"), ("  ", "pet"), ("stray", "")]
    extra += [("twice", "pet"), (" TWICE", "Pet"), ("both", "pet"), ("both", "tool")]
    run = train(write_csv(tmp_path / "a.csv", [("text", "label"), *extra, *labelled()]))
    assert sum(read_json(run / "metrics.json")["rows"].values()) == 159
    assert [tuple(row.values()) for row in read_csv(run / "skipped.csv")] == [
        ("4", "empty text"),
        ("5", "no label"),
        ("7", "repeat of an earlier row"),
    ]
    assert [tuple(row.values()) for row in read_csv(run / "conflicts.csv")] == [
        ("8", "pet", "both"),
        ("9", "tool", "both"),
    ]
    assert "another label" in train.out


def test_labels_stay_text_everywhere(train, tmp_path):
    names = {"fruit": "<script>alert(1)</script>", "tool": "=1+1", "pet": "\x1b[2J$\\frac$[/b]"}
    rows = [(f"<img src=x> {text}", names[label]) for text, label in labelled()]
    run = train(
        write_csv(tmp_path / "a.csv", [("text", "label"), *rows]), "train.epochs=1", "train.lr=1e-9", "model.ngrams=0"
    )
    page = (run / "report.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;" in page and "&lt;img src=x&gt;" in page
    assert not re.search(r"<script|<img src=x|https?://", page)
    assert "'=1+1" in {row["truth"] for row in read_csv(run / "predictions.csv")}
    assert "\x1b" not in train.out


def test_a_network_that_learns_nothing_says_so(train, tmp_path):
    rows = [(text, "rare" if number % 10 == 0 else "usual") for number, (text, _) in enumerate(labelled())]
    run = train(write_csv(tmp_path / "a.csv", rows))
    assert "no better than the trivial" in train.out
    assert "no better than the trivial" in (run / "report.html").read_text(encoding="utf-8")


def test_without_test_rows_the_scores_are_null(train, table):
    run = train(table, "data.test_fraction=0", "data.validation_fraction=0", "baseline.classical=true")
    metrics = read_json(run / "metrics.json")
    assert metrics["test"] == {"accuracy": None, "macro_f1": None} and metrics["best_epoch"] == 2


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        ("text,label\na,x\nb,x\n", [], "single class (x)"),
        ('text,label\na,x\n"b,y\nc,x\n', [], "line 3: a quote opens"),
        ("text,label\na,x\nb,y\n", [], "No rows are left to test on"),
        ("text,label\n,x\n,y\n", [], "empty text"),
        ("text,label\nмир,x\nдом,x\nкот,y\nлес,y\n", ["text.alphabet=paper"], "covers only 0%"),
        ("", ["model.name=paper", "text.length=122"], "at least 123"),
    ],
)
def test_bad_input_leaves_no_folder(cli, tmp_path, content, settings, message):
    (tmp_path / "a.csv").write_text(content, encoding="utf-8")
    assert message in cli("run", RECIPE, "--data", "a.csv", *settings, status=2).err
    assert not (tmp_path / "runs").exists()


def test_the_shortest_length_of_the_papers_network_works(backend, train, table):
    assert (train(table, f"backend={backend}", "text.length=123", base=TINY_PAPER) / "metrics.json").exists()


def test_divergence_exits_1(backend, cli, table, tmp_path):
    outcome = cli(
        "run", RECIPE, "--data", table, "--out", "r", *TINY_NGRAMS, f"backend={backend}", "train.lr=1e30", status=1
    )
    assert "diverged" in outcome.err and not (tmp_path / "r/metrics.json").exists()


def test_bf16_governs_training_alone(mixed, cli, train, table):
    run, full = (train(table, "backend=torch", f"precision={name}", out=name) for name in ("bf16", "fp32"))
    assert (run / "model.safetensors").read_bytes() != (full / "model.safetensors").read_bytes()
    predicted, scored = parse_csv(cli("predict", run, table, "backend=torch").out), read_csv(run / "predictions.csv")
    np.testing.assert_allclose(
        chances([predicted[int(row["input"]) - 1] for row in scored]), chances(scored), atol=2e-6
    )


def test_predict_keeps_a_row_for_each_input_and_loses_no_file(cli, train, table, tmp_path):
    run = train(table)
    (tmp_path / "new.jsonl").write_text('{"text": "apple"}\n{"text": \n{"text": ""}\n{"text": "кот \\ud83d"}\n')
    stopped = cli("predict", run, "new.jsonl", status=2)
    assert "line 2" in stopped.err and not stopped.out
    outcome = cli("predict", run, "new.jsonl", "data.on_bad=skip")
    rows = [(row["input"], bool(row["prediction"])) for row in parse_csv(outcome.out)]
    assert rows == [("1", True), ("2", False), ("3", False), ("4", True)]
    assert "Do not trust 1" in outcome.err
    assert "would be lost" in cli("predict", run, table, "--out", table, status=2).err
    assert "does not take text.length" in cli("predict", run, table, "text.length=5", status=2).err
    assert "already holds something" in cli("run", RECIPE, "--out", run, status=2).err


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: " | ".join(text.lower().split(" | ")[::-1]),
        lambda text: text,
        lambda text: text.lower()[::-1],
    ],
    ids=["order", "case", "direction"],
)
def test_predict_refuses_edited_preprocessing(cli, train, table, monkeypatch, edit):
    run = train(table)
    monkeypatch.setattr(module("data").CharacterSpec, "in_case", staticmethod(edit))
    assert "no longer gives the answer" in cli("predict", run, table, status=2).err


def test_predict_refuses_weights_that_do_not_fit(backend, cli, train, table, monkeypatch):
    run, model = train(table), module(f"model_{backend}")
    build = model.build
    monkeypatch.setattr(model, "build", lambda spec, outputs: build(replace(spec, filters=5), outputs))
    assert "conv.weight" in cli("predict", run, table, f"backend={backend}", status=2).err
    (run / "model.safetensors").write_bytes(b"cut")
    assert "damaged" in cli("predict", run, table, status=2).err


def test_a_signal_late_in_a_long_text_is_read(backend, cli, train, tmp_path):
    rng = np.random.default_rng(0)
    rows = [("".join(rng.choice(list("abcdefghij "), 1500)) + f" {text}" * 8, label) for text, label in labelled(180)]
    path = write_csv(tmp_path / "long.csv", [("text", "label"), *rows])
    settings = [
        f"backend={backend}",
        "baseline.classical=true",
        "train.epochs=10",
        "train.lr=0.01",
        "train.batch_size=8",
    ]
    whole = read_json(train(path, *settings, "train.crop=1") / "metrics.json")
    assert whole["test"]["accuracy"] > 0.9 and "are cut" not in train.out

    cut = read_json(train(path, *settings, "text.length=200", out="cut") / "metrics.json")
    assert cut["test"]["accuracy"] < 0.7 and cut["baselines"]["classical"]["accuracy"] > 0.9
    assert "180 texts (100%) are cut at text.length=200" in train.out
    assert "180 texts were cut" in cli("predict", "cut", path).err


def test_texts_that_differ_only_after_the_cut_are_no_repeats(tmp_path):
    rows = [("a shared notice " * 20 + text, label) for text, label in labelled()]
    assert not load(write_csv(tmp_path / "a.csv", [("text", "label"), *rows]), "text.length=100").split.skipped


def test_no_setting_of_the_model_redraws_the_split(table):
    settings = [[], ["text.length=9"], ["text.lowercase=false"], ["preset=paper"], ["seed=1"]]
    *same, other = (
        [split.validation.tolist(), split.test.tolist()] for split in (load(table, *each).split for each in settings)
    )
    assert same == [same[0]] * 4 and other != same[0]


def test_a_test_set_whose_labels_are_withheld(cli, table, tmp_path):
    hidden = write_csv(tmp_path / "hidden.csv", [("text", "label"), ("an apple", -1), ("a drill", -1)])
    for settings in ([], ["data.on_bad=skip"]):
        error = cli("check", RECIPE, "--data", table, "--test-data", hidden, *settings, status=2).err
        assert "no real labels" in error and "predict" in error


def test_minimal_learns_on_its_own(tmp_path):
    require_backend("mxnet")
    shutil.copy(ROOT / "recipes" / RECIPE / "minimal.py", tmp_path)
    command = [sys.executable, "-I", "minimal.py", write_sample(find_recipe(RECIPE), tmp_path), "3"]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert float(re.search(r"test accuracy (\S+)", printed)[1]) > 0.7


def test_a_balanced_loss_leaves_the_probabilities_true_to_the_data(backend, train, tmp_path):
    # The texts say nothing about the labels. Balanced, the best loss is ln 2; unbalanced, it would be 0.33.
    rows = [(text, "rare" if number % 10 == 0 else "usual") for number, (text, _) in enumerate(labelled(400))]
    settings = [f"backend={backend}", "train.balance=true", "train.batch_size=16", "model.filters=2", "model.ngrams=0"]
    run = train(write_csv(tmp_path / "a.csv", rows), *settings, "train.lr=0.03")
    assert float(read_csv(run / "history.csv")[-1]["loss"]) == pytest.approx(np.log(2), abs=0.1)
    assert chances(read_csv(run / "predictions.csv"))[:, 0].mean() == pytest.approx(0.1, abs=0.06)
