from types import SimpleNamespace

import numpy as np
import pytest

from trainbook.common.data.spec import Spec
from trainbook.common.tasks import Classification, Regression, image_baseline


def data_of(images, truth, task):
    rows = np.arange(len(truth))
    return SimpleNamespace(
        rows=SimpleNamespace(inputs=images),
        split=SimpleNamespace(train=rows[:-40], test=rows[-40:]),
        config=SimpleNamespace(seed=0, baseline=SimpleNamespace(max_rows=1000)),
        task=task,
        spec=Spec(),
        truth=truth,
        targets=task.encode(truth),
    )


@pytest.mark.parametrize(("shape", "white"), [((1, 12, 9), 255), ((3, 40, 70), 65535), ((30, 16, 16), 1e-6)])
def test_it_tells_stripes_apart_that_no_linear_model_of_pixels_can(shape, white, monkeypatch):
    monkeypatch.setattr(image_baseline, "LANDMARKS", 50)
    monkeypatch.setattr(image_baseline, "ROWS_AT_ONCE", 30)
    rng, truth = np.random.default_rng(0), np.arange(120) % 2
    waves = np.sin(np.indices(shape)[1 + truth] + rng.uniform(0, 2 * np.pi, (120, 1, 1, 1)))
    images = (white * (waves + 1 + rng.random(waves.shape)) / 3).astype(
        np.min_scalar_type(white) if white > 1 else "f4"
    )
    found = image_baseline.image_baseline(data_of(images, truth, Classification(["rows", "columns"])))
    assert found.rows == 80 and list(found.predictions) == list(truth[-40:])


def test_it_predicts_a_number_from_colour_alone():
    truth = np.random.default_rng(0).uniform(100, 200, 140)
    images = np.array([np.full((5, 5, 3), [red, 300 - red, 0]).T for red in truth])
    found = image_baseline.image_baseline(data_of(images, truth, Regression("red", 150, 30)))
    np.testing.assert_allclose(found.predictions, truth[-40:], atol=3)
