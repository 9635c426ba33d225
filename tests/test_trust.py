"""After the first score: when to trust a prediction, and which labels are wrong."""

import json
import shlex
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

import trainbook
from trainbook.common.suggestions import repeat_with
from trainbook.common.tasks.multilabel import MultiLabel

from .conftest import require_backend
from .crepe.conftest import TINY_NGRAMS, labelled
from .helpers import chances, column, parse_csv, read_csv, read_json, write_csv

HEADER = ("text", "label")
ROWS = labelled(360)
CHANGED = range(0, 300, 11)
NOISY = [(text, ROWS[row + 1][1] if row in CHANGED else label) for row, (text, label) in enumerate(ROWS[:300])]
VAGUE = [(f"{first} {second}", label) for (first, label), (second, _) in zip(ROWS[300:330], ROWS[331:], strict=False)]
OFF_TOPIC = [("xyz uvw", "other"), ("zzz", "other"), ("a kitten", "other")]
SETTINGS = [*TINY_NGRAMS, "train.epochs=1", "backend=torch"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    require_backend("torch")
    folder = tmp_path_factory.mktemp("trust")
    data = write_csv(folder / "a.csv", [HEADER, *NOISY])
    test = write_csv(folder / "b.csv", [HEADER, *ROWS[300:], *VAGUE, ROWS[1]])
    settings = [*SETTINGS, "data.folds=3", "data.near_copies=false"]
    return trainbook.train("crepe", data, *settings, test_data=test, out=folder / "run")


def test_coverage_is_that_of_the_predictions(model):
    rows = read_csv(model.folder / "predictions.csv")
    for key, chosen in (("coverage", rows), ("coverage_new", [row for row in rows if row["new"] == "true"])):
        is_right = np.array([row["truth"] == row["prediction"] for row in chosen])
        for entry in model.metrics[key]:
            is_answered = chances(chosen).max(axis=1) >= entry["min_confidence"]
            assert entry["answered"] == pytest.approx(is_answered.mean())
            if is_answered.sum() < 10:
                continue
            exact = binomtest(is_right[is_answered].sum(), is_answered.sum())
            assert entry["accuracy"] == pytest.approx(exact.statistic)
            assert entry["interval"] == pytest.approx(exact.proportion_ci(), abs=0.02)
    assert model.metrics["coverage"][0]["answered"] > model.metrics["coverage"][-1]["answered"]
    assert "Above a confidence of 0.9, it answers" in (model.folder / "report.html").read_text("utf-8")


def test_predict_leaves_unsure_rows_empty_and_gives_the_top_classes(model, cli, tmp_path):
    texts = [text for text, _ in ROWS[300:310] + VAGUE]
    plain = model.predict(texts)
    probabilities = plain.filter(like="p_").rename(columns=lambda name: name[2:])
    level = probabilities.max(axis=1).median()
    found = model.predict([*texts, ""], f"min_confidence={level}", "top=2")
    assert list(found)[1:] == ["prediction", "confidence", "top_1", "top_1_probability", "top_2", "top_2_probability"]
    assert found.iloc[-1, 1:].isna().all()
    for row, each in probabilities.iterrows():
        best = each.nlargest(2)
        assert found.loc[row, ["top_1", "top_2"]].tolist() == best.index.tolist()
        assert found.loc[row, ["confidence", "top_2_probability"]].tolist() == pytest.approx(best.tolist())
        assert found.prediction[row] == best.index[0] if best.iloc[0] >= level else pd.isna(found.prediction[row])

    write_csv(tmp_path / "a.csv", [HEADER, *VAGUE])
    rows = parse_csv(cli("predict", model.folder, "a.csv", "min_confidence=1").out)
    assert {row["prediction"] for row in rows} == {""} and chances(rows).sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert list(model.predict(texts, "top=9"))[-1] == "top_3_probability"
    assert "from 0 to 1" in cli("predict", model.folder, "a.csv", "min_confidence=90", status=2).err
    assert "after training" in cli("run", "crepe", "top=3", status=2).err


def test_an_exported_folder_takes_both_settings(model, cli, tmp_path):
    texts = [text for text, _ in ROWS[300:305] + VAGUE[:5]]
    cli("export", model.folder, "--out", "out")
    script = f"import json, predict; print(json.dumps(predict.predict({texts}, min_confidence=0.65, top=2)))"
    found = pd.DataFrame(json.loads(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path / "out")))
    assert 0 < found.prediction.count() < len(texts)
    pd.testing.assert_frame_equal(found, model.predict(texts, "min_confidence=0.65", "top=2"), atol=1e-4)


