import json
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

RECIPE = Path(__file__).parent.name
MEAN, STD = (0.1, 0.5, 0.9), (0.2, 0.3, 0.4)  # unlike any real model's


def module(name):
    return import_module(f"trainbook.recipes.{RECIPE}.{name}")


@pytest.fixture(autouse=True)
def timm(monkeypatch, tmp_path):
    """With a hub that cannot be reached, and nothing in its cache."""
    library = pytest.importorskip("timm")

    def offline(*_):
        raise ConnectionError

    monkeypatch.setattr(module("pretrained"), "hf_hub_download", offline)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    return library


def save_model(folder, architecture="test_resnet", side=64):
    """A tiny untrained network, in the two files in which timm publishes one."""
    import timm
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(1)
    network = timm.create_model(architecture, num_classes=7)
    described = network.pretrained_cfg | {"mean": MEAN, "std": STD, "license": "cc-by-nc-4.0", "num_classes": 7}
    if not described["fixed_input_size"]:
        described |= {"input_size": (3, side, side), "test_input_size": (3, side, side)}
    folder.mkdir()
    config = {"architecture": architecture, "num_classes": 7, "pretrained_cfg": described}
    (folder / "config.json").write_text(json.dumps(config))
    save_file(network.state_dict(), folder / "model.safetensors")
    return folder


@pytest.fixture
def model(tmp_path):
    return save_model(tmp_path / "model")


@pytest.fixture
def train(trainer, model):
    return trainer(RECIPE, [f"model.name={model}", "device=cpu", "precision=fp32", "baseline.classical=false"])


def write_classes(folder, backgrounds):
    """Twenty noisy 16x16 images of each."""
    rng = np.random.default_rng(0)
    for name, background in backgrounds.items():
        (folder / name).mkdir(parents=True)
        for index in range(20):
            pixels = background + rng.integers(100, size=(16, 16, 3))
            Image.fromarray(pixels.astype(np.uint8)).save(folder / name / f"{index:02}.png")
    return folder


@pytest.fixture
def folders(tmp_path):
    return write_classes(tmp_path / "photos", {"blue": [0, 0, 60], "green": [0, 60, 0], "red": [60, 0, 0]})
