"""Runs that are killed, disks that fill, and callers with threads or torch settings of their own."""

import errno
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import torch
from filelock import FileLock
from torch import nn

import trainbook
from trainbook.common.data.cache import cached
from trainbook.common.errors import UserError, explained
from trainbook.common.runs.folder import create_folder, is_unused, tidy

from .crepe.conftest import TINY, labelled
from .helpers import results, stop_after_first_epoch, write_csv

QUICK = [*TINY, "backend=torch"]
FIRST_FILES = ["config.yaml", "model.json", "run.json"]
# Makes a folder, and dies just before its nth operation on a file.
KILLED = """
import os, sys
from pathlib import Path
from trainbook.common.runs.folder import create_folder, write_text

def die(event, _):
    global left
    if event in ("open", "os.rename", "os.mkdir", "os.remove", "os.rmdir") and (left := left - 1) < 0:
        os._exit(9)

for left in range(100):
    out = Path(f"killed{left}")
    if not os.fork():
        sys.addaudithook(die)
        create_folder("r", out, lambda folder: [write_text(folder / name, name) for name in sys.argv[1:]])
        os._exit(0)
    if not os.wait()[1]:
        break
"""


@pytest.fixture
def table(tmp_path):
    return write_csv(tmp_path / "a.csv", [("text", "label"), *labelled()])


def fill(folder):
    for name in FIRST_FILES:
        (folder / name).write_text(name)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks")
def test_a_kill_at_any_step_leaves_a_folder_that_can_be_used_or_resumed(tmp_path):
    subprocess.run([sys.executable, "-c", KILLED, *FIRST_FILES], cwd=tmp_path, check=True)
    folders = list(tmp_path.iterdir())
    assert {is_unused(folder) for folder in folders} == {True, False}
    for folder in folders:
        if is_unused(folder):
            create_folder("r", folder, fill)
        else:
            tidy(folder)
        assert sorted(path.read_text() for path in folder.iterdir() if path.name != ".lock") == FIRST_FILES


def test_the_next_run_clears_an_unnamed_folder_that_was_never_made(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs/r/noon/.new-files").mkdir(parents=True)
    (tmp_path / "runs/r/noon/.new-files/config.yaml").touch()
    assert [create_folder("r", None, fill).absolute()] == list((tmp_path / "runs/r").iterdir())


def test_runs_that_start_together_get_whole_folders_of_their_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ThreadPoolExecutor(8) as pool:
        made = set(pool.map(lambda _: create_folder("r", None, fill), range(16)))
    assert len(made) == 16 and all(sorted(path.name for path in each.iterdir()) == FIRST_FILES for each in made)


def test_a_new_run_leaves_alone_the_lock_of_one_that_is_starting(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    other = tmp_path / "runs/r/noon"
    (other / ".new-files").mkdir(parents=True)
    fill(other)
    create_folder("r", None, fill)
    assert sorted(path.name for path in other.iterdir()) == FIRST_FILES


def test_a_folders_claim_is_removed_while_it_is_still_held(tmp_path, monkeypatch):
    """Otherwise the next process could lock a file that then goes, and a third could enter beside it."""
    left_at_release = []

    class Watched(FileLock):
        def __exit__(self, *error):
            left_at_release.append(Path(self.lock_file).exists())
            super().__exit__(*error)

    monkeypatch.setattr("trainbook.common.runs.folder.FileLock", Watched)
    create_folder("r", tmp_path / "run", fill)
    assert left_at_release == [False]


def test_resume_removes_half_written_files_unless_their_process_lives(cli, table, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        stop_after_first_epoch(patch)
        cli("run", "crepe", "--data", table, "--out", "run", *QUICK, status=130)
    (partial := tmp_path / "run/.0a1b2c3d.partial").touch()
    with FileLock(tmp_path / "run/.lock"):
        assert "another process" in cli("resume", "run", status=2).err
    assert partial.exists()
    cli("resume", "run")
    assert not partial.exists()


@pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's resource limits")
@pytest.mark.parametrize(
    "write",
    [
        lambda path: path.write_bytes(bytes(10**6)),
        lambda path: np.save(path, np.zeros(10**6)),
        lambda path: np.zeros(10**6).tofile(path),
        lambda path: shutil.copyfile(nn.functional.__file__, path),
    ],
)
def test_a_write_that_does_not_fit_names_its_folder(tmp_path, monkeypatch, write):
    import resource

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10**5, before[1]))
    try:
        with pytest.raises(UserError) as in_cache, explained():
            cached("key", lambda folder: write(folder / "large"))
        with pytest.raises(UserError) as in_run, explained():
            create_folder("r", tmp_path / "run", lambda folder: write(folder / "large"))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert str(in_cache.value).startswith(str(tmp_path / "cache"))
    assert str(in_run.value).startswith(str(tmp_path / "run")) and not (tmp_path / "run").exists()


def test_a_full_disk_at_the_end_of_a_run_names_its_folder(cli, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("trainbook.common.runs.model.TrainedModel.save", full)
    assert "error: my_run: No space left" in cli("run", "linreg", "--out", "my_run", status=2).err


@contextmanager
def float64():
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


def test_a_callers_torch_settings_change_nothing_and_are_restored(table, tmp_path):
    def state():
        return torch.is_grad_enabled(), torch.is_inference_mode_enabled(), torch.get_default_dtype()

    plain = trainbook.train("crepe", table, *QUICK, out=tmp_path / "plain")
    for setting in (torch.no_grad, torch.inference_mode, float64):
        with setting():
            before = state()
            folder = trainbook.train("crepe", table, *QUICK, out=tmp_path / setting.__name__).folder
            predicted = trainbook.load(folder).predict(table)
            assert state() == before
        assert results(folder) == results(plain.folder) and predicted.equals(plain.predict(table))


def test_threads_train_as_one_would_alone(table, tmp_path):
    def train(seed):
        return results(trainbook.train("crepe", table, *QUICK, f"seed={seed}", out=tmp_path / str(next(names))).folder)

    names = count()
    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(train, [0, 1]))
    assert together == [train(0), train(1)]
