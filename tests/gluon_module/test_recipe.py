import json
import re
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import trainbook
from trainbook.common.extras import install_command, why_no_mxnet
from trainbook.common.paths import ROOT
from trainbook.common.training import backends

from ..helpers import (
    chances,
    kill_while_saving,
    load_data,
    parse_csv,
    read_csv,
    read_json,
    results,
    stop_after_first_epoch,
)
from .conftest import RECIPE, TINY, module, stripes

OWN = """
import numpy as np
from mxnet import gluon, nd
from mxnet.gluon.data.vision import ImageFolderDataset, transforms

def folders(path):
    return ImageFolderDataset(path).transform_first(transforms.ToTensor())

def raw(path):
    return ImageFolderDataset(path)

def noisy(path):
    return folders(path).transform_first(lambda image: image + 0.1 * np.random.rand() * nd.random.uniform())

def made():
    return tuple([(np.full((6, 6), n % 2 + n / 1000), n % 2 * 5) for n in rows] for rows in (range(40), range(40, 49)))

ragged = [(np.zeros((6, 6)), 0), (np.zeros((6, 7)), 1)]
unclear = [(np.zeros((3, 6, 3)), 0)]
holed = [(np.full((6, 6), np.nan), 0)]
fractional = [(np.zeros((6, 6)), 0.5)]

def broken():
    return 1 / 0

def some(path):
    return folders(path).filter(lambda item: True).take(70)

def relabelled(path):
    return ImageFolderDataset(path).transform(lambda image, label: (image, label))
"""


@pytest.fixture
def own(mx, tmp_path):
    (tmp_path / "own.py").write_text(OWN)


def suggested(cli, out):
    words = shlex.split(out.splitlines()[-1])
    return parse_csv(cli(*words[words.index("predict") :]).out)


def assert_repeats_the_test_rows(run, predicted):
    scored, by_name = read_csv(run / "predictions.csv"), {row["input"]: row for row in predicted}
    np.testing.assert_allclose(chances([by_name[row["input"]] for row in scored]), chances(scored), atol=2e-6)


def test_it_learns_the_digits(cli, train):
    run = train(None, "model.width=16", "train.batch_size=32", "train.lr=0.005", "baseline.classical=true")
    metrics = read_json(run / "metrics.json")
    assert metrics["test"]["accuracy"] > 0.95 and metrics["baselines"]["classical"]["accuracy"] > 0.9
    assert "generated" not in train.out + (run / "report.html").read_text(encoding="utf-8")
    assert all(row["input"][0] == row["prediction"] for row in suggested(cli, train.out))


def test_both_routes_and_any_workers_train_the_same_model(train, idx_folder):
    streamed = train(idx_folder)
    assert (
        results(streamed)
        == results(train(idx_folder, "bridge=arrays"))
        == results(train(idx_folder, "train.workers=2"))
    )
    assert read_json(streamed / "metrics.json")["test"]["accuracy"] > 0.9


def test_prediction_is_the_same_at_any_batch_size_from_idx_or_png(cli, train, idx_folder, tmp_path):
    run = shutil.move(train(idx_folder), tmp_path / "moved")
    for size in (1, 64):
        assert_repeats_the_test_rows(run, parse_csv(cli("predict", run, idx_folder, f"train.batch_size={size}").out))
    Image.fromarray(stripes(21, seed=1)[0][0]).save(tmp_path / "one.png")
    alone = chances(parse_csv(cli("predict", run, "one.png").out))
    np.testing.assert_allclose(alone, chances(read_csv(run / "predictions.csv"))[:1], atol=2e-6)


@pytest.mark.parametrize("name", ["small", "cifar_resnet20_v1"])
def test_mxnet_opens_the_run_without_this_project(mx, cli, train, folders, name):
    run = train(folders, f"model.name={name}", "train.epochs=1")
    scored = read_csv(run / "predictions.csv")
    assert_repeats_the_test_rows(run, parse_csv(cli("predict", run, folders).out))
    images = mx.nd.array(
        [np.array(Image.open(folders / row["input"]).convert("RGB")).transpose(2, 0, 1) for row in scored]
    )
    block = mx.gluon.SymbolBlock.imports(str(run / "model-symbol.json"), ["data"], str(run / "model-0000.params"))
    loaded = mx.mod.Module.load(str(run / "model"), 0, label_names=None)
    loaded.bind([("data", images.shape)], for_training=False)
    for logits in (block(images), loaded.predict(images)):
        np.testing.assert_allclose(logits.softmax().asnumpy(), chances(scored), atol=1e-5)


