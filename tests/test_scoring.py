"""What a run writes about its scores, tried on crepe."""

from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from safetensors import safe_open
from sklearn.metrics import accuracy_score

import trainbook
from trainbook.common.runs.folder import RunFolder
from trainbook.common.runs.report import write_results
from trainbook.common.runs.results import say_scores
from trainbook.common.runs.scoring import Results, score, start_baselines
from trainbook.common.tasks.baselines import Baseline

from .crepe.conftest import TINY, TINY_NGRAMS, labelled
from .helpers import chances, load_data, parse_csv, read_csv, read_json, results, write_csv

SETTINGS = [*TINY, "backend=torch"]


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return write_csv(tmp_path_factory.mktemp("scoring") / "texts.csv", [("text", "label"), *labelled(300)])


@pytest.fixture(scope="module")
def model(table):
    return trainbook.train("crepe", table, *SETTINGS, out=table.with_name("run"))._trained


def test_the_baseline_and_the_validation_score_follow_a_model_that_learns_after_its_loop(cli, table, tmp_path):
    printed = cli("run", "crepe", "--data", table, "--out", "run", *TINY_NGRAMS, "baseline.classical=true").out
    metrics = read_json(tmp_path / "run/metrics.json")
    assert metrics["baselines"]["classical"]["rows"] == metrics["rows"]["train"] + metrics["rows"]["validation"]
    assert f"together {metrics['validation']['accuracy']:.3f}" in printed


def test_predict_repeats_the_calibrated_probabilities(cli, model, table):
    run = table.with_name("run")
    with safe_open(run / "model.safetensors", "numpy") as file:
        assert float(file.metadata()["temperature"]) == model.task.temperature != 1
    scored, predicted = read_csv(run / "predictions.csv"), parse_csv(cli("predict", run, table).out)
    np.testing.assert_allclose(
        chances(scored), chances([predicted[int(row["input"]) - 1] for row in scored]), atol=1e-5
    )
    metrics = read_json(run / "metrics.json")
    low, high = metrics["intervals"]["accuracy"]
    assert low < accuracy_score(*([row[name] for row in scored] for name in ("truth", "prediction"))) <= high
    assert metrics["baselines"]["trivial"]["prediction"] in model.task.classes and "folds" not in metrics


