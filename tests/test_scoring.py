"""What a run writes about its scores, tried on crepe."""

from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pytest
from safetensors import safe_open
from sklearn.metrics import accuracy_score

import trainbook
from trainbook.common.runs.folder import RunFolder
from trainbook.common.runs.report import write_report
from trainbook.common.runs.results import say_scores
from trainbook.common.runs.scoring import Results, score, start_baselines
from trainbook.common.tasks.baselines import Baseline
from trainbook.common.tasks.scores import ScoredRows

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
    assert f"together {metrics['validation']['accuracy']:.4f}" in printed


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
    metrics = score(changed, data, start_baselines(changed.recipe, data, ExitStack())).metrics()
    assert metrics["baselines"]["oracle"] == {"name": "the truth", "rows": 7, "accuracy": 1, "macro_f1": 1}
    assert metrics["baselines"]["broken"] is None and metrics["baseline_error"].startswith("broken: ZeroDivision")
    assert metrics["verdict"] != "better"


def test_new_rows_get_a_report_without_the_training_data(model, tmp_path, capsys):
    texts = [text for text, _ in labelled(12)]
    wrong = (model.task.predictions(model.predictor.outputs(texts)) + 1) % 3
    scored = Results(
        model,
        ScoredRows([f"new {row}" for row in range(12)], texts, wrong),
        model.predictor.outputs(texts),
        ("the first class", 0),
    )
    scored.folds = [{"accuracy": 0.5, "macro_f1": 0.2}, {"accuracy": 0.7, "macro_f1": None}]
    metrics = scored.metrics() | {"rows": {"test": 12}}
    assert metrics["folds"] == scored.folds and metrics["test"]["accuracy"] == 0
    assert metrics["fold_summary"]["std"] == {"accuracy": pytest.approx(0.02**0.5), "macro_f1": None}
    write_report(tmp_path, "march.csv", metrics, scored, [])
    say_scores(scored)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<mark " in page and "new 11" in page and "Calibration" in page and "Learning curves" not in page
    assert "0.6000" in page and "accuracy 0.6000" in capsys.readouterr().out
