import os
import pickle

import numpy as np
import pytest

from trainbook.common.data.cache import cached
from trainbook.common.data.files import replacing
from trainbook.common.data.text.ragged import Ragged, RaggedWriter
from trainbook.common.errors import UserError
from trainbook.common.run import folder as folders
from trainbook.common.runs.csv_out import inert
from trainbook.common.training.checkpoint import load_arrays, save_arrays


@pytest.fixture
def entry(tmp_path):
    """Fetches a cache entry, and counts in `entry.builds` how often one was built."""

    def build(folder):
        fetch.builds += 1
        (folder / "value").write_text("whole")

    def fetch(key=0):
        return cached((tmp_path, key), build, tmp_path)

    fetch.builds = 0
    return fetch


def test_the_cache_builds_once_for_each_key(entry):
    assert entry() == entry() != entry(1)
    assert entry.builds == 2


def test_the_cache_notices_edited_code(entry, tmp_path):
    before = entry()
    (tmp_path / "alphabet.py").write_text("edited = True")
    assert entry() != before


def test_a_damaged_entry_is_built_again(entry):
    (entry() / "value").write_text("cut")
    assert (entry() / "value").read_text() == "whole"


def test_an_entry_long_unused_is_dropped(entry):
    old, recent = entry(0), entry(1)
    os.utime(old, (0, 0))
    entry(2)
    assert recent.exists() and not old.exists()


def test_ragged_rows_reach_a_worker_without_a_copy(tmp_path):
    with RaggedWriter(tmp_path / "rows") as writer:
        for length in (3, 0, 50_000):
            writer.append(np.arange(length, dtype=np.uint16).tobytes())
    sent = pickle.dumps(Ragged(tmp_path / "rows", np.uint16))
    rows = pickle.loads(sent)  # noqa: S301
    assert len(sent) < 1000 and rows.lengths.tolist() == [3, 0, 50_000] and rows[2][-1] == 49_999


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(OSError), replacing(tmp_path / "file") as file:
        file.write("new")
        raise OSError("disk full")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_transposed_array_is_saved_as_it_reads(tmp_path):
    array = np.arange(6.0).reshape(2, 3).T
    save_arrays(tmp_path / "a", {"a": array})
    np.testing.assert_array_equal(load_arrays(tmp_path / "a")[0]["a"], array)


def test_runs_of_one_second_get_their_own_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(folders.time, "strftime", lambda _: "noon")
    made = [folders.create_folder("r", None, {"run.json": str(number)}) for number in range(3)]
    assert [(path.name, (path / "run.json").read_text()) for path in made] == [
        ("noon", "0"),
        ("noon_2", "1"),
        ("noon_3", "2"),
    ]
    with pytest.raises(UserError, match="already holds something"):
        folders.create_folder("r", made[0], {"run.json": ""})


@pytest.mark.parametrize("text", ["=1+1", "+cmd", "-2+3", "@SUM(A1)", "\tx", " =1"])
def test_formulas_are_made_text(text):
    assert inert(text) == "'" + text


@pytest.mark.parametrize("text", ["-1", "+1", "-1.5e3", "a=b", "007", ""])
def test_other_cells_are_left_alone(text):
    assert inert(text) == text
