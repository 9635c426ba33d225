"""Two real processes, on loopback."""

import os
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import load_file

from trainbook.common.paths import ROOT

from .astro_npy.conftest import folders  # noqa: F401 (a fixture)
from .crepe.conftest import TINY, labelled
from .helpers import chances, column, read_csv, read_json, require_extras, stop_after_first_epoch, write_csv
from .image_finetune.conftest import write_classes

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
EXACT = ["backend=torch", "precision=fp32", "device=cpu"]
# One of Gloo's threads that is still at work when Python ends aborts the process, now and then.
LEAVES_NO_THREADS = """
from pathlib import Path
from trainbook.cli import main
assert main() == 0
threads = [name.read_text() for name in Path("/proc/self/task").glob("*/comm")]
assert not any("gloo" in name for name in threads), threads
"""


def torchrun(*arguments, program=("-m", "trainbook")):
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    launch += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", *program]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    done = subprocess.run([*launch, *arguments], cwd=ROOT, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def assert_same_training(shared, alone):
    histories, predictions = (
        [read_csv(run / name) for run in (shared, alone)] for name in ("history.csv", "predictions.csv")
    )
    for name in ("loss", "validation_loss"):
        np.testing.assert_allclose(*(column(history, name) for history in histories), rtol=1e-4)
    assert [row["input"] for row in predictions[0]] == [row["input"] for row in predictions[1]]
    np.testing.assert_allclose(*map(chances, predictions), atol=1e-4)
    weights = load_file(alone / "model.safetensors")
    for name, array in load_file(shared / "model.safetensors").items():
        np.testing.assert_allclose(array, weights[name], atol=1e-4, err_msg=name)


def test_two_processes_take_the_steps_of_one_with_a_doubled_batch_and_resume(cli, tmp_path, monkeypatch):
    table = write_csv(tmp_path / "a.csv", [("text", "label"), *[(text * 6, label) for text, label in labelled()]])
    command = ["run", "crepe", "--data", table, *TINY, *EXACT, "model.dropout=0", "train.epochs=3"]
    cli(*command, "--out", "alone", "train.batch_size=16")
    assert read_json(tmp_path / "alone/metrics.json")["rows"]["train"] % 2

    printed = torchrun(*command, "--out", tmp_path / "shared", "train.batch_size=8")
    assert printed.count("Run folder:") == printed.count("epoch 1/3") == 1
    assert_same_training(tmp_path / "shared", tmp_path / "alone")

    stop_after_first_epoch(monkeypatch)
    cli(*command, "--out", "stopped", "train.batch_size=16", status=130)
    assert "after epoch 1" in torchrun("resume", tmp_path / "stopped")
    assert_same_training(tmp_path / "stopped", tmp_path / "alone")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.csv", "alone", "shared", "stopped"]


@pytest.mark.templates
def test_processes_share_folds_and_stop_together_with_no_thread_left(tmp_path):
    table = write_csv(tmp_path / "a.csv", [("text", "label"), *labelled()])
    limits = ["data.folds=2", "train.epochs=100000", "train.max_minutes=0.02", "train.patience=1"]
    command = ["run", "crepe", "--data", table, *TINY, *EXACT, *limits, "--out", tmp_path / "run"]
    printed = torchrun(*command, program=("--no-python", sys.executable, "-c", LEAVES_NO_THREADS))
    assert printed.count("Stopping") == 3 and printed.count("Fold 2 of 2") == printed.count("Run folder:") == 1


def test_a_batch_with_fewer_rows_than_processes_counts_each_row_once(cli, folders, tmp_path):  # noqa: F811
    (folders / "point/01.npy").unlink()
    command = ["run", "astro_npy", "--data", folders, *EXACT, "model.name=lenet", "train.epochs=1", "train.lr=1e-4"]
    cli(*command, "--out", "alone", "train.batch_size=2")
    assert read_json(tmp_path / "alone/metrics.json")["rows"]["train"] % 2
    torchrun(*command, "--out", tmp_path / "shared", "train.batch_size=1")
    assert_same_training(tmp_path / "shared", tmp_path / "alone")


@pytest.mark.templates
def test_processes_share_the_frozen_features_and_then_the_tuning(cli, tmp_path):
    require_extras("image_finetune")
    photos = write_classes(tmp_path / "photos", {"dark": 0, "light": 5})
    command = ["run", "image_finetune", "--data", photos, *EXACT, "preset=smoke", "train.epochs=2", "train.lr=1e-5"]
    cli(*command, "--out", "alone", "train.batch_size=8")
    torchrun(*command, "--out", tmp_path / "shared", "train.batch_size=4")
    assert_same_training(tmp_path / "shared", tmp_path / "alone")


def test_a_network_with_batchnorm_learns_and_saves_what_it_scored(cli, tmp_path):
    torchrun("run", "image_pair", "--out", tmp_path / "run", "preset=smoke", "device=cpu", "train.batch_size=8")
    metrics, inputs = (
        read_json(tmp_path / "run/metrics.json"),
        column(read_csv(tmp_path / "run/predictions.csv"), "input"),
    )
    assert metrics["backend"] == "torch" and metrics["test"]["r2"] > 0.3
    assert len(set(inputs)) == len(inputs) == metrics["rows"]["test"]
    cli("predict", "run", "run/examples/pairs.csv")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "linreg"], "trains in one process"),
        (["run", "crepe", "backend=mxnet"], "needs the torch backend"),
        (["run", "crepe", "-m", "seed=0,1"], "single run"),
        (["predict", "a", "b"], "single run"),
    ],
)
def test_what_every_process_would_do_again_is_refused(cli, tmp_path, monkeypatch, arguments, message):
    for name, value in {"TORCHELASTIC_RUN_ID": "x", "RANK": "0", "WORLD_SIZE": "2"}.items():
        monkeypatch.setenv(name, value)
    assert message in cli(*arguments, status=2).err and not list(tmp_path.iterdir())
