"""Run folders that released versions wrote must open in this one. Never write the archives here again.

Each archive has two tiny runs of each recipe on the generated `data`: `finished`, less its report, with
`expected.csv` from `predict`; and `stopped` after the first of two epochs, with the history of an `unbroken.csv` twin.
The fine-tuning recipes started from the tiny untrained `model` beside those. The third archive has the
recipes whose folders gained fields in 0.2.0, and their new kinds of input. freeze.py writes a new format's archive.
"""

import json
import tarfile
from pathlib import Path

import cv2
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from trainbook.common.runs.folder import FORMAT, RunFolder
from trainbook.common.runs.legacy.changes import LOOP_SINCE

from ..conftest import require_backend
from ..helpers import parse_csv, read_csv, read_json

INPUTS = {"crepe": "data/texts.csv", "linreg": "data/table.csv", "image_pair": "data/pairs.csv"}
INPUTS |= {"text_finetune": INPUTS["crepe"], "image_pair_arrays": INPUTS["image_pair"]}
INPUTS |= {"crepe_number": INPUTS["crepe"], "crepe_topics": INPUTS["crepe"], "linreg_classes": INPUTS["linreg"]}
INPUTS["astro_npy_catalogue"] = "data/catalogue.csv"
INPUTS |= {"image_pair_classes": INPUTS["image_pair"], "text_finetune_number": INPUTS["crepe"]}
INPUTS["image_finetune_tags"] = "data/tags.csv"
ORIGINAL = ["crepe", "linreg", "image_pair", "gluon_module", "astro_npy"]
EXTRAS = {"image_finetune": "timm", "text_finetune": "transformers"}
RECIPES = {"format_1": ORIGINAL, "format_2": [*ORIGINAL, *EXTRAS]}
RECIPES["format_2_in_0.2.0"] = ["image_pair", "image_pair_arrays", "astro_npy", "astro_npy_catalogue"]
RECIPES["format_3"] = [*RECIPES["format_2"], "image_pair_arrays", "astro_npy_catalogue", "crepe_number", "crepe_topics"]
RECIPES["format_3"] += ["linreg_classes"]
RECIPES["format_4"] = [*RECIPES["format_3"], "image_pair_classes", "image_finetune_tags", "text_finetune_number"]
pytestmark = pytest.mark.parametrize(
    ("archive", "recipe"), [(name, each) for name in RECIPES for each in RECIPES[name]]
)


@pytest.fixture
def runs(archive, recipe, tmp_path):
    for name, extra in EXTRAS.items():
        if recipe.startswith(name):
            pytest.importorskip(extra)
    with tarfile.open(Path(__file__).with_name(f"{archive}.tar.xz")) as packed:
        packed.extractall(tmp_path, filter="data")
    return tmp_path / recipe


@pytest.fixture
def tolerance(archive, recipe):
    """The image_pair run in format_2 lacks `portable_flow`, and has OpenCV 4's flow, which 5 does not quite repeat."""
    return 5e-4 if (archive, recipe) == ("format_2", "image_pair") and not cv2.__version__.startswith("4.") else 1e-4


def numbers(rows):
    names = [name for name in rows[0] if name.startswith("p_")] or ["prediction"]
    return np.array([[float(row[name]) for name in names] for row in rows])


def test_a_finished_run_predicts_as_it_did(cli, runs, recipe, tolerance):
    run, expected = runs / "finished", read_csv(runs / "expected.csv")
    found = parse_csv(cli("predict", run, runs / INPUTS.get(recipe, "data"), "device=cpu").out)
    assert [list(row) for row in found] == [list(row) for row in expected]
    np.testing.assert_allclose(numbers(found), numbers(expected), atol=tolerance)


def test_a_finished_run_predicts_as_it_did_in_torch(cli, runs, recipe, tolerance):
    source = runs / INPUTS.get(recipe, "data")
    found = parse_csv(cli("predict", runs / "finished", source, "device=cpu", "backend=torch").out)
    np.testing.assert_allclose(numbers(found), numbers(read_csv(runs / "expected.csv")), atol=tolerance)


def test_a_finished_run_is_evaluated_as_it_was_scored(cli, runs, recipe, tolerance):
    cli("evaluate", runs / "finished", runs / INPUTS.get(recipe, "data"), "--out", "scored", "device=cpu")
    found = {row["input"]: row for row in read_csv(Path("scored/predictions.csv"))}
    expected = read_csv(runs / "expected.csv")
    np.testing.assert_allclose(numbers([found[row["input"]] for row in expected]), numbers(expected), atol=tolerance)
    assert all(found[row["input"]]["truth"] == row["truth"] for row in read_csv(runs / "finished/predictions.csv"))
    saved_format = read_json(runs / "finished/run.json")["format"]
    metrics = read_json(Path("scored/metrics.json"))
    assert (metrics["trained_on"] is not None) == (saved_format > 1)
    if saved_format < 3:
        assert metrics["test_new"]["rows"] == 0
        return
    # Without the hashes of exact repeats, the memory of near-copies alone must still know the learnt rows.
    hashes = runs / "finished/trained_rows.safetensors"
    memory = {name: array for name, array in load_file(hashes).items() if name != "shared"}
    save_file(memory | {"trained": memory["trained"][:0]}, hashes)
    cli("evaluate", runs / "finished", runs / INPUTS.get(recipe, "data"), "--out", "remembered", "device=cpu")
    new_rows = read_json(Path("remembered/metrics.json"))["test_new"]["rows"]
    assert new_rows == metrics["test_new"]["rows"] <= len(found) - metrics["trained_on"] < len(found)


def test_a_stopped_run_resumes(cli, runs, recipe):
    if recipe == "gluon_module":
        require_backend("mxnet")
    info = read_json(runs / "stopped/run.json") | {"data": str(runs / INPUTS.get(recipe, "data"))}
    (runs / "stopped/run.json").write_text(json.dumps(info))  # it records where the data was
    if recipe == "image_finetune":  # and this where the first weights were
        described = read_json(runs / "stopped/model.json")
        described["backbone"]["source"] = str(runs / "model")
        (runs / "stopped/model.json").write_text(json.dumps(described))
        RunFolder(runs / "stopped").record_checksums("model.json")
    split = load_file(runs / "stopped/split.safetensors") if info["format"] > 1 else {}
    printed = cli("resume", runs / "stopped").out
    assert read_json(runs / "stopped/run.json")["format"] == FORMAT
    cli("predict", runs / "stopped", runs / INPUTS.get(recipe, "data"))
    if info["format"] == 1:  # it saved no split
        assert "starts over" in printed and "epoch 1/2" in printed
        return
    assert read_json(runs / "stopped/metrics.json")["rows"] == read_json(runs / "finished/metrics.json")["rows"]
    assert all(
        np.array_equal(rows, load_file(runs / "stopped/split.safetensors")[name]) for name, rows in split.items()
    )
    if info["format"] < LOOP_SINCE.get(info["recipe"], 2):
        assert "starts over on its saved split" in printed and "epoch 1/" in printed
        return
    assert "after epoch 1" in printed
    then, now = (float(read_csv(runs / name)[1]["loss"]) for name in ("unbroken.csv", "stopped/history.csv"))
    assert now == pytest.approx(then, rel=0.1, abs=1e-9)  # dropout's draws may differ between library versions
