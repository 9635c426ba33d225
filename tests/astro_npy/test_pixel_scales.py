import pytest
from astropy.io import fits

from trainbook.common.data.array.pixel_scales import pixel_scale

from ..helpers import parse_csv
from .conftest import RECIPE, source

SKY = {"CTYPE1": "RA---SIN", "CTYPE2": "DEC--SIN"}


def write(path, header, seed=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    fits.writeto(path, source(2, seed), fits.Header(header), overwrite=True)
    return path


def at(arcseconds):
    return SKY | {"CDELT1": -arcseconds / 3600, "CDELT2": arcseconds / 3600}


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        (at(3.6), 3.6),
        ({"CDELT1": 1e-3, "CDELT2": 1e-3}, 3.6),
        (SKY | {"CD1_1": -6e-4, "CD1_2": 8e-4, "CD2_1": 8e-4, "CD2_2": 6e-4}, 3.6),
        (SKY | {"CDELT1": 1, "CDELT2": 1, "PC1_1": -1e-3, "PC2_2": 1e-3}, 3.6),
        (at(3.6) | {"CROTA2": 30, "CTYPE1": "RA---XYZ", "CDELT3": 1e6}, 3.6),
        ({"CDELT1": 1, "CDELT2": 1, "CUNIT1": "arcsec", "CUNIT2": "arcsec"}, 1),
        (at(3.6) | {"CUNIT1": "DEGREE", "CUNIT2": "DEGREE"}, 3.6),
        ({}, None),
        ({"CDELT1": 1.0, "CDELT2": 1.0}, None),
        ({"CDELT1": 0.0, "CDELT2": 0.0}, None),
        ({"CDELT1": 2, "CDELT2": 2, "CUNIT1": "pixel", "CUNIT2": "pixel"}, None),
        ({"CDELT1": "unknown"}, None),
    ],
)
def test_each_way_to_give_a_scale(tmp_path, header, expected):
    assert pixel_scale(write(tmp_path / "a.fits", header), None) == pytest.approx(expected)


def test_another_scale_is_refused_by_name_until_it_is_accepted(cli, train, tmp_path):
    sky = tmp_path / "sky"
    for index in range(30):  # rounding, and files without a scale, are ordinary
        write(sky / f"{index % 2}/{index}.fits", [at(0.396), at(0.4), {}][index % 3], index)
    run = train(sky)
    assert len(parse_csv(cli("predict", run, sky).out)) == 30

    write(sky / "0/coarse.fits", at(1.5), 99)
    for command in (["predict", run, sky], ["check", RECIPE, "--data", sky]):
        error = cli(*command, status=2).err
        assert all(text in error for text in ("coarse.fits", "1.5", "0.396", "data.any_scale=true"))
        cli(*command, "data.any_scale=true")
