"""Run folders that released versions wrote must open in this one. Never write the archives here again.

format_1.tar.xz has two tiny runs of each recipe on the generated `data`: `finished`, less its report, with
`expected.csv` from `predict`; and `stopped` after the first of two epochs, with the history of an `unbroken.csv` twin.
"""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

from ..conftest import require_backend
from ..helpers import parse_csv, read_csv, read_json

ARCHIVES = sorted(Path(__file__).parent.glob("format_*.tar.xz"))
INPUTS = {"crepe": "data/texts.csv", "linreg": "data/table.csv", "image_pair": "data/pairs.csv"}
pytestmark = [
    pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name.partition(".")[0]),
    pytest.mark.parametrize("recipe", ["crepe", "linreg", "image_pair", "gluon_module", "astro_npy"]),
]


@pytest.fixture
def runs(archive, recipe, tmp_path):
    with tarfile.open(archive) as packed:
        packed.extractall(tmp_path, filter="data")
    return tmp_path / recipe


def numbers(rows):
    names = [name for name in rows[0] if name.startswith("p_")] or ["prediction"]
    return np.array([[float(row[name]) for name in names] for row in rows])


def test_a_finished_run_predicts_as_it_did(cli, runs, recipe):
    run, expected = runs / "finished", read_csv(runs / "expected.csv")
    found = parse_csv(cli("predict", run, runs / INPUTS.get(recipe, "data"), "device=cpu").out)
    assert [list(row) for row in found] == [list(row) for row in expected]
    np.testing.assert_allclose(numbers(found), numbers(expected), atol=1e-4)


def test_a_finished_run_predicts_as_it_did_in_torch(cli, runs, recipe):
    source = runs / INPUTS.get(recipe, "data")
    found = parse_csv(cli("predict", runs / "finished", source, "device=cpu", "backend=torch").out)
    np.testing.assert_allclose(numbers(found), numbers(read_csv(runs / "expected.csv")), atol=1e-4)


def test_a_finished_run_is_evaluated_as_it_was_scored(cli, runs, recipe):
    cli("evaluate", runs / "finished", runs / INPUTS.get(recipe, "data"), "--out", "scored", "device=cpu")
    found = {row["input"]: row for row in read_csv(Path("scored/predictions.csv"))}
    expected = read_csv(runs / "expected.csv")
    np.testing.assert_allclose(numbers([found[row["input"]] for row in expected]), numbers(expected), atol=1e-4)
    assert all(found[row["input"]]["truth"] == row["truth"] for row in read_csv(runs / "finished/predictions.csv"))
    is_known = read_json(runs / "finished/run.json")["format"] > 1
    assert (read_json(Path("scored/metrics.json"))["trained_on"] is not None) == is_known


def test_a_stopped_run_resumes(cli, runs, recipe):
    if recipe == "gluon_module":
        require_backend("mxnet")
    info = read_json(runs / "stopped/run.json") | {"data": str(runs / INPUTS.get(recipe, "data"))}
    (runs / "stopped/run.json").write_text(json.dumps(info))  # it records where the data was
    assert "after epoch 1" in cli("resume", runs / "stopped").out
    assert read_json(runs / "stopped/metrics.json")["rows"] == read_json(runs / "finished/metrics.json")["rows"]
    then, now = (float(read_csv(runs / name)[1]["loss"]) for name in ("unbroken.csv", "stopped/history.csv"))
    assert now == pytest.approx(then, rel=0.1, abs=1e-9)  # dropout's draws may differ between library versions
