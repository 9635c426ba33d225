from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from ..helpers import write_idx

RECIPE = Path(__file__).parent.name
TINY = [
    "device=cpu",
    "model.width=4",
    "train.epochs=3",
    "train.batch_size=8",
    "train.lr=0.02",
    "baseline.classical=false",
]


def module(name):
    return import_module(f"trainbook.recipes.{RECIPE}.{name}")


def stripes(count=75, seed=0):
    """Generated 10x12 grey images, and their classes: stripes across, stripes down, or none."""
    images, labels = np.random.default_rng(seed).integers(100, size=(count, 10, 12)), np.arange(count) % 3
    images[labels == 0, ::2] += 150
    images[labels == 1, :, ::2] += 150
    return images.astype(np.uint8), labels


@pytest.fixture
def bridge(mx):
    return module("bridge")


@pytest.fixture
def folders(tmp_path):
    for index, (image, label) in enumerate(zip(*stripes(), strict=True)):
        path = tmp_path / "images" / ["across", "down", "plain"][label] / f"{index:02}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)
    return tmp_path / "images"


@pytest.fixture
def idx_folder(tmp_path):
    for name, (images, labels) in {"train": stripes(), "t10k": stripes(21, seed=1)}.items():
        write_idx(tmp_path / f"idx/{name}-images-idx3-ubyte.gz", images)
        write_idx(tmp_path / f"idx/{name}-labels-idx1-ubyte.gz", labels)
    return tmp_path / "idx"


@pytest.fixture
def mnist(mx, idx_folder):
    """Gluon's own MNIST class on the generated files. It would download its own over them."""

    class Local(mx.gluon.data.vision.MNIST):
        def _get_data(self):
            images, labels = stripes()
            self._data, self._label = mx.nd.array(images[..., None], dtype="uint8"), labels.astype(np.int32)

    return Local(str(idx_folder))


@pytest.fixture
def block(mx):
    nn = mx.gluon.nn
    mx.random.seed(0)
    net = nn.HybridSequential()
    net.add(nn.Conv2D(4, 3), nn.BatchNorm(), nn.Activation("tanh"), nn.Dense(3))
    net.initialize(mx.init.Xavier())
    return net


@pytest.fixture
def tensors(mx, mnist):
    return mnist.transform_first(mx.gluon.data.vision.transforms.ToTensor())


@pytest.fixture
def train(mx, trainer):
    return trainer(RECIPE, TINY)
