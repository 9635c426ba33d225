import gzip
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from astropy.io import fits

from trainbook.common.data.array.holes import holes_in, median

from .conftest import RECIPE, module, save, source

cutouts = module("cutouts")


def unstretched(prepared):
    return 10 * np.sinh(prepared)


@pytest.mark.parametrize("dtype", ["<f4", ">f4", ">f8", "<f2", "u1", ">i2", ">u2", "<i8"])
def test_every_type_order_and_container_gives_the_same(tmp_path, dtype):
    counts = source(3).round().clip(0)
    expected, array = cutouts.prepare(counts[None], (24, 24)), counts.astype(dtype)
    paths = [save(tmp_path / "a.npy", array), save(tmp_path / "f.npy", np.asfortranarray(array))]
    if dtype != "<f2":
        table = fits.BinTableHDU.from_columns([fits.Column("x", "E", array=[1])])
        forms = {
            "primary.FITS": [fits.PrimaryHDU(array), fits.ImageHDU(array * 0, name="MASK")],
            "later.fit": [fits.PrimaryHDU(), table, fits.ImageHDU(array)],
            "radio.fits.gz": [fits.PrimaryHDU(array[None, None])],
        }
        if dtype == ">i2":
            forms["packed.fits.fz"] = [fits.PrimaryHDU(), fits.CompImageHDU(array)]
        for name, units in forms.items():
            fits.HDUList(units).writeto(tmp_path / name)
        paths += [tmp_path / name for name in forms]
    for path in paths:
        np.testing.assert_array_equal(cutouts.load_cutout(path, (24, 24)), expected, err_msg=path.name)


def test_a_unit_by_number_or_name_and_blank_integers(tmp_path):
    counts = np.arange(16, dtype=np.uint16).reshape(4, 4)
    masked = fits.ImageHDU(counts, name="SCI")
    masked.header["BLANK"] = 3 - 32768
    fits.HDUList([fits.PrimaryHDU(np.ones((2, 2))), masked]).writeto(path := tmp_path / "a.fits")
    for hdu in (1, "1", "sci"):
        np.testing.assert_array_equal(cutouts.read_bands(path, hdu)[0], np.where(counts == 3, np.nan, counts))
    with pytest.raises(ValueError, match="no image in HDU 2"):
        cutouts.read_bands(path, 2)


@pytest.mark.parametrize("shape", [(1, 24, 30), (5, 24, 30), (3, 8, 8), (40, 24, 24), (30, 15, 15), (12, 20, 22)])
def test_bands_first_or_last(tmp_path, shape):
    cube = np.random.default_rng(0).normal(size=shape)
    for array in (cube, cube.transpose(1, 2, 0)):
        np.testing.assert_array_equal(cutouts.read_bands(save(tmp_path / "a.npy", array)), cube)


@pytest.mark.parametrize("shape", [(8, 8, 8), (3, 24, 5), (20, 30, 40), (30, 15, 12)])
def test_an_unclear_layout_is_asked_for(tmp_path, shape):
    path = save(tmp_path / "a.npy", np.ones(shape))
    with pytest.raises(ValueError, match="first or last"):
        cutouts.read_bands(path)
    assert [len(cutouts.read_bands(path, layout=layout)) for layout in ("chw", "hwc")] == [shape[0], shape[2]]


@pytest.mark.parametrize("shape", [(8, 8, 8), (30, 15, 15), (30, 15, 12), (20, 30, 40), (24, 24, 30)])
def test_a_fits_cube_has_its_bands_first(tmp_path, shape):
    fits.writeto(tmp_path / "a.fits", np.ones(shape))
    assert cutouts.read_bands(tmp_path / "a.fits").shape == shape


def test_a_colour_picture_saved_as_fits_keeps_its_bands(tmp_path):
    fits.writeto(tmp_path / "a.fits", np.ones((24, 30, 3)))
    assert cutouts.read_bands(tmp_path / "a.fits").shape == (3, 24, 30)


@pytest.mark.parametrize("scale", [1e-20, 1e-4, 1e4])
def test_the_result_is_in_sigmas_whatever_the_units(scale):
    sky = source(2, side=100).astype(float)
    np.testing.assert_allclose(
        unstretched(cutouts.prepare(scale * sky[None], (100, 100)))[0], sky - 5, rtol=0.04, atol=0.05
    )
    fixed = cutouts.prepare(scale * sky[None], (100, 100), noise=2 * scale)
    np.testing.assert_allclose(unstretched(fixed)[0], (sky - np.median(sky)) / 2, atol=1e-4)


