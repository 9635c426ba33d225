"""crepe's run of format 1 has a table of n-gram weights, which today's network lacks."""

import tarfile
from pathlib import Path

import numpy as np
import pytest

from trainbook.common.training.checkpoint import load_arrays

from ..helpers import chances, exported, parse_csv, read_csv


@pytest.fixture
def runs(tmp_path):
    with tarfile.open(Path(__file__).with_name("format_1.tar.xz")) as packed:
        packed.extractall(tmp_path, filter="data")
    return tmp_path / "crepe"


def test_either_backend_adds_the_votes(backend, cli, runs):
    found = parse_csv(cli("predict", runs / "finished", runs / "data/texts.csv", f"backend={backend}").out)
    np.testing.assert_allclose(chances(found), chances(read_csv(runs / "expected.csv")), atol=1e-4)


def test_the_exported_graph_has_the_votes(cli, runs, tmp_path):
    answer, described = exported(cli, runs / "finished")
    (tmp_path / "new.txt").write_text("a mango\n")
    codes = np.array([[described["codes"][character] for character in reversed("a mango")]])
    expected = chances(parse_csv(cli("predict", runs / "finished", "new.txt").out))
    np.testing.assert_allclose(answer(codes), expected, atol=1e-5)


def test_init_keeps_the_convolution_and_fits_ngrams_in_place_of_the_votes(cli, runs, tmp_path):
    start = ["--data", runs / "data/texts.csv", "--init", runs / "finished", "--out", "next"]
    cli("run", "crepe", *start, "train.epochs=1", "train.lr=1e-9", "baseline.classical=false")
    then = load_arrays(runs / "finished/model.safetensors")[0]
    now = load_arrays(tmp_path / "next/model.safetensors")[0]
    np.testing.assert_allclose(now["conv.weight"], then["conv.weight"], atol=1e-6)
    assert "ngrams.weight" in now and "votes.weight" in then.keys() - now.keys()
