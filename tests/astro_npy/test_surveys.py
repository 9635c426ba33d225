"""Generated cutouts, laid out as surveys give them, on which a wrong result would not show."""

import numpy as np
import pandas as pd
import pytest
from astropy.io import fits
from PIL import Image

import trainbook
from trainbook.common.data.array.files import named_bands, read_array
from trainbook.common.errors import UserError

from .conftest import RECIPE, TINY, save, source
from .conftest import load as load_with_defaults

COUNT = 12
CODES = np.arange(COUNT) % 2
IMAGES = np.array([source(2 + 3 * code, row) for row, code in enumerate(CODES)])


def load(path, *settings):
    return load_with_defaults(path, "data.rotate=true", *settings)


def scaled_stack(folder, gains):
    """The noise grows with the source, so only the absolute flux tells the gain."""
    save(folder / "flux.npy", np.linspace(0.1, 1, COUNT))
    return save(folder / "images.npy", np.array([source(2, row) * gain for row, gain in enumerate(gains)]))


def peaks(data):
    return np.sinh(data.rows.inputs.pixels.astype(float)).max(axis=(1, 2, 3))


def test_a_regression_keeps_the_flux(tmp_path):
    gains = np.geomspace(1e-4, 1e-3, COUNT)
    stack = scaled_stack(tmp_path, gains)
    ratios = peaks(load(stack, "data.target=flux")) / gains
    np.testing.assert_allclose(ratios, ratios.mean(), rtol=0.15)
    own = peaks(load(stack, "data.target=flux", "data.keep_flux=false"))
    np.testing.assert_allclose(own, own.mean(), rtol=0.2)


def test_cutouts_in_mixed_units_keep_their_own_noise(tmp_path):
    stack = scaled_stack(tmp_path, np.where(CODES, 1e-6, 1e3))
    assert np.ptp(np.log(peaks(load(stack, "data.target=flux")))) < 0.4
    assert load(stack, "data.target=flux", "data.keep_flux=true").spec.reading.noise > 1


@pytest.mark.parametrize("keeps_flux", [True, False])
def test_the_choice_of_noise_lasts_into_predict_and_init(tmp_path, keeps_flux):
    stack, settings = scaled_stack(tmp_path, np.ones(COUNT)), [*TINY, "data.target=flux", "data.rotate=true"]
    first = trainbook.train(RECIPE, stack, *settings, f"data.keep_flux={keeps_flux}", out=tmp_path / "first")
    second = trainbook.train(RECIPE, stack, *settings, init=first.folder, out=tmp_path / "second")
    assert f"keep_flux: {str(keeps_flux).lower()}" in (second.folder / "config.yaml").read_text()
    usual = second.predict(IMAGES).prediction
    if keeps_flux:
        with pytest.warns(UserWarning, match="training's units"):
            second.predict(IMAGES * 1024)
    else:
        np.testing.assert_allclose(second.predict(IMAGES * 1024).prediction, usual)


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_an_unnamed_index_shows_that_the_labels_were_sorted(tmp_path, suffix):
    stack, labels = save(tmp_path / "X.npy", IMAGES), pd.DataFrame({"label": CODES})
    write = pd.DataFrame.to_csv if suffix == "csv" else pd.DataFrame.to_excel
    write(labels.set_axis(3 * labels.index), tmp_path / f"labels.{suffix}")  # as after a selection of rows
    assert load(stack).truth.tolist() == CODES.tolist()
    write(labels.sort_values("label"), tmp_path / f"labels.{suffix}")
    with pytest.raises(UserError, match="unnamed first column.* in another order"):
        load(stack)


def test_ids_beside_the_stack_show_that_the_labels_were_sorted(tmp_path):
    stack, labels = save(tmp_path / "X.npy", IMAGES), pd.DataFrame({"objid": 900 - np.arange(COUNT), "label": CODES})
    save(tmp_path / "object_ids.npy", labels.objid.to_numpy())
    labels.to_csv(tmp_path / "labels.csv", index=False)
    assert load(stack).truth.tolist() == CODES.tolist()
    labels.sort_values("objid").to_csv(tmp_path / "labels.csv", index=False)
    with pytest.raises(UserError, match="column objid.* in another order"):
        load(stack)


def test_the_planes_of_a_cube_go_by_their_bands(tmp_path):
    planes = dict(zip("griz", IMAGES, strict=False))

    def cube(bands, first=0):
        header = fits.Header({f"BAND{place}": band for place, band in enumerate(bands, first)})
        fits.writeto(tmp_path / f"{bands}.fits", np.array([planes[band] for band in bands]), header)
        return tmp_path / f"{bands}.fits"

    trained = cube("grz")
    fits.HDUList([fits.PrimaryHDU(), *(fits.ImageHDU(planes[b], name=b) for b in "zgr")]).writeto(tmp_path / "a.fits")
    hdu = named_bands([trained], "auto")
    for path in (trained, cube("zrg", first=1), cube("griz"), tmp_path / "a.fits"):
        np.testing.assert_array_equal(read_array(path, hdu), IMAGES[[0, 1, 3]])
    with pytest.raises(ValueError, match=r"no image in HDU Z.*PRIMARY \(G\), .*\(R\), .*\(I\)"):
        read_array(cube("gri"), hdu)


def test_masks_in_files_of_their_own_are_not_cutouts(tmp_path):
    for row, image in enumerate(IMAGES):
        save(tmp_path / f"{CODES[row]}/{row}{'_sci' if row % 3 else ''}.npy", image)
        save(tmp_path / f"{CODES[row]}/{row}_mask.npy", image > 7)
        save(tmp_path / f"{CODES[row]}/{row}.weight.npy", 1 / image)
    save(tmp_path / "0/77_noise.npy", source(2, 77, peak=0))  # it belongs to no other file
    names = load(tmp_path).rows.names
    assert len(names) == COUNT + 1 and not any("mask" in name or "weight" in name for name in names)


def test_an_object_with_a_file_for_each_band_stays_on_one_side(tmp_path):
    files = [(f"{row % 2}/J{row}-{band}.npy", row % 2) for row in range(20) for band in "gri"]
    for seed, (name, code) in enumerate(files):
        save(tmp_path / "sky" / name, source(2 + 3 * code, seed))
    pd.DataFrame(files, columns=["file", "label"]).to_csv(tmp_path / "files.csv", index=False)
    for data in (load(tmp_path / "sky"), load(tmp_path / "files.csv", f"data.root={tmp_path / 'sky'}")):
        objects = np.array([name.rpartition("-")[0].partition("J")[2] for name in data.rows.store.captions])
        assert len(data.split.test) and not set(objects[data.split.train]) & set(objects[data.split.test])


def test_a_few_colour_pictures_among_grey_ones_are_read_and_shown_as_they_are(tmp_path):
    for row, image in enumerate(IMAGES):
        (tmp_path / str(CODES[row])).mkdir(exist_ok=True)
        pixels = image.astype(np.uint8)
        if row == 0:
            pixels = np.dstack([pixels] * 3)
            pixels[2:5, 2:5, 0] = 200  # red, at the top left
        Image.fromarray(pixels).save(tmp_path / f"{CODES[row]}/{row:02}.png")
    data = load(tmp_path)
    [shown] = data.spec.pictures(data.rows.inputs[0])
    assert shown[0, 3, 3] > 200 > 50 > shown[2, 3, 3]
