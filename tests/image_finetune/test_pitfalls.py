"""The mistakes in the README."""

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

import trainbook
from trainbook.common.tasks import Classification
from trainbook.common.tasks.in_torch import criterion

from ..helpers import chances, load_data, parse_csv, read_csv, read_json, write_csv
from .conftest import MEAN, RECIPE, STD, write_classes


def changed(run, model):
    """The names of the backbone's arrays that are no longer the pretrained ones."""
    before, after = load_file(model / "model.safetensors"), load_file(run / "model.safetensors")
    shared = [name for name in before if f"backbone.{name}" in after]
    assert len(shared) > 50
    return [name for name in shared if not before[name].equal(after[f"backbone.{name}"])]


def test_the_head_is_fitted_before_anything_is_tuned(train, folders, model):
    run = train(folders, "train.epochs=1")
    assert read_json(run / "metrics.json")["test"]["accuracy"] == 1 and changed(run, model) == []


def test_tuning_that_does_harm_is_not_kept(train, folders, model):
    run = train(folders, "train.lr=0.1", "train.epochs=3")
    frozen, *tuned = (float(epoch["validation_loss"]) for epoch in read_csv(run / "history.csv"))
    assert frozen < min(tuned) and changed(run, model) == []


def test_batchnorm_keeps_its_statistics_while_the_weights_are_tuned(train, folders, model):
    names = changed(train(folders, "data.validation_fraction=0", "train.epochs=2", "model.tune_all=true"), model)
    assert "conv1.0.weight" in names and not [name for name in names if "running" in name]


def test_a_small_set_is_tuned_for_many_epochs_unless_the_head_is_enough(train, folders, tmp_path):
    easy = train(folders)
    assert len(read_csv(easy / "history.csv")) == 1 and "train.enough=0 tunes anyway" in train.out
    hard = train(write_classes(tmp_path / "noise", {"a": 0, "b": 0}), "data.size=32")
    assert len(read_csv(hard / "history.csv")) == 21


def test_label_smoothing_does_not_favour_rare_classes():
    logits = torch.zeros(1, 2, requires_grad=True)
    loss = criterion(Classification(["a", "b"]), torch.tensor([0.5, 10]), torch.nn.MSELoss(), smoothing=0.1)
    loss(logits, torch.tensor([0])).backward()
    np.testing.assert_allclose(logits.grad[0], 0.5 * (0.5 - np.array([0.95, 0.05])), rtol=1e-6)


def test_images_are_not_jittered_for_numbers(folders, model, tmp_path):
    rows = [(path, place) for place, path in enumerate(folders.glob("*/*"))]
    table = write_csv(tmp_path / "a.csv", [("path", "brightness"), *rows])
    assert load_data(RECIPE, folders, f"model.name={model}").config.data.jitter
    assert not load_data(RECIPE, table, f"model.name={model}", "data.target=brightness").config.data.jitter


def test_images_are_enlarged_and_standardised_as_the_model_expects(cli, train, folders, model, timm):
    run = train(folders, "train.epochs=1", "data.validation_fraction=0")  # so that it is not calibrated
    predicted, saved = parse_csv(cli("predict", run, folders).out), load_file(run / "model.safetensors")
    pixels = np.array([Image.open(folders / row["input"]) for row in predicted])
    images = torch.tensor((pixels / 255 - MEAN) / STD).float().permute(0, 3, 1, 2)
    network = timm.create_model(f"local-dir:{model}", pretrained=True, num_classes=0).eval()
    with torch.no_grad():
        features = network(torch.nn.functional.interpolate(images, 64, mode="bicubic"))
    expected = (features @ saved["head.weight"].T + saved["head.bias"]).softmax(1)
    np.testing.assert_allclose(chances(predicted), expected, rtol=1e-2, atol=1e-6)
    assert load_data(RECIPE, folders, f"model.name={model}").rows.inputs[0].shape == (3, 16, 16)


def test_mirror_images_stay_two_classes_unless_flips_are_asked_for(train, tmp_path):
    left = np.zeros((16, 16, 3))
    left[:, :3] = 50
    sides = write_classes(tmp_path / "sides", {"left": left, "right": left[:, ::-1]})
    image = np.array(Image.open(sides / "left/00.png"))
    plain, flipped = (trainbook.load(train(sides, *settings)) for settings in ([], ["data.flip=true"]))
    assert plain.predict([image, image[:, ::-1]])["prediction"].tolist() == ["left", "right"]
    assert np.ptp(flipped.predict([image, image[:, ::-1]])["p_left"]) < 1e-4


def test_weights_that_do_not_fit_are_refused(cli, folders, model, timm, tmp_path):
    weights = load_file(model / "model.safetensors")
    weights = {f"encoder.{name}": array.clone() for name, array in weights.items()}
    save_file(weights, model / "model.safetensors")
    network = timm.create_model(f"local-dir:{model}", pretrained=True, num_classes=2)
    assert not network.conv1[0].weight.equal(weights["encoder.conv1.0.weight"])  # and timm raised nothing
    said = cli("run", RECIPE, "--data", folders, f"model.name={model}", status=2).err
    assert "does not hold the weights of test_resnet" in said and not (tmp_path / "runs").exists()


def test_a_pickle_is_never_opened(cli, folders, model, monkeypatch):
    torch.save(load_file(model / "model.safetensors"), model / "pytorch_model.bin")
    (model / "model.safetensors").unlink()
    monkeypatch.setattr(torch, "load", lambda *_, **__: pytest.fail("it was unpickled"))
    assert "has no model.safetensors" in cli("run", RECIPE, "--data", folders, f"model.name={model}", status=2).err
