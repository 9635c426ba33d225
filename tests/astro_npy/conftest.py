from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from ..helpers import load_data

RECIPE = Path(__file__).parent.name
TINY = ["device=cpu", "model.width=4", "train.epochs=2", "train.batch_size=8", "baseline.classical=false"]


def module(name):
    return import_module(f"trainbook.recipes.{RECIPE}.{name}")


def load(path, *overrides, test=None):
    return load_data(RECIPE, path, *overrides, test=test)


def source(width, seed=0, side=24, peak=30):
    """A generated cutout: a Gaussian at the centre, on noise of sigma 1 and a background of 5."""
    y, x = np.mgrid[:side, :side] - (side - 1) / 2
    return (peak * np.exp(-(x**2 + y**2) / width**2) + np.random.default_rng(seed).normal(5, 1, x.shape)).astype(
        np.float32
    )


def save(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, array)
    return path


@pytest.fixture
def folders(tmp_path):
    for index in range(60):
        name, width = [("extended", 5), ("point", 1.5)][index % 2]
        save(tmp_path / "sky" / name / f"{index:02}.npy", (1e-4 * source(width, index)).astype(">f4"))
    return tmp_path / "sky"


@pytest.fixture
def train(trainer):
    return trainer(RECIPE, TINY)