def test_half_an_image_is_refused_with_gluoncv_loaded(cli, train, folders, tmp_path):
    run, path = train(folders, "model.name=cifar_resnet20_v1", "train.epochs=1"), tmp_path / "half.gif"
    Image.fromarray(np.random.default_rng(0).integers(256, size=(64, 64), dtype=np.uint8)).save(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert "half.gif is damaged" in cli("predict", run, path, status=2).err


def test_images_of_any_size_and_damaged_ones(cli, train, folders):
    Image.open(folders / "plain/02.png").resize((300, 200)).convert("P").save(folders / "plain/02.png")
    (folders / "down/01.png").write_text("no image")
    assert "down/01.png is damaged" in cli("run", RECIPE, "--data", folders, status=2).err
    run = train(folders, "data.on_bad=skip")
    assert read_json(run / "model.json")["size"] == [10, 12]
    assert "down/01.png is damaged" in cli("predict", run, folders, status=2).err
    rows = parse_csv(cli("predict", run, folders, "data.on_bad=skip").out)
    assert [row["input"] for row in rows if not row["prediction"]] == ["down/01.png"]
    assert_repeats_the_test_rows(run, rows)


def test_shifts_are_fresh_and_nothing_is_flipped_unasked(mx, folders):
    data = load_data(RECIPE, folders)
    padded = np.pad(data.rows.inputs[data.split.train[0]], ((0, 0), (1, 1), (1, 1)), "edge")
    shifted = {padded[:, y : y + 10, x : x + 12].tobytes() for y in range(3) for x in range(3)}
    assert {module("train_mxnet").Examples(data, epoch)[0][0].tobytes() for epoch in range(80)} == shifted


@pytest.mark.parametrize("function", ["folders", "raw", "some"])
def test_the_users_own_dataset(own, cli, train, folders, tmp_path, function):
    for name in ("down", "plain"):  # no `across`, so this Dataset numbers its classes otherwise
        (tmp_path / "unseen" / name).mkdir(parents=True)
        for path in sorted((folders / name).iterdir())[:4]:
            path.rename(tmp_path / "unseen" / name / path.name)
    run = train(folders, "--test-data", "unseen", f"data.dataset=own.py:{function}", "train.epochs=6")
    assert [row["truth"] for row in read_csv(run / "predictions.csv")] == ["down"] * 4 + ["plain"] * 4
    assert read_json(run / "metrics.json")["test"]["accuracy"] > 0.8
    model = read_json(run / "model.json")
    assert [model["channels"], *model["size"]] == [3, 10, 12]
    assert_repeats_the_test_rows(run, suggested(cli, train.out))
    assert "Name it again" in cli("predict", run, "unseen", status=2).err
    if function != "some":
        assert "in subfolders" in cli("predict", run, "unseen/down", f"data.dataset=own.py:{function}", status=2).err
    error = cli(
        "check", RECIPE, "--data", folders, "--test-data", "unseen", "data.dataset=own.py:relabelled", status=2
    ).err
    assert "different class folders" in error
    other = "folders" if function == "raw" else "raw"
    assert "unlike the training images" in cli("predict", run, "unseen", f"data.dataset=own.py:{other}", status=2).err


def test_a_dataset_that_needs_no_path(own, cli, train):
    run = train(None, "data.dataset=own.py:made", "bridge=arrays")
    assert (
        read_json(run / "model.json")["classes"] == ["0", "5"] and read_json(run / "metrics.json")["rows"]["test"] == 9
    )
    assert_repeats_the_test_rows(run, suggested(cli, train.out))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["data.dataset=own.py:ragged"], "Item 1 of your Dataset is (1, 6, 7)"),
        (["data.dataset=own.py:unclear"], "data.layout"),
        (["data.dataset=own.py:holed"], "not finite"),
        (["data.dataset=own.py:fractional"], "label 0.5"),
        (["data.dataset=own.py:broken"], "own.py, line 24: ZeroDivisionError"),
        (["data.dataset=own.py:absent"], "defines no absent"),
        (["data.dataset=gone.py:f"], "does not exist"),
        (["data.dataset=gone:f"], "not installed"),
        (["--data", "images", "data.dataset=own.py:noisy", "bridge=arrays"], "would freeze"),
        (["bridge=arrays", "data.flip=true"], "would freeze"),
        (["--data", "images", "model.name=cifar_resnet20"], "Did you mean cifar_resnet20_v"),
        (["--data", "images", "model.name=resnet50_v1b_gn"], "no classifier"),
        (["--data", "images", "model.name=yolo3_darknet53_coco"], "no classifier"),
        (["--data", "images", "model.name=squeezenet1.1"], "does not take images of 10x12"),
        (["backend=torch"], "has no torch backend"),
    ],
)
def test_refusals(own, cli, folders, tmp_path, overrides, message):
    assert message in cli("run", RECIPE, *overrides, status=2).err
    assert not (tmp_path / "runs").exists()


