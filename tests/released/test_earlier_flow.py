"""image_pair's weights from before 0.2.0 learnt from another optical flow, and keep it."""

import pickle
import tarfile
from pathlib import Path

import cv2
import numpy as np
import pytest

import trainbook
from trainbook.catalog import find_recipe
from trainbook.common.runs.folder import RunFolder
from trainbook.common.runs.model_file import read_model
from trainbook.recipes.image_pair.motion import with_motion

from ..helpers import column, read_csv, read_json, write_csv


@pytest.fixture
def released(tmp_path):
    with tarfile.open(Path(__file__).with_name("format_2.tar.xz")) as packed:
        packed.extractall(tmp_path, filter="data")
    return tmp_path / "image_pair"


def test_a_run_that_starts_from_them_keeps_the_flow(cli, released, tmp_path):
    swapped = [[row["second"], row["first"], row["y"]] for row in read_csv(released / "data/pairs.csv")]
    pairs = write_csv(released / "data/swapped.csv", swapped)
    cli("run", "image_pair", "--data", pairs, "--init", released / "finished", "--out", "later", "train.epochs=1")
    assert read_json(tmp_path / "later/model.json")["portable_flow"] is False
    scored = read_csv(tmp_path / "later/predictions.csv")
    predicted = trainbook.load(tmp_path / "later").predict(pairs).prediction[column(scored, "input").astype(int) - 1]
    np.testing.assert_allclose(predicted, column(scored, "prediction"), atol=1e-5)
    again = ["run", "image_pair", "--data", released / "data/pairs.csv", "--init", released / "finished"]
    if cv2.__version__.startswith("4."):
        assert "learnt from" in cli(*again, status=2).err  # it knows those pairs by their planes
    else:  # which OpenCV 5 does not quite repeat
        cli(*again, "--out", "again", "train.epochs=1")
        metrics = read_json(tmp_path / "again/metrics.json")
        assert metrics["test_new"]["rows"] == 0 and metrics["verdict"] == "undecided"


def test_a_worker_gets_the_spec_with_that_flow(released):
    spec = read_model(find_recipe("image_pair"), RunFolder(released / "finished"))[0]
    sent = pickle.loads(pickle.dumps(spec))  # noqa: S301 (made just here)
    assert sent == spec and sent.planes_for("flow") is not with_motion