def test_a_run_stopped_between_its_weights_and_their_checksum_resumes(cli, model, table, tmp_path, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(RunFolder, "record_checksums", stop)
        cli("run", "crepe", "--data", table, "--out", "stopped", *SETTINGS, status=130)
    cli("resume", "stopped")
    assert results(tmp_path / "stopped") == results(table.with_name("run"))


def test_further_baselines_are_scored_and_a_failed_one_is_named(model, table):
    more = {"oracle": lambda data: Baseline("the truth", 7, data.truth[data.split.test]), "broken": lambda data: 1 / 0}
    pipeline = replace(model.recipe.pipeline(), baseline=more["oracle"], more_baselines=more)
    changed = replace(model, recipe=replace(model.recipe, pipeline=lambda: pipeline))
    data = load_data("crepe", table, "device=cpu")
    with ExitStack() as cleanup:
        metrics = score(changed, data, start_baselines(changed.recipe, data, cleanup), ids=[]).metrics()
    assert metrics["baselines"]["oracle"] == {"name": "the truth", "rows": 7, "accuracy": 1, "macro_f1": 1}
    assert metrics["baselines"]["broken"] is None and metrics["baseline_error"].startswith("broken: ZeroDivision")
    assert metrics["verdict"] != "better"


@pytest.fixture(scope="module")
def scored_with(model, table):
    """Results for the table's first rows, whose truth is chosen to make the model right or wrong."""
    rows = load_data("crepe", table, "data.near_copies=false").rows
    rows.relations = replace(rows.relations, copies=np.arange(300)[:, None])

    def results_for(is_new, is_right, times=None):
        chosen = np.arange(len(is_new))
        outputs = np.eye(3, dtype=np.float32)[chosen % 3]
        return Results(
            model=model,
            rows=rows,
            chosen=chosen,
            truth=(chosen + ~is_right) % 3,
            outputs=outputs,
            is_new=is_new,
            ids=list(map(str, chosen)),
            order=times,
            trivial=("the first class", 0),
            learnt=chosen[:0],
            skipped={},
        )

    return results_for


def shown(scored, folder, capsys):
    """What the terminal and the report say."""
    write_results(folder, "rows.csv", scored, scored.metrics() | {"rows": {"test": len(scored.outputs)}})
    say_scores(scored)
    return capsys.readouterr().out, (folder / "report.html").read_text("utf-8")


def test_new_rows_get_a_report_without_the_training_data(scored_with, tmp_path, capsys):
    scored = scored_with(np.ones(12, bool), np.zeros(12, bool))
    folds = [{"rows": 9, "accuracy": 0.5, "macro_f1": 0.2}, {"rows": 9, "accuracy": 0.7, "macro_f1": None}]
    scored.folds = [fold | {"new": fold} for fold in folds]
    metrics = scored.metrics()
    assert metrics["folds"] == scored.folds and metrics["test"]["accuracy"] == 0
    assert metrics["fold_summary"]["std"] == {"accuracy": pytest.approx(0.02**0.5), "macro_f1": None}
    printed, page = shown(scored, tmp_path, capsys)
    assert "<mark " in page and scored.rows.inputs[11] in page and "Calibration" in page
    assert ">0.60<" in page and "accuracy 0.60 " in printed and "Learning curves" not in page


@pytest.mark.parametrize(
    ("new", "are_right", "verdicts", "said"),
    [
        (60, True, ["better"], "60 new rows"),
        (60, False, ["undecided", "worse"], "60 new rows"),
        (29, True, ["undecided"], "too few of the test rows are new: 29 of 300"),
        (0, True, ["undecided"], "0 of them are new"),
    ],
)
def test_the_verdict_is_taken_on_the_new_rows(scored_with, tmp_path, capsys, new, are_right, verdicts, said):
    is_new = np.arange(300) < new
    scored = scored_with(is_new, is_right=~is_new | are_right)
    metrics = scored.metrics()
    assert metrics["verdict"] in verdicts
    assert metrics["test"]["accuracy"] == (1 if are_right else 0.8)
    assert (metrics["test_new"]["rows"], metrics["test_new"]["accuracy"]) == (new, are_right if new else None)
    assert all(said in text for text in shown(scored, tmp_path, capsys))


def test_a_streak_of_mistakes_in_time_widens_the_interval_and_is_explained(scored_with, tmp_path, capsys):
    rows = np.arange(300)
    undated, dated = (scored_with(rows >= 0, rows // 30 % 5 > 0, times) for times in (None, rows))
    assert np.ptp(dated.metrics()["intervals"]["accuracy"]) > 2 * np.ptp(undated.metrics()["intervals"]["accuracy"])
    assert all("Neighbours in time" in text for text in shown(dated, tmp_path, capsys))


def test_near_copies_are_named_and_never_pass_for_new_rows(cli, tmp_path):
    rng = np.random.default_rng(0)
    texts = [" ".join("".join(word) for word in rng.choice(list("abcdefghijklmnop"), (14, 6))) for _ in range(140)]
    rows = [(f"{text} order 1", "ab"[row % 2]) for row, text in enumerate(texts)]
    copies = [(text[:-1] + "2", label) for text, label in rows[:60]]
    write_csv(tmp_path / "train.csv", [("text", "label"), *rows[:100]])
    write_csv(tmp_path / "later.csv", [("text", "label"), *copies, *rows[100:]])
    settings = [*SETTINGS, "train.epochs=1", "data.validation_fraction=0", "baseline.classical=false"]
    printed = cli("run", "crepe", "--data", "train.csv", "--test-data", "later.csv", "--out", "run", *settings).out
    evaluated = cli("evaluate", "run", "later.csv", "--out", "again").out

    for folder, text in (("run", printed), ("again", evaluated)):
        scored = pd.read_csv(tmp_path / folder / "predictions.csv")
        assert scored.new.tolist() == [False] * 60 + [True] * 40
        new = read_json(tmp_path / folder / "metrics.json")["test_new"]
        assert (new["rows"], new["accuracy"]) == (40, accuracy_score(scored.truth[60:], scored.prediction[60:]))
        assert "40 new rows" in text
    assert "near-copies of 60" in evaluated and "not trained on any" not in evaluated
    originals = [f"train.csv:{row}" for row in range(1, 61)]
    assert [row["copy_of"] for row in read_csv(tmp_path / "run/predictions.csv")] == originals + [""] * 40
    assert [row["copy_of"] for row in read_csv(tmp_path / "run/copies.csv") if row["set"] == "test"] == originals
    model = trainbook.load("run")
    assert "40 new rows" in repr(model) and "40 new rows" in model._repr_html_()

    (tmp_path / "run/trained_rows.safetensors").unlink()
    with pytest.warns(UserWarning, match="no row is called new"):
        metrics = model.evaluate("later.csv")
    assert (metrics["test_new"]["rows"], metrics["verdict"]) == (0, "undecided")


def test_folds_show_their_new_rows_too(scored_with, tmp_path, capsys):
    scored = scored_with(np.ones(30, bool), np.ones(30, bool))
    scored.folds = [
        {"rows": 50, "accuracy": 0.9, "macro_f1": 0.9, "new": {"rows": rows, "accuracy": score, "macro_f1": score}}
        for rows, score in ((20, 0.2), (14, 0.3), (0, None))
    ]
    assert all("34 new rows" in text and "0.250" in text for text in shown(scored, tmp_path, capsys))
