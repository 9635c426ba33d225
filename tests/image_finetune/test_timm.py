"""What is peculiar to some of timm's networks."""

import shutil
import weakref

import numpy as np
import pytest
import torch
from PIL import Image

import trainbook

from ..helpers import load_data, read_json, results, stop_after_first_epoch
from .conftest import RECIPE, module, save_model


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("vit_tiny_patch16_224", [64, 80]),  # patches of 16
        ("test_convnext", [64, 96]),  # patches of 4, and three halvings
        ("vgg11", [64, 96]),  # five poolings
        ("test_resnet", [60, 75]),  # padded throughout
        ("tf_mobilenetv3_small_075", [60, 75]),  # padded as TensorFlow does it
    ],
)
def test_the_size_is_rounded_up_only_where_an_edge_would_be_dropped(capsys, name, expected):
    assert module("edges").uncropped_size([60, 75], module("pretrained").find_backbone(name)) == expected
    assert ("cannot use all of 60x75" in capsys.readouterr().out) == (expected != [60, 75])


def test_classes_that_differ_only_at_the_edge_are_learnt(train, tmp_path):
    rng = np.random.default_rng(0)
    for row in range(60):
        name, colour = [("blue", (0, 0, 255)), ("red", (255, 0, 0))][row % 2]
        pixels = rng.integers(100, 140, (36, 47, 3), np.uint8)
        pixels[:, 33:] = colour
        (tmp_path / "edged" / name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(tmp_path / "edged" / name / f"{row}.png")
    settings = ["model.name=test_vit", "model.pretrained=false", "data.size=36x47"]
    run = train(tmp_path / "edged", *settings, "train.epochs=1")
    assert "test_vit at 48x48" in train.out
    assert read_json(run / "metrics.json")["test"]["accuracy"] == 1


def test_a_run_that_began_at_an_unrounded_size_keeps_it(cli, train, folders, tmp_path, monkeypatch):
    settings = ["model.name=test_convnext", "model.pretrained=false", "data.size=40", "precision=fp32"]
    settings.append("train.epochs=2")
    with monkeypatch.context() as patch:
        patch.setattr(module("edges"), "uncropped_size", lambda size, _: size)
        unbroken = train(folders, *settings)
        predicted = trainbook.load(unbroken).predict(folders)
        stop_after_first_epoch(patch)
        cli("run", RECIPE, "--data", folders, "--out", "stopped", *settings, "baseline.classical=false", status=130)
    assert "at 40x40" in cli("resume", "stopped").out
    assert results(tmp_path / "stopped") == results(unbroken)
    assert trainbook.load(unbroken).predict(folders).equals(predicted)


def test_a_convnexts_first_stage_and_depthwise_filters_are_frozen(timm):
    network = timm.create_model("convnext_atto", num_classes=0)
    module("model_torch").freeze_slow_weights(network)
    for name, weight in network.named_parameters():
        is_slow = name.startswith(("stem", "stages.0", "stages.1.downsample.0")) or name.endswith("conv_dw.weight")
        assert weight.requires_grad != is_slow, name


@pytest.mark.parametrize(("tune_all", "early"), [(False, 160), (True, 192)])
def test_only_the_early_steps_see_smaller_images(train, folders, monkeypatch, timm, tune_all, early):
    seen = []

    def spy(network, images):
        if not images.is_meta:  # as when the size is chosen
            seen.append((torch.is_grad_enabled(), images.shape[3]))
        return forward(network, images)

    forward = timm.models.ResNet.forward
    monkeypatch.setattr(timm.models.ResNet, "forward", spy)
    train(folders, "data.size=16x192", "train.epochs=3", "train.batch_size=64", f"model.tune_all={tune_all}")
    assert [width for is_a_step, width in seen if is_a_step] == [early, 192]
    assert {width for is_a_step, width in seen if not is_a_step} == {192}


def test_a_new_network_has_cached_nothing_from_its_random_weights(folders):
    spec = load_data(RECIPE, folders, "model.name=efficientvit_m0", "model.pretrained=false").spec
    layers = module("model_torch").build(spec, 3).modules()
    caches = [layer.attention_bias_cache for layer in layers if hasattr(layer, "attention_bias_cache")]
    assert caches and not any(caches)


def test_the_tokens_behind_a_vits_features_are_freed(train, folders, monkeypatch):
    classifier = module("model_torch").Classifier
    features = classifier.features
    storages = []
    alive = []

    def watched(network, images):
        alive.append(sum(storage() is not None for storage in storages))
        view = features(network, images)[:, None].repeat(1, 50, 1)[:, 0]
        storages.append(weakref.ref(view.untyped_storage()))
        return view

    monkeypatch.setattr(classifier, "features", watched)
    train(folders, "train.epochs=1", "train.batch_size=4")
    assert len(alive) > 10 and max(alive) <= 1


def test_a_model_without_weights_on_the_hub_says_so(cli, folders):
    name = "model.name=gcvit_xxtiny.in1k"
    assert "has no weights on the Hugging Face hub" in cli("run", RECIPE, "--data", folders, name, status=2).err


def test_a_folder_whose_path_has_no_slash(tmp_path, monkeypatch):
    """As on Windows."""
    save_model(tmp_path / "mine")
    monkeypatch.chdir(tmp_path)
    assert module("pretrained").find_backbone("mine").licence == "cc-by-nc-4.0"


def test_a_downloaded_model_needs_no_hub(model, tmp_path):
    repository = tmp_path / "hub/models--someone--net"
    shutil.copytree(model, repository / "snapshots/abc")
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("abc")
    assert module("pretrained").find_backbone("someone/net").licence == "cc-by-nc-4.0"
