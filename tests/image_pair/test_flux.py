import numpy as np
import pytest
from astropy.io import fits

import trainbook

from ..helpers import column, exported, read_csv, stop_after_first_epoch, write_csv
from .conftest import RECIPE, TINY, load

COUNT, UNIT = 60, 1e-17
RATIOS = np.exp(np.random.default_rng(0).uniform(-1, 1, COUNT))


def fields():
    """Generated stars, whose brightness changes between the two images. One hot pixel is a million times brighter."""
    rng, (y, x) = np.random.default_rng(1), np.mgrid[:12, :20]
    for ratio in RATIOS:
        stars = sum(30 * np.exp(-((x - a) ** 2 + (y - b) ** 2) / 4) for a, b in rng.uniform(1, (19, 11), (6, 2)))
        pair = np.array([stars, stars * ratio]) + rng.normal(-2, 1, (2, 12, 20))
        pair[:, 0, 0] = 1e6
        yield (UNIT * pair).astype(np.float32)


def write_pairs(folder, ending, write):
    for row, pair in enumerate(fields()):
        for name, image in zip("ab", pair, strict=True):
            write(folder / f"{row}{name}{ending}", image)
    rows = [(f"{row}a{ending}", f"{row}b{ending}", np.log(ratio)) for row, ratio in enumerate(RATIOS)]
    return write_csv(folder / f"pairs{ending.replace('.', '_')}.csv", [("before", "after", "y"), *rows])


def write_fits(path, image):
    fits.HDUList([fits.PrimaryHDU(), fits.ImageHDU(image * 0, name="VAR"), fits.ImageHDU(image, name="SCI")]).writeto(
        path
    )


def test_fits_and_npy_keep_their_values_on_one_scale(tmp_path):
    for ending, write in ((".npy", np.save), (".fits.gz", write_fits)):
        data = load(write_pairs(tmp_path, ending, write), "model.name=correlation")
        flux, planes = data.spec.flux, data.rows.inputs.pixels[:, [0, 3]].astype(float)
        values = (np.sinh(planes) * flux.scale + flux.zero) / UNIT
        np.testing.assert_allclose(values, np.array(list(fields())) / UNIT, rtol=1e-5, atol=1e-4)


def test_a_change_of_brightness_is_learnt_and_predicted_from_every_form(cli, tmp_path, monkeypatch):
    pairs = write_pairs(tmp_path, ".npy", np.save)
    with monkeypatch.context() as patch:
        stop_after_first_epoch(patch)
        cli("run", RECIPE, "--data", pairs, "--out", "run", *TINY, "train.epochs=60", "data.shift=0", status=130)
    assert "after epoch 1" in cli("resume", "run").out
    model, scored = trainbook.load("run"), read_csv(tmp_path / "run/predictions.csv")
    assert model.metrics["test"]["r2"] > 0.7
    tested, arrays = column(scored, "input").astype(int) - 1, np.array(list(fields()))
    for form in (pairs, arrays):
        np.testing.assert_allclose(model.predict(form).prediction[tested], column(scored, "prediction"), atol=1e-5)
    with pytest.warns(UserWarning, match="was trained on"):
        assert model.evaluate(pairs)["trained_on"] == len(arrays) - len(tested)
    answer, described = exported(cli, tmp_path / "run")
    assert described["flux"]["scale"] == pytest.approx(20 * UNIT, rel=0.9)
    np.testing.assert_allclose(answer(load(pairs).rows.inputs.pixels[tested]), column(scored, "prediction"), atol=1e-4)

    filled, holed = arrays[:1].copy(), arrays[:1].copy()
    filled[..., 3:6, 3:6], holed[..., 3:6, 3:6] = -9999, np.nan
    assert model.predict(filled).prediction[0] == model.predict(holed).prediction[0]
    with pytest.warns(UserWarning, match="same units"):
        model.predict(arrays[:1] * 1000)
    (tmp_path / "a.png").touch()
    with pytest.raises(trainbook.UserError, match="(?s)shares no scale.*has 3 bands"):
        model.predict([("a.png", np.dstack([arrays[0, 0]] * 3))])
