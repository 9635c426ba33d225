import csv
import os
import pickle

import numpy as np
import pytest

from trainbook.common.data.cache import cached
from trainbook.common.data.files import entries, replacing
from trainbook.common.data.text.stored import StoredTexts, TextWriter
from trainbook.common.errors import UserError
from trainbook.common.runs import folder as folders
from trainbook.common.runs.csv_out import inert, write_columns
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


@pytest.mark.parametrize("damaged", ["cut", "wh\0le"])
def test_a_damaged_entry_is_built_again(entry, damaged):
    (entry() / "value").write_text(damaged)
    assert (entry() / "value").read_text() == "whole"


def test_an_entry_long_unused_is_dropped(entry):
    old, recent = entry(0), entry(1)
    downloads = old.with_name("downloads")
    downloads.mkdir(exist_ok=True)
    for folder in (old, downloads):
        os.utime(folder, (0, 0))
    old.with_suffix(".lock").unlink(missing_ok=True)  # as happens on Windows
    entry(2)
    assert recent.exists() and downloads.exists() and not old.exists()


def test_stored_texts_reach_a_worker_without_a_copy(tmp_path):
    texts = ["abc", "", "é" * 50_000]
    with TextWriter(tmp_path / "rows") as writer:
        for text in texts:
            writer.append(text)
    sent = pickle.dumps(StoredTexts(tmp_path / "rows"))
    assert len(sent) < 1000 and list(pickle.loads(sent)) == texts  # noqa: S301


def test_two_writers_of_one_path_do_not_mix(tmp_path):
    with replacing(tmp_path / "file") as slow:
        slow.write("slow")
        with replacing(tmp_path / "file") as quick:
            quick.write("quick and longer")
        assert (tmp_path / "file").read_text() == "quick and longer"
    assert [path.read_text() for path in tmp_path.iterdir()] == ["slow"]


def test_folders_of_runs_are_not_data(tmp_path):
    for name in ("cat/1.png", "runs/a/noon/run.json", "runs/a/noon/model.json", "runs/smoke.xml", "mine/run.json"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "runs/a/being_made").mkdir()
    (tmp_path / "runs/a/being_made/.claimed").touch()
    assert [path.name for path in entries(tmp_path)] == ["cat", "mine"]
    (tmp_path / "mine/model.json").touch()
    assert [path.name for path in entries(tmp_path)] == ["cat"]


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
    made = [
        folders.create_folder("r", None, lambda path, n=number: (path / "run.json").write_text(str(n)))
        for number in range(3)
    ]
    assert [(path.name, (path / "run.json").read_text()) for path in made] == [
        ("noon", "0"),
        ("noon_2", "1"),
        ("noon_3", "2"),
    ]
    with pytest.raises(UserError, match="already holds something"):
        folders.create_folder("r", made[0], print)


@pytest.mark.parametrize("text", ["=1+1", "+cmd", "-2+3", "@SUM(A1)", "\tx", " =1"])
def test_formulas_are_made_text(text):
    assert inert(text) == "'" + text


@pytest.mark.parametrize("text", ["-1", "+1", "-1.5e3", "a=b", "007", ""])
def test_other_cells_are_left_alone(text):
    assert inert(text) == text


def test_written_columns_read_back_as_they_were(tmp_path):
    texts = np.array(['a,"b"', "line\nend", "return\r", "=1+1", " ", "nan"] * 400, object)
    chances = np.append(np.random.default_rng(0).random(len(texts) - 1), np.nan)

    def columns_at(rows):
        return {"p_kept": texts[rows], "p_a,b": chances[rows], "p_c": 1 - chances[rows], "number": -chances[rows]}

    write_columns(tmp_path / "a.csv", np.arange(len(texts)), columns_at)
    with (tmp_path / "a.csv").open(newline="") as file:
        header, *rows, last = csv.reader(file)
    assert header == ["p_kept", "p_a,b", "p_c", "number"] and last == ["nan", "", "", ""]
    assert [row[0] for row in rows] == [text.replace("=", "'=") for text in texts[:-1]]
    assert [row[1:] for row in rows] == [[f"{p:.7f}", f"{1 - p:.7f}", repr(-p)] for p in chances[:-1].tolist()]