def test_a_zoo_model_without_a_default_for_pretrained_builds(mx):
    symbol = module("zoo").zoo_classifier("resnext101e_64x4d", 3)(mx.sym.var("data"))
    assert symbol.infer_shape(data=(2, 3, 224, 224))[1] == [(2, 3)]


def test_without_mxnet_it_says_why(cli, monkeypatch):
    monkeypatch.setattr(backends, "find_spec", lambda name: name != "mxnet")
    assert (why_no_mxnet() or install_command("mxnet")) in cli("run", RECIPE, status=2).err


@pytest.mark.parametrize("settings", [["data.shift=1", "data.flip=true"], ["data.dataset=own.py:noisy"]])
def test_killed_while_saving_it_resumes_to_the_same_weights(own, cli, train, folders, tmp_path, monkeypatch, settings):
    unbroken = train(folders, *settings)
    kill_while_saving(
        "checkpoint.safetensors", 2, "run", RECIPE, "--data", folders, "--out", "killed", *TINY, *settings
    )
    monkeypatch.chdir(tmp_path / "killed")
    (folders / "down/01.png").rename(folders / "plain/01.png")
    assert "data has changed" in cli("resume", ".", status=2).err
    (folders / "plain/01.png").rename(folders / "down/01.png")
    assert "after epoch 1" in cli("resume", ".").out
    assert results(tmp_path / "killed") == results(unbroken)


def test_minimal(mx, folders):
    script = [sys.executable, "-I", ROOT / "recipes" / RECIPE / "minimal.py", folders, "25"]
    out = subprocess.run(script, capture_output=True, text=True, check=True).stdout
    by_module, by_block = map(
        float, re.fullmatch(r"test accuracy on 15 images: Module (\S+), block (\S+)\n", out).groups()
    )
    assert by_module == by_block > 0.8


def test_python_takes_paths_arrays_and_pillow_images(mx, folders, tmp_path):
    trainbook.train(RECIPE, folders, *TINY, out=tmp_path / "run")
    model, scored = trainbook.load(tmp_path / "run"), read_csv(tmp_path / "run/predictions.csv")
    paths = [folders / row["input"] for row in scored]
    images = [Image.open(path) for path in paths]
    grey = np.array(images)
    colour = np.stack([grey] * 3, axis=1)
    for source in (paths, map(str, paths), images, grey, grey / 255, colour, colour.transpose(0, 2, 3, 1)):
        np.testing.assert_allclose(model.predict(source).filter(like="p_"), chances(scored), atol=2e-6)
    for item, message in ((3, "is a int"), (grey[0] / 2, "floats from 0 to 1"), (grey, "shape"), ("no.png", "exist")):
        with pytest.raises(trainbook.UserError, match=message):
            model.predict([item])
    with pytest.raises(trainbook.UserError, match="lone image in a list"):
        model.predict(colour[0].transpose(1, 2, 0))
    with pytest.raises(trainbook.UserError, match="use 12 bits"):
        model.predict(grey.astype(np.uint16) * 16)


def test_python_takes_images_as_the_users_dataset_gave_them(own, train):
    run = train(None, "data.dataset=own.py:made")
    model, images = trainbook.load(run), [np.full((6, 6), n % 2 + n / 1000) for n in range(40, 49)]
    expected = chances(read_csv(run / "predictions.csv"))
    np.testing.assert_allclose(model.predict(images).filter(like="p_"), expected, atol=2e-6)
    with pytest.raises(trainbook.UserError, match="not paths"):
        model.predict(["one.png"])


def test_a_format_1_run_whose_data_has_changed_keeps_its_checkpoint(cli, train, folders, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        stop_after_first_epoch(patch)
        cli("run", RECIPE, "--data", folders, "--out", "old", *TINY, "data.size=8", status=130)
    info = read_json(tmp_path / "old/run.json") | {"format": 1, "fingerprint": "0" * 64}
    (tmp_path / "old/run.json").write_text(json.dumps(info))
    assert "data has changed" in cli("resume", "old", status=2).err
    assert (tmp_path / "old/checkpoint.safetensors").exists()
