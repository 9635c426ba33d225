from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from ..helpers import load_data, write_csv

RECIPE = Path(__file__).parent.name
TINY = ["device=cpu", "precision=fp32", "data.size=12x20", "model.width=4", "train.epochs=2", "train.batch_size=8"]


def module(name):
    return import_module(f"trainbook.recipes.{RECIPE}.{name}")


def load(path, *overrides, test=None):
    return load_data(RECIPE, path, *TINY, *overrides, test=test)


@pytest.fixture
def rows(tmp_path):
    """Generated pairs in the six-column form. The target is the ratio of the two images' brightness."""
    rng, rows = np.random.default_rng(0), []
    (tmp_path / "set/images").mkdir(parents=True)
    for pair in range(53):
        names, levels = [f"images/{pair}{which}.png" for which in "ab"], rng.integers(80, 200, 2)
        for name, level in zip(names, levels, strict=True):
            Image.fromarray((level + rng.integers(-20, 20, (12, 20, 3))).astype(np.uint8)).save(tmp_path / "set" / name)
        rows.append([*names, levels[0], pair, 7, levels[1]])
    return rows


@pytest.fixture
def pairs(rows, tmp_path):
    return write_csv(tmp_path / "set/pairs.csv", rows)


@pytest.fixture
def train(trainer):
    return trainer(RECIPE, TINY)
