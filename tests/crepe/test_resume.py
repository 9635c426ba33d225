"""Real processes, really killed."""

import os
import shlex
import signal
import subprocess

import pytest

from trainbook.common.training.run import Epoch

from ..helpers import TRAINBOOK, kill_while_saving, results, snapshot, write_csv
from .conftest import RECIPE, TINY_NGRAMS, labelled

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")


@pytest.fixture
def table(tmp_path):
    """Long enough to be cropped at random."""
    return write_csv(tmp_path / "long.csv", [("text", "label"), *[(text * 6, label) for text, label in labelled()]])


def test_a_run_killed_again_and_again_while_saving_ends_the_same(backend, cli, train, table, tmp_path):
    settings = [*TINY_NGRAMS, f"backend={backend}", "train.epochs=4"]
    command = ["run", RECIPE, "--data", table, "--out", "killed", *settings]
    for name, count in (("checkpoint.safetensors", 1), ("checkpoint.safetensors", 3), ("metrics.json", 1)):
        kill_while_saving(name, count, *command)
        assert "not finished" in cli("predict", "killed", table, status=2).err
        command = ["resume", "killed"]
    cli("resume", "killed")
    assert results(tmp_path / "killed") == results(train(table, base=settings))

    before = snapshot(tmp_path / "killed")
    assert "nothing to resume" in cli("resume", "killed").out
    assert snapshot(tmp_path / "killed") == before


def test_ctrl_c_prints_the_command_that_resumes_and_kill_9_frees_the_folder(backend, cli, train, table, tmp_path):
    settings = [*TINY_NGRAMS, f"backend={backend}", "train.epochs=12", "train.batch_size=4"]
    out = tmp_path / "my rün, a='b'"

    def start_and_see_an_epoch(command):
        process = subprocess.Popen(
            command,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits it ignored
        )
        assert any(line.startswith("epoch") for line in process.stdout), process.stderr.read()
        return process

    process = start_and_see_an_epoch([*TRAINBOOK, "run", RECIPE, "--data", table, "--out", out, *settings])
    os.killpg(process.pid, signal.SIGINT)
    error = process.communicate()[1]
    assert process.returncode == 130 and "Traceback" not in error

    process = start_and_see_an_epoch([*shlex.split(error.partition("To continue: ")[2]), "train.workers=2"])
    process.send_signal(signal.SIGSTOP)
    try:
        assert "another process" in cli("resume", out, status=2).err
        process.kill()  # not its workers, which must not keep the folder locked
        process.wait()
        cli("resume", out)
    finally:
        subprocess.run(["sh", "-c", f"kill -9 -{process.pid}"], capture_output=True)
    assert results(out) == results(train(table, base=settings))


def test_resume_refuses_changed_data_and_changed_settings(cli, table, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Epoch, "finish", interrupt)
        cli("run", RECIPE, "--data", table.name, "--out", "r", *TINY_NGRAMS, status=130)
    original = table.read_bytes()
    table.write_bytes(original.replace(b"apple", b"appel", 1))
    assert "data has changed" in cli("resume", "r", status=2).err
    table.write_bytes(original)
    assert "does not take train.lr" in cli("resume", "r", "train.lr=1", status=2).err
    monkeypatch.chdir(tmp_path / "r")
    assert "Report" in cli("resume", ".", "device=cpu").out
