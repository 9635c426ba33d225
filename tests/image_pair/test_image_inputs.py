"""The default size, and bit depths."""

import numpy as np
import pytest
from PIL import Image

from trainbook.catalog import find_recipe
from trainbook.common.config.compose import compose_settings

from ..helpers import load_data
from .conftest import RECIPE


@pytest.mark.parametrize(
    ("own", "overrides", "chosen"),
    [
        ((256, 256), [], "64x64"),
        ((20, 20), [], "64x64"),
        ((480, 640), [], "64x85"),
        ((30, 300), [], "30x300"),
        ((640, 128), [], "320x64"),
        ((100, 5000), [], "10x512"),
        ((480, 640), ["data.symmetries=rot90"], "64x64"),
    ],
)
def test_the_default_size_keeps_the_shape(own, overrides, chosen):
    config = compose_settings(find_recipe(RECIPE), overrides)
    assert "{}x{}".format(*config.data.size_for(*own)) == chosen


def test_the_default_size_comes_from_the_frames(pairs):
    spec = load_data(RECIPE, pairs).spec
    assert (spec.height, spec.width) == (50, 83)  # 12x20, enlarged to the area of 64x64


def test_twelve_bits_beside_eight(cli, train, rows, pairs):
    run = train(pairs)
    before = cli("predict", run, pairs).out
    path = pairs.parent / rows[0][0]
    Image.fromarray(np.array(Image.open(path).convert("L"), np.uint16) * 16).save(path)
    assert "use 12 bits" in cli("check", RECIPE, "--data", pairs, status=2).err
    assert "use 12 bits" in cli("predict", run, pairs, status=2).err
    assert cli("predict", run, pairs, "data.bits=12").out.splitlines()[2:] == before.splitlines()[2:]