@pytest.mark.parametrize("known", [VAGUE, []])
def test_evaluate_counts_the_answers_to_rows_of_no_known_class(model, cli, tmp_path, known):
    write_csv(tmp_path / "a.csv", [HEADER, *OFF_TOPIC, *known])
    assert "min_confidence" in cli("evaluate", model.folder, "a.csv", status=2).err
    printed = cli("evaluate", model.folder, "a.csv", "min_confidence=0.65", "top=2", "--out", "out").out
    rows = parse_csv(cli("predict", model.folder, "a.csv", "min_confidence=0.65", "top=2").out)
    answered = sum(bool(row["prediction"]) for row in rows[:3])
    metrics = read_json(tmp_path / "out/metrics.json")
    (entry,) = (each for each in metrics["coverage"] if each["min_confidence"] == 0.65)
    assert 0 < answered == entry["unknown_answered"] < metrics["unknown_rows"] == 3
    assert f"wrongly answers {answered} of 3 rows" in printed and metrics["rows"]["test"] == len(known)
    found = [label in (row["top_1"], row["top_2"]) for row, (_, label) in zip(rows[3:], known, strict=True)]
    assert metrics["top_accuracy"] == (pytest.approx(np.mean(found)) if known else None)


def test_the_folds_find_the_changed_labels(model):
    tested = pd.read_csv(model.folder / "fold_predictions.csv")
    assert tested.input.tolist() == [f"a.csv:{number}" for number in range(1, 301)]
    assert tested.truth.tolist() == [label for _, label in NOISY]
    accuracies = (tested.truth == tested.prediction).groupby(tested.fold).mean()
    assert accuracies.tolist() == pytest.approx([fold["accuracy"] for fold in model.metrics["folds"]])
    suspects = read_csv(model.folder / "suspect_labels.csv")
    rows = [int(each["input"].removeprefix("a.csv:")) - 1 for each in suspects]
    assert len(set(rows) & set(CHANGED)) >= 0.85 * max(len(rows), len(CHANGED))
    assert (suspects[0]["text"], suspects[0]["prediction"]) == ROWS[rows[0]]
    assert (np.diff(column(suspects, "doubt")) <= 0).all()
    page = (model.folder / "report.html").read_text("utf-8")
    assert suspects[0]["text"] in page.partition("Labels that may be wrong")[2].partition("<h2>")[0]
    assert not list(model.folder.glob("*checkpoint*"))


def test_a_run_with_wrong_labels_prints_the_command(cli, tmp_path):
    require_backend("torch")
    for name, rows in (("clean", ROWS[:300]), ("noisy", NOISY)):
        data = write_csv(tmp_path / f"{name}.csv", [HEADER, *rows])
        printed = cli("run", "crepe", "--data", data, *SETTINGS, "data.test_fraction=0.5").out
        assert ("data.folds=5" in printed) == (name == "noisy")


def test_wrong_numbers_are_ranked_by_their_error_by_the_printed_command(cli, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    y = 50 * x + rng.uniform(-1, 1, 200)
    y[[170, 180, 190, 10]] += [-20, 30, -25, 15]
    pd.DataFrame({"x": x, "y": y}).to_csv(tmp_path / "a.csv", index=False)
    printed = cli("run", "linreg", "--data", "a.csv", "data.split=ordered", "--out", "my run").out
    command = shlex.split(printed.partition("To list the likeliest: ")[2].splitlines()[0])
    cli(*command[command.index("run") :], "data.split=shuffled", "--out", "folds")
    assert [row["input"] for row in read_csv(tmp_path / "folds/suspect_labels.csv")] == ["181", "191", "171", "11"]
    for name in ("predict", "evaluate"):
        assert "need a classifier" in cli(name, "folds", "a.csv", "top=2", status=2).err

    monkeypatch.setenv("TRAINBOOK_MAKE", "resume RUN=x")
    *start, arguments, setting = shlex.split(repeat_with("linreg", tmp_path / "my run", "data.folds=5"))
    assert [*start, setting] == ["make", "run", "RECIPE=linreg", "data.folds=5"]
    assert shlex.split(arguments.removeprefix("ARGS=")) == [f"--config-path={tmp_path / 'my run'}"]


def test_of_several_labels_the_least_probable_wrong_one_counts():
    task = MultiLabel(["a", "b"], [0.5, 0.5], thresholds=[0.5, 0.01])
    probabilities = np.array([[0.9, 0.02], [0.99, 0.0], [0.001, 0.0], [0.6, 0.0]])
    truth = np.array([[1, 1], [0, 0], [1, 0], [0, 0]], bool)
    doubts = task.doubts(truth, probabilities >= task.thresholds, probabilities)
    assert doubts[2] > doubts[1] > 1 > doubts[3] > doubts[0] == 0


def test_few_validation_rows_do_not_make_crepe_too_sure(tmp_path):
    """The labels are drawn at random, so no prediction is right more than a third of the time."""
    require_backend("torch")
    texts, labels = zip(*ROWS, strict=True)
    frame = pd.DataFrame({"text": texts, "label": np.random.default_rng(0).permutation(labels)})
    model = trainbook.train("crepe", frame, *SETTINGS, "data.validation_fraction=0.02", out=tmp_path / "run")
    assert chances(read_csv(model.folder / "predictions.csv")).max(axis=1).mean() < 0.42