def test_the_ratios_between_bands_are_kept():
    bands = np.array(
        [source(2, seed, peak=peak) * gain for seed, (peak, gain) in enumerate([(900, 1), (30, 7), (5, 0.2)])]
    )
    flux = bands - np.median(bands, axis=(1, 2), keepdims=True)
    factors = cutouts.prepare(bands, (24, 24)) / flux
    np.testing.assert_allclose(factors[1:], factors[[0, 0]], rtol=2e-3)


@pytest.mark.parametrize("filler", [np.nan, np.inf, -np.inf, 0])
def test_holes_and_padding_do_not_lower_the_noise(filler):
    sky = source(2, side=100) - 5
    sky[:, :70] = filler
    prepared = unstretched(cutouts.prepare(sky[None], (300, 300)))[0]
    assert prepared[100:200, 170:200].std() == pytest.approx(1, abs=0.06)
    assert np.count_nonzero(prepared) == 100 * 30


@pytest.mark.parametrize(("fill", "columns"), [(0, 4), (0, 13), (-999, 6), (1e20, 0), (np.finfo("f4").min, 0)])
def test_fill_values_are_holes(fill, columns):
    filled, holed = source(2) + 1000, source(2) + 1000
    for cutout, value in ((filled, fill), (holed, np.nan)):
        cutout[:, :columns] = cutout[3, 2] = value
    np.testing.assert_array_equal(*(cutouts.prepare(each[None], (24, 24)) for each in (filled, holed)))


HOLES = {
    "corner": np.s_[2:6, 17:21],
    "on the source": np.s_[10:13, 11:14],
    "most": np.s_[:, :19],
    "all round": np.pad(np.zeros((14, 14), bool), 5, constant_values=True),
}


@pytest.mark.parametrize("hole", HOLES)
@pytest.mark.parametrize(
    ("fill", "sky"),
    [(-9999, 0), (-999, 0), (-99, 0), (-32768, 0), (-555.5, 0), (9999, 0), (65535, 0), (1e20, 0), (0, 20), (0, -900)],
)
def test_a_fill_value_anywhere_is_the_same_as_nan(fill, sky, hole):
    filled, holed = source(2) + sky, source(2) + sky
    filled[HOLES[hole]], holed[HOLES[hole]] = fill, np.nan
    np.testing.assert_array_equal(*(cutouts.prepare(each[None], (24, 24)) for each in (filled, holed)))


def test_several_codes_in_single_pixels():
    band = source(2) + 100
    band[0, :5] = -9999, -999, 0, 99999, 1e30
    assert np.argwhere(holes_in(band)).tolist() == [[0, column] for column in range(5)]


@pytest.mark.parametrize("seed", range(10))
def test_real_values_that_repeat_are_no_holes(seed):
    rng, (y, x) = np.random.default_rng(seed), np.mgrid[:24, :24] - 11.5
    smooth, sky = np.exp(-(x**2 + y**2) / rng.uniform(1, 12)), source(2, seed) - 5
    bands = {
        "saturated": source(1.5, seed, peak=1e6).clip(max=65535),
        "saturated at a code": source(1.5, seed, peak=1e5).clip(max=9999),
        "few counts": rng.poisson(0.05 + 20 * smooth),
        "many counts": rng.poisson(100 + 900 * smooth),
        "clipped": np.where(sky > 3, sky, 0),
        "clipped above the sky": sky.clip(min=3),
        "masked": np.where(np.hypot(x, y) < 10, sky, 0),
        "noiseless": 5 + smooth,
        "noiseless and dark": -smooth,
        "silhouette": (sky + 50 - 80 * np.exp(-(x**2 + y**2) / 16)).clip(min=0),
        "drawn on noise": np.where(smooth > 0.5, 50, sky),
        "cosmic ray": np.where((x == 0.5) & (y == 7.5), 5000, sky),
    }
    assert [name for name, band in bands.items() if holes_in(band).any()] == []


