"""The regression on the flow that follows the loop."""

import cv2
import numpy as np
import pytest

from ..conftest import require_backend
from ..helpers import column, exported, parse_csv, read_csv, read_json, write_csv
from .conftest import module
from .test_motion import listed, scene

SETTINGS = ["data.size=32", "train.epochs=1", "train.lr=1e-9", "baseline.classical=false"]  # the layers learn nothing


def zoomed_pair(rng, zoom):
    """The second image is also panned at random."""
    image = scene(rng, 48).transpose(1, 2, 0)
    matrix = cv2.getRotationMatrix2D((23.5, 23.5), 0, zoom) + np.outer(rng.uniform(-2, 2, 2), [0, 0, 1])
    return np.dstack([image, cv2.warpAffine(image, matrix, (48, 48))])[8:40, 8:40].transpose(2, 0, 1)


@pytest.fixture
def moves(tmp_path):
    """Generated pairs with two targets: the zoom, and noise."""
    rng = np.random.default_rng(0)
    targets = np.column_stack([rng.choice([0.9, 0.95, 1, 1.05, 1.1], 80), rng.normal(size=80)])
    return listed(tmp_path, [zoomed_pair(rng, zoom) for zoom in targets[:, 0]], ["zoom", "noise"], targets)


def test_the_fit_is_scikit_learns():
    from sklearn.linear_model import Ridge

    rng = np.random.default_rng(0)
    features, targets = rng.normal(5, [1, 10, 100], (30, 3)), rng.normal(size=(30, 2))
    fit = module("ridge").ridge(features, targets, 0.1)
    expected = Ridge(0.1 * 30).fit(features / features.std(axis=0), targets).predict(features / features.std(axis=0))
    np.testing.assert_allclose(features @ fit["slopes"] + fit["intercept"], expected, atol=1e-4)


def test_it_finds_a_motion_that_the_layers_have_not_learnt_on_either_backend(backend, cli, train, moves):
    run = train(moves, f"backend={backend}", "data.target=zoom,noise", "data.symmetries=hflip", *SETTINGS)
    scored = read_csv(run / "predictions.csv")
    predicted = column(scored, "prediction:zoom")
    np.testing.assert_allclose(predicted, column(scored, "truth:zoom"), atol=0.02)
    other = require_backend("torch" if backend == "mxnet" else "mxnet")
    again = column(parse_csv(cli("predict", run, moves, f"backend={other}").out), "prediction:zoom")
    np.testing.assert_allclose(again[column(scored, "input").astype(int) - 1], predicted, atol=1e-4)


def test_it_is_bounded_exported_and_kept_by_init(cli, train, moves, tmp_path):
    lines = moves.read_text().splitlines()
    first, second = (
        write_csv(moves.with_name(name), [line.split(",")[:3] for line in [lines[0], *part]])
        for name, part in (("first.csv", lines[1:51]), ("second.csv", lines[51:]))
    )
    run = train(first, *SETTINGS)
    far = module("motion").with_motion(zoomed_pair(np.random.default_rng(1), 1.25))
    assert exported(cli, run)[0](far[None]) == pytest.approx(1.1, abs=0.002)  # the largest target

    cli("run", "image_pair", "--data", second, "--init", run, "--out", "later", "train.epochs=1", "train.lr=1e-9")
    assert read_json(tmp_path / "later/metrics.json")["test"]["rmse"] < 0.02
    assert column(read_csv(tmp_path / "later/history.csv"), "loss") < 0.05  # from its first step
