"""What a run does for a GPU's sake, as far as a CPU can show it."""

import os
import subprocess
import sys
import threading
import time
import warnings

import numpy as np
import pytest
import torch

from trainbook.common.runs.folder import RunFolder
from trainbook.common.tasks import text_baseline
from trainbook.common.training import torch_backend
from trainbook.common.training.checkpoint import Checkpoint, CheckpointWriter
from trainbook.common.training.run import Epoch
from trainbook.recipes.crepe import model_torch, train_torch

from .crepe.conftest import TINY, load, table  # noqa: F401 (a fixture)
from .helpers import column, read_csv, stop_after_first_epoch

# In a process of its own, since torch has no way back from these settings.
CALLER = """
import sys, numpy as np, torch, trainbook
def state():
    kinds = torch.backends.cuda.matmul, torch.backends.cudnn.conv, torch.backends.mkldnn.matmul
    return (
        [kind.fp32_precision for kind in kinds], torch.get_deterministic_debug_mode(), torch.backends.cudnn.benchmark,
        torch.utils.deterministic.fill_uninitialized_memory,
        torch.get_num_threads(), torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(),
    )
torch.backends.cuda.matmul.fp32_precision, torch.backends.cudnn.benchmark = "tf32", True
torch.set_num_threads(1)
before = state()
trainbook.train("crepe", *sys.argv[1:]).predict(["a kitten"])
assert state() == before, [place for place, (now, then) in enumerate(zip(state(), before)) if now != then]
"""


@pytest.fixture
def command(table):  # noqa: F811
    return ["run", "crepe", "--data", table, *TINY, "backend=torch"]


def watch_forward(monkeypatch, look):
    forward = model_torch.CharCNN.forward

    def watched(network, codes):
        look(network)
        return forward(network, codes)

    monkeypatch.setattr(model_torch.CharCNN, "forward", watched)


def test_python_leaves_the_callers_settings_and_generators_alone(table, tmp_path):  # noqa: F811
    done = subprocess.run([sys.executable, "-c", CALLER, table, *TINY], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("is_asked", [True, False])
def test_a_kernel_that_is_not_deterministic_gets_one_note_and_trains(cli, command, monkeypatch, is_asked):
    watch_forward(monkeypatch, lambda _: torch.zeros(3).put_(torch.tensor([0]), torch.ones(1)))
    printed = cli(*command, *[] if is_asked else ["train.deterministic=false"])
    assert printed.out.count("put_ has no deterministic kernel") == is_asked and not printed.err


def test_validation_is_in_the_precision_of_training_and_the_scores_in_fp32(cli, command, tmp_path, monkeypatch):
    seen = []
    watch_forward(monkeypatch, lambda network: seen.append((network.training, torch.is_autocast_enabled("cpu"))))
    cli(*command, "precision=bf16", "train.epochs=1", "--out", "bf16")
    phases = [each for place, each in enumerate(seen) if each not in seen[place + 1 : place + 2]]
    assert phases == [(False, False), (True, True), (False, True), (False, False)]
    cli(*command, "train.epochs=1", "--out", "fp32")
    losses = [column(read_csv(tmp_path / name / "history.csv"), "validation_loss") for name in ("bf16", "fp32")]
    np.testing.assert_allclose(*losses, rtol=0.03)


@pytest.mark.parametrize(("began_on", "precision"), [("cuda", "fp32"), ("cpu", "bf16")])
def test_a_cpu_without_bf16_does_not_take_it_over_from_a_gpu(cli, command, tmp_path, monkeypatch, began_on, precision):
    with monkeypatch.context() as patch:
        stop_after_first_epoch(patch)
        cli(*command, "precision=bf16", "--out", "run", status=130)
    config = tmp_path / "run/config.yaml"
    config.write_text(config.read_text().replace("device: cpu", f"device: {began_on}"))
    RunFolder(config.parent).record_checksums("config.yaml")
    monkeypatch.setattr(torch_backend, "has_bf16", lambda _: False)
    seen = set()
    watch_forward(monkeypatch, lambda _: seen.add(torch.is_autocast_enabled("cpu")))
    cli("resume", "run", "device=cpu")
    assert (True in seen) == (precision == "bf16")


@pytest.mark.parametrize("processes", [1, 2])
def test_the_whole_reason_for_an_unusable_card_is_printed(cli, command, monkeypatch, processes):
    def too_old(*_, **__):
        warnings.warn("Tesla V100 with CUDA capability sm_70\nis not compatible.", stacklevel=1)
        raise RuntimeError("CUDA error: no kernel image. Is it old?\nPlease update your driver.")

    for name, value in {"TORCHELASTIC_RUN_ID": "x", "RANK": 0, "LOCAL_RANK": 0, "LOCAL_WORLD_SIZE": 1}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setenv("WORLD_SIZE", str(processes))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "set_device", too_old)
    monkeypatch.setattr(torch, "ones", too_old)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    with warnings.catch_warnings(action="ignore"):
        error = cli(*command, "device=cuda", status=2).err
    assert all(part in error for part in ("sm_70 is not compatible", "Is it old? Please update", "driver 580"))


@pytest.mark.skipif(torch.backends.mps.is_available(), reason="this machine has Apple's GPU")
def test_mps_is_a_device_and_never_falls_back(cli, command):
    assert "cannot drive a GPU" in cli(*command, "device=mps", status=2).err


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_the_baseline_is_fitted_beside_the_work_that_follows_the_epochs(cli, command, tmp_path, monkeypatch):
    mark, fit, marks = tmp_path / "started", text_baseline.tfidf_baseline, []

    def second_step(*_):
        deadline = time.monotonic() + 60
        while not mark.exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        assert int(mark.readlink().name) != os.getpid()
        return {}

    def baseline(data, **options):
        (tmp_path / str(os.getpid())).touch()
        mark.symlink_to(tmp_path / str(os.getpid()))
        return fit(data, **options)

    def finish(*arguments, finish=Epoch.finish):
        marks.append(mark.exists())
        finish(*arguments)

    monkeypatch.setattr(text_baseline, "tfidf_baseline", baseline)
    monkeypatch.setattr(train_torch, "fit_ngram_model", second_step)
    monkeypatch.setattr(Epoch, "finish", finish)
    cli(*command, "baseline.classical=true")
    assert marks and not any(marks)


def test_a_slow_write_holds_no_epoch_up_and_the_last_is_saved(tmp_path, monkeypatch):
    disk, written, save = threading.Event(), [], Checkpoint.save

    def slow_save(checkpoint, path):
        assert disk.wait(60)
        written.append(len(checkpoint.history))
        save(checkpoint, path)

    monkeypatch.setattr(Checkpoint, "save", slow_save)
    writer = CheckpointWriter(tmp_path / "checkpoint", in_background=True)
    for epochs in range(1, 6):
        writer.save(Checkpoint({"weight": np.full(2, epochs)}, history=[{}] * epochs))
    assert not written
    disk.set()
    writer.close()
    assert written == [1, 5] and Checkpoint.load(tmp_path / "checkpoint").weights["weight"].tolist() == [5, 5]


def test_a_failed_write_in_the_background_is_raised(tmp_path):
    writer = CheckpointWriter(tmp_path / "missing/checkpoint", in_background=True)
    writer.save(Checkpoint())
    with pytest.raises(FileNotFoundError):
        writer.close()
