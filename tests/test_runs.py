"""What protects every run and the user's files, tried on crepe."""

import json
import os
import signal
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest
import yaml
from sklearn.svm import LinearSVC

import trainbook
from trainbook.common.paths import ROOT
from trainbook.common.runs import prepare

from .crepe.conftest import TINY, labelled
from .helpers import TRAINBOOK, read_csv, read_json, results, stop_after_first_epoch, write_csv

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and signals")


@pytest.fixture
def table(tmp_path):
    return write_csv(tmp_path / "texts.csv", [("text", "label"), *labelled()])


@pytest.fixture
def train(trainer):
    return trainer("crepe", [*TINY, "backend=torch"])


@pytest.fixture
def stopped(cli, table, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        stop_after_first_epoch(patch)
        cli("run", "crepe", "--data", table, "--out", "stopped", *TINY, "backend=torch", status=130)
    return tmp_path / "stopped"


def test_near_copies_give_no_score_on_arbitrary_labels(train, tmp_path):
    rng, rows = np.random.default_rng(0), []
    for _ in range(150):
        text, label = "".join(rng.choice(list("abcdefghijklm "), 90)), rng.choice(["a", "b"])
        rows += [(f"ref {rng.integers(9999)} {text}{end}", label) for end in ("", "!", " Kind regards, the shop")]
    run = train(write_csv(tmp_path / "a.csv", [("text", "label"), *rows]), "baseline.classical=true")
    metrics = read_json(run / "metrics.json")
    assert metrics["baselines"]["classical"]["accuracy"] < 0.7 and metrics["copies"] == 450
    assert "450 rows are copies or near-copies" in train.out and "450 rows" in (run / "report.html").read_text("utf-8")


def test_edited_classes_are_refused_and_another_layout_is_not(cli, train, table):
    path = train(table) / "model.json"
    saved = read_json(path)
    path.write_text(json.dumps(saved, indent=7, sort_keys=True), newline="\r\n")
    cli("predict", path.parent, table)
    path.write_text(json.dumps(saved | {"classes": saved["classes"][::-1]}))
    assert "model.json has changed since training" in cli("predict", path.parent, table, status=2).err


def test_an_edited_seed_is_refused(cli, stopped):
    config = yaml.safe_load((stopped / "config.yaml").read_text())
    (stopped / "config.yaml").write_text(yaml.safe_dump(config | {"seed": 1}))
    assert "config.yaml has changed since the run began" in cli("resume", stopped, status=2).err


def test_resume_keeps_its_split_when_the_rules_change(cli, train, table, stopped, monkeypatch):
    unbroken = train(table)
    draw = prepare.split_rows
    monkeypatch.setattr(prepare, "split_rows", lambda **arguments: draw(**arguments | {"seed": 5}))
    assert "keeps it" in cli("resume", stopped).out
    assert results(stopped) == results(unbroken)


@pytest.mark.parametrize("count", [1, 2])
def test_a_run_that_is_killed_while_its_format_is_upgraded_still_resumes(cli, tmp_path, monkeypatch, count):
    with tarfile.open(ROOT / "tests/released/format_2.tar.xz") as packed:
        packed.extractall(tmp_path, filter="data")
    run = tmp_path / "linreg/stopped"
    moves = []

    def replace_or_stop(path, target, replace=Path.replace):
        moves.extend([target] * (target.name == "model.json"))  # first into place among the new files, then the run's
        if len(moves) == count:
            raise KeyboardInterrupt
        return replace(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace_or_stop)
        cli("resume", run, status=130)
    assert "after epoch 1" in cli("resume", run).out and not list(run.glob(".new-*"))
    cli("predict", run, "linreg/data/table.csv")


def test_a_run_records_the_version_of_trainbook(stopped):
    assert read_json(stopped / "run.json")["versions"]["trainbook"] == trainbook.__version__


def out_of_memory(*_):
    raise MemoryError


@pytest.mark.parametrize(
    ("fit", "cause"),
    [
        (out_of_memory, "ran out of memory"),
        (lambda *_: 1 / 0, "ZeroDivisionError"),
        pytest.param(lambda *_: os.kill(os.getpid(), signal.SIGKILL), "was killed", marks=on_linux),
    ],
)
def test_a_failed_baseline_does_not_strand_the_network(cli, train, table, monkeypatch, fit, cause):
    monkeypatch.setattr(LinearSVC, "fit", fit)
    run = train(table, "baseline.classical=true")
    metrics = read_json(run / "metrics.json")
    assert metrics["baselines"]["classical"] is None and cause in metrics["baseline_error"]
    assert cause in train.out and cause in (run / "report.html").read_text("utf-8") and "both" not in train.out
    cli("predict", run, table)


def test_predict_replaces_only_its_own_unchanged_output(cli, train, table, tmp_path):
    run, out = train(table), tmp_path / "out.csv"
    for source in (table, run / "examples.txt"):
        cli("predict", run, source, "--out", out)
    written = out.read_text()
    assert len(read_csv(out)) == 5 and "is the input" in cli("predict", run, out, "--out", out, status=2).err
    for edited in (written.replace("\n", ",note\n"), written + "6,pet,0,1,0\n", "input,prediction\nmy text,\n"):
        out.write_text(edited)
        assert "would be lost" in cli("predict", run, table, "--out", out, status=2).err
        assert out.read_text() == edited


def test_export_replaces_only_its_own_files_and_holds_no_path(cli, train, table, tmp_path):
    run, graph, description = train(table), tmp_path / "m.onnx", tmp_path / "m.onnx.json"
    for mine in (graph, description):
        mine.write_text("mine")
        assert "would be lost" in cli("export", run, "--onnx", graph, status=2).err
        assert [path.read_text() for path in tmp_path.glob("m.onnx*")] == ["mine"]
        mine.unlink()
    for _ in range(2):
        cli("export", run, "--onnx", graph)
    assert not [path for path in (ROOT, sys.prefix, tmp_path, ".py") if str(path).encode() in graph.read_bytes()]


def test_no_control_character_reaches_standard_output_and_a_file_has_the_label_as_spelled(cli, train, tmp_path):
    table = write_csv(
        tmp_path / "a.csv", [("text", "label"), *((text, f"\x1b[1m{label}") for text, label in labelled())]
    )
    run = train(table)
    assert "\x1b" not in cli("predict", run, table).out
    cli("predict", run, table, "--out", "out.csv")
    assert read_csv(tmp_path / "out.csv")[0]["prediction"].startswith("\x1b[1m")


@on_linux
def test_sigterm_prints_the_command_that_resumes(backend, table, tmp_path):
    settings = [*TINY, f"backend={backend}", "train.epochs=500", "train.workers=1"]
    command = [*TRAINBOOK, "run", "crepe", "--data", table, "--out", tmp_path / "run", *settings]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert any(line.startswith("epoch") for line in process.stdout)
        process.terminate()
        error = process.communicate(timeout=60)[1]
    assert process.returncode == 143 and f"resume {tmp_path / 'run'}" in error and "Traceback" not in error