def test_a_bright_even_source_on_zeros_is_no_sky():
    disc = np.where(source(8, peak=100) > 30, source(1, peak=0) + 1000, 0)
    assert disc.astype(bool).mean() > 0.3 and not holes_in(disc).any()


def test_a_cutout_without_noise_keeps_its_source():
    y, x = np.mgrid[:40, :40] - 19.5
    smooth = np.exp(-(x**2 + y**2) / 4)
    for sky in (smooth, np.where(smooth > 0.05, smooth, 0), (255 * smooth).astype(np.uint8), smooth > 0.5):
        prepared = cutouts.prepare(sky[None], (40, 40))[0]
        assert 0.05 < prepared[20, 20] == prepared.max() < 12 and abs(prepared[0, 0]) < 0.01


@pytest.mark.parametrize("shape", [(5, 9), (21, 7), (31, 41)])
def test_the_centre_stays_in_the_centre_at_the_same_scale(shape):
    sky = np.zeros(shape)
    sky[shape[0] // 2, shape[1] // 2], sky[shape[0] // 2 + 1, shape[1] // 2 - 2] = 1, 1
    assert np.argwhere(cutouts.prepare(sky[None], (11, 15))[0]).tolist() == [[5, 7], [6, 5]]


def test_resampling_keeps_the_whole_field():
    sky = np.zeros((1, 20, 40), ">f4")
    sky[0, :2, -4:] = 1
    assert np.argwhere(cutouts.prepare(sky, (10, 10), resample=True)[0]).tolist() == [[0, 9]]
    with pytest.raises(ValueError, match="blank in its central 10x10"):
        cutouts.prepare(sky, (10, 10))


class Trap:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


def test_bad_files_are_reported_together_by_name_and_nothing_is_unpickled(cli, train, folders, tmp_path):
    bad = folders / "point"
    arrays = {"nan": np.full((24, 24), np.nan), "flat": np.ones((24, 24)), "bands": np.array([source(2)] * 3)}
    arrays |= {"object": np.array([Trap()]), "line": np.ones(9), "complex": source(2) * 1j, "cut": source(2)}
    for name, array in arrays.items():
        save(bad / f"{name}.npy", array)
    fits.writeto(bad / "cut.fits", source(2))
    (bad / "cut.fits.gz").write_bytes(gzip.compress((bad / "cut.fits").read_bytes())[:1500])
    os.truncate(bad / "cut.npy", 1000)
    os.truncate(bad / "cut.fits", 4000)
    with (bad / "huge.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (10**6, 10**6)})
    error = cli("run", RECIPE, "--data", folders, status=2).err
    expected = ["nan.npy is blank", "flat.npy is blank", "bands.npy has 3 bands", "object.npy holds pickled"]
    expected += [
        "line.npy has the shape",
        "complex.npy holds complex",
        "cut.npy is cut",
        "cut.fits is cut",
        "huge.npy claims",
    ]
    assert [text for text in [*expected, "cut.fits.gz", "10 files"] if text not in error] == []

    run = train(folders, "data.on_bad=skip")
    assert cli("predict", run, folders, "data.on_bad=skip").out.count(",,,\n") == 10
    assert not (tmp_path / "unpickled").exists() and not (tmp_path / "runs").exists()


def test_a_copy_of_the_file_loads_for_a_dataset_folder(folders, tmp_path):
    shutil.copy(cutouts.__file__, tmp_path)
    (tmp_path / "own.py").write_text("""
from functools import partial
from cutouts import EXTENSIONS, load_cutout
from torch.utils.data import DataLoader
from torchvision.datasets import DatasetFolder
batch, _ = next(iter(DataLoader(DatasetFolder("sky", partial(load_cutout, size=(20, 30)), EXTENSIONS), 4)))
print(tuple(batch.shape), batch.dtype)
""")
    out = subprocess.run([sys.executable, "own.py"], cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert out == "(4, 1, 20, 30) torch.float32\n"


@pytest.mark.parametrize("count", [1, 2, 7, 4096, 9001])
def test_the_quick_median_is_numpys(count):
    noise = np.random.default_rng(count).normal(size=count)
    misleading = noise + 100 * (np.arange(count) % (count // 1000 | 1) == 0)  # in every value that is sampled
    for values in (noise, noise.round(), noise.clip(0), np.sort(noise), misleading):
        assert median(values) == np.median(values)
