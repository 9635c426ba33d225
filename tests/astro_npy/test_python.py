import numpy as np
import pytest

import trainbook

from ..helpers import chances, read_csv
from .conftest import RECIPE, TINY, source


@pytest.fixture
def model(folders, tmp_path):
    return trainbook.load(trainbook.train(RECIPE, folders, *TINY, "train.epochs=5", out=tmp_path / "run").folder)


def test_paths_and_arrays_get_the_predictions_that_were_scored(model, folders):
    scored = read_csv(model.folder / "predictions.csv")
    paths = [folders / row["input"] for row in scored]
    arrays = [np.load(path) for path in paths]
    assert np.ptp(chances(scored)[:, 0]) > 0.01
    for items in (paths, map(str, paths), arrays, np.array(arrays), np.array(arrays)[..., None]):
        np.testing.assert_allclose(model.predict(items).filter(like="p_"), chances(scored), atol=1e-6)
    assert len(model.predict(folders)) == 60


def test_masked_pixels_are_holes(model):
    cutout, mask = source(5), np.eye(24, dtype=bool)
    with pytest.warns(UserWarning, match="48 NaN, infinite or fill pixels in 2 cutouts"):
        masked, holed, whole = model.predict(
            [np.ma.array(cutout, mask=mask), np.where(mask, np.nan, cutout), cutout]
        ).p_point
    assert masked == pytest.approx(holed, abs=1e-6) and abs(masked - whole) > 1e-4


def test_wrong_items_are_named(model):
    items = [source(2), None, "absent.npy", np.ones(24), np.array([source(2)] * 3)]
    with pytest.raises(trainbook.UserError) as error:
        model.predict(items)
    expected = ["Item 2 is a NoneType", "absent.npy does not exist", "Item 4 has the shape (24,)", "Item 5 has 3 bands"]
    assert [text for text in expected if text not in str(error.value)] == []
    assert model.predict(items, "data.on_bad=skip").prediction.isna().tolist() == [False, True, True, True, True]
