import pickle
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from astropy.io import fits
from safetensors.numpy import load_file, save_file
from torchvision.models import resnet18

from trainbook.common.paths import ROOT

from ..helpers import (
    chances,
    column,
    kill_while_saving,
    parse_csv,
    read_csv,
    read_json,
    results,
    stop_after_first_epoch,
)
from .conftest import RECIPE, TINY, load, module, save, source


def test_it_learns_the_sample(cli, train):
    run = train(None, "model.width=8", "train.epochs=12", "train.batch_size=16", "baseline.classical=true")
    assert read_json(run / "metrics.json")["test"]["macro_f1"] > 0.75
    assert "padded or cropped" in train.out and "NaN, infinite" in train.out
    words = shlex.split(train.out.splitlines()[-1])
    assert len(parse_csv(cli(*words[words.index("predict") :]).out)) == 5
    page = (run / "report.html").read_text(encoding="utf-8")
    assert "as the network sees them" in page and "recall" in page and "taken for" in page


@pytest.mark.parametrize("flip", [False, True])
def test_a_cutout_gets_one_prediction_in_every_form_and_batch(cli, train, folders, tmp_path, flip):
    run = shutil.move(train(folders, "train.epochs=5", f"data.flip={flip}"), tmp_path / "moved")
    scored = read_csv(run / "predictions.csv")
    cutout = np.load(folders / scored[0]["input"])
    forms = {
        "big": cutout,
        "little": cutout.astype("<f8"),
        "last": cutout[:, :, None],
        "turned": np.rot90(cutout)[::-1] if flip else np.rot90(cutout),
    }
    for name, array in forms.items():
        save(tmp_path / f"forms/{name}.npy", array)
    fits.writeto(tmp_path / "forms/a.fits", cutout)
    for size in (1, 3):
        found = chances(parse_csv(cli("predict", run, "forms", f"train.batch_size={size}").out))
        np.testing.assert_allclose(found, chances(scored[:1] * 5), atol=1e-6)
    assert chances(scored).std(axis=0).min() > 1e-3
    losses = column(read_csv(run / "history.csv"), "validation_loss")
    assert read_json(run / "metrics.json")["best_epoch"] == losses.argmin() + 1


def test_prediction_reads_the_unit_that_training_read(cli, train, folders, tmp_path):
    for path in list(folders.rglob("*.npy")):
        units = [fits.PrimaryHDU(source(9)), fits.ImageHDU(np.load(path), name="SCI")]
        fits.HDUList(units).writeto(path.with_suffix(".fits"))
        path.unlink()
    assert "several images (0 PRIMARY, 1 SCI)" in cli("check", RECIPE, "--data", folders, status=2).err
    run = train(folders, "data.hdu=SCI")
    scored = read_csv(run / "predictions.csv")[:1]
    found = chances(parse_csv(cli("predict", run, folders / scored[0]["input"]).out))
    np.testing.assert_allclose(found, chances(scored), atol=1e-6)


@pytest.mark.parametrize("name", ["small", "lenet", "resnet18"])
@pytest.mark.parametrize("size", ["4", "21x50"])
def test_every_network_fits_the_data_even_with_a_batch_of_one(train, tmp_path, name, size):
    for index in range(7):
        save(tmp_path / f"few/{index % 2}/{index}.npy", np.dstack([source(3, index), source(2, 99 + index)]))
    run = train(tmp_path / "few", f"model.name={name}", f"data.size={size}", "train.batch_size=2", "train.epochs=1")
    assert read_json(run / "metrics.json")["rows"]["train"] == 5
    assert np.isfinite(chances(read_csv(run / "predictions.csv"))).all()


@pytest.mark.parametrize(("name", "size"), [("small", "8"), ("small", "24x4"), ("small", "4x24"), ("resnet18", "16")])
def test_small_and_narrow_cutouts_learn_in_bf16(train, folders, name, size):
    run = train(
        folders, f"model.name={name}", f"data.size={size}", "precision=bf16", "train.epochs=8", "data.noise=1e-4"
    )
    assert "precision: bf16" in (run / "config.yaml").read_text(encoding="utf-8")
    assert column(read_csv(run / "history.csv"), "loss")[-1] < 0.4
    assert read_json(run / "metrics.json")["test"]["accuracy"] == 1


def test_handedness_can_be_the_label(train, tmp_path):
    for index in range(60):
        cutout = source(1, index, peak=0)
        cutout[5:19, 9:12] += 30
        cutout[5:8, 9:19] += 30
        save(tmp_path / f"hands/{index % 2}/{index}.npy", cutout[:, ::-1] if index % 2 else cutout)
    settings = [tmp_path / "hands", "train.epochs=15", "model.width=8"]
    assert read_json(train(*settings) / "metrics.json")["test"]["accuracy"] == 1
    assert np.abs(chances(read_csv(train(*settings, "data.flip=true") / "predictions.csv")) - 0.5).max() < 0.2


def save_jets(folder, angle_of):
    """Two classes of one-sided jets, off centre. `angle_of` gives the degrees from the class and a generator."""
    rng = np.random.default_rng(0)
    for index in range(160):
        y, x = np.mgrid[:24, :24] - rng.uniform(9.5, 13.5, (2, 1, 1))
        angle = np.radians(angle_of(index % 2, rng))
        blobs = [np.exp(-((x - r * np.cos(angle)) ** 2 + (y - r * np.sin(angle)) ** 2) / 3 - r / 4) for r in (0, 3, 6)]
        save(folder / f"{index % 2}/{index}.npy", 30 * sum(blobs) + rng.normal(size=x.shape))
    return folder


@pytest.mark.parametrize("degrees", [45, 90, 180])
def test_orientation_can_be_the_label(train, tmp_path, degrees):
    jets = save_jets(tmp_path / "jets", lambda label, rng: rng.normal(label * degrees, 4))
    run = train(jets, "train.epochs=15", "model.width=8")
    assert "not rotated" in train.out and read_json(run / "metrics.json")["test"]["accuracy"] > 0.9
    assert load(jets, "data.rotate=true").spec.reading.rotate


def test_cutouts_are_rotated_where_orientation_says_nothing(folders, tmp_path):
    assert load(folders).spec.reading.rotate
    assert load(save_jets(tmp_path / "any", lambda label, rng: rng.uniform(0, 360))).spec.reading.rotate


def test_augmentation_is_fresh_and_can_be_turned_off(folders):
    for overrides, different in (([], 6), (["data.rotate=false", "data.flip=true"], 2), (["data.rotate=false"], 1)):
        data, augment = load(folders, *overrides), module("augment_torch").augment
        batch, reading = torch.as_tensor(data.spec.encode([data.rows.inputs[0]] * 6)), data.spec.reading
        views = {
            view.tobytes() for view in augment(batch, np.random.default_rng(0), reading.flip, reading.rotate).numpy()
        }
        assert len(views) == different
    assert views == {data.rows.inputs[0].astype(np.float32).tobytes()}


def test_turned_copies_of_training_cutouts_are_not_new(folders, tmp_path):
    save(tmp_path / "held/point/copy.npy", np.rot90(np.load(folders / "point/01.npy")))
    save(tmp_path / "held/point/ragged.npy", np.rot90(np.load(save(folders / "point/03.npy", source(1, 3)[1:])), 2))
    save(tmp_path / "held/point/unseen.npy", source(1.5, 99))
    split = load(folders, "data.validation_fraction=0", test=tmp_path / "held").split
    assert len(split.train) == 60 and split.is_new(split.test, split.train).tolist() == [False, False, True]


@pytest.mark.parametrize("balance", [True, False])
def test_probabilities_follow_the_classes_shares(train, tmp_path, balance):
    for index in range(100):  # nothing tells the classes apart, so the network can only learn their shares
        save(tmp_path / f"uneven/{'rare' if index < 10 else 'usual'}/{index}.npy", source(3, index))
    run = train(tmp_path / "uneven", "model.name=lenet", "train.epochs=4", f"train.balance={balance}")
    rows = read_csv(run / "predictions.csv")
    assert column(rows, "p_rare").mean() == pytest.approx(0.1, abs=0.05)
    assert {row["prediction"] for row in rows} == {"usual"}


def test_a_rare_class_that_differs_is_found(train, tmp_path):
    for index in range(200):
        name, width = ("rare", 5) if index < 10 else ("usual", 1.5)
        save(tmp_path / f"uneven/{name}/{index}.npy", source(width, index))
    assert read_json(train(tmp_path / "uneven", "train.epochs=10") / "metrics.json")["test"]["macro_f1"] == 1


def test_validation_scores_the_predictions_and_keeps_the_loss_of_training(folders):
    task = replace(load(folders).task, class_shares=[0.9, 0.1])
    logits = np.log([[0.8, 0.2], [0.2, 0.8]])  # the second is right only before the shares
    validation = task.validate(logits, np.array([0, 1]))
    assert validation.score == 0.5 and validation.loss == pytest.approx(-np.log(0.8))


def test_killed_while_saving_it_resumes_to_the_same_weights(cli, train, folders, tmp_path):
    kill_while_saving("checkpoint.safetensors", 2, "run", RECIPE, "--data", folders, "--out", "killed", *TINY)
    extra = save(folders / "point/new.npy", source(1, 77))
    assert "data has changed" in cli("resume", "killed", status=2).err
    extra.unlink()
    assert "after epoch 1" in cli("resume", "killed", "train.workers=2").out
    assert results(tmp_path / "killed") == results(train(folders))


def test_an_edited_stretch_is_refused(cli, train, folders, monkeypatch):
    run = train(folders)
    monkeypatch.setattr(module("cutouts"), "SOFTENING", 1.0)
    assert "no longer gives the answer" in cli("predict", run, folders, status=2).err


def test_minimal(folders, tmp_path):
    for index in range(6):  # only the second class
        save(tmp_path / f"held/point/{index}.npy", source(1.5, 100 + index)[index:])
    script = [sys.executable, "-I", ROOT / "recipes" / RECIPE / "minimal.py", folders, tmp_path / "held", "25"]
    out = subprocess.run(script, capture_output=True, text=True, check=True).stdout
    assert float(re.fullmatch(r"test accuracy (\S+) on 6 cutouts\n", out)[1]) > 0.8


def test_pretrained_weights_are_where_training_starts(cli, train, folders, tmp_path):
    weights = {name: tensor.numpy() for name, tensor in resnet18().state_dict().items()}
    save_file(weights, tmp_path / "start.safetensors")
    settings = [
        "model.name=resnet18",
        "model.pretrained=start.safetensors",
        "train.epochs=1",
        "train.lr=1e-9",
        "seed=5",
    ]
    trained = load_file(train(folders, *settings) / "model.safetensors")
    np.testing.assert_allclose(trained["layer3.0.conv1.weight"], weights["layer3.0.conv1.weight"], atol=1e-6)
    np.testing.assert_allclose(trained["conv1.weight"][:, 0], weights["conv1.weight"].sum(1), atol=1e-6)

    save_file({"conv1.weight": weights["conv1.weight"]}, tmp_path / "start.safetensors")
    assert "not hold a ResNet-18" in cli("run", RECIPE, "--data", folders, *settings, status=2).err
    assert not (tmp_path / "runs").exists()


def test_resuming_and_predicting_do_not_need_the_pretrained_file(cli, folders, tmp_path, monkeypatch):
    save_file({name: tensor.numpy() for name, tensor in resnet18().state_dict().items()}, tmp_path / "start")
    settings = [*TINY, "model.name=resnet18", "model.pretrained=start"]
    with monkeypatch.context() as patch:
        stop_after_first_epoch(patch)
        cli("run", RECIPE, "--data", folders, "--out", "stopped", *settings, status=130)
    (tmp_path / "start").unlink()
    assert "after epoch 1" in cli("resume", "stopped").out
    assert len(parse_csv(cli("predict", "stopped", folders).out)) == 60


def test_a_worker_gets_no_copy_of_the_pixels(folders):
    data = load(folders, "data.size=128")
    first = data.rows.inputs[0]
    sent = pickle.dumps(data)
    assert len(sent) < data.rows.inputs.pixels.nbytes / 20
    np.testing.assert_array_equal(pickle.loads(sent).rows.inputs[0], first)  # noqa: S301 (pickled just above)


def test_names_stay_text(cli, train, folders):
    (folders / "point").rename(folders / "<script>\x1b[2J")
    (folders / "extended").rename(folders / "=1+1")
    run = train(folders)
    page, rows = (run / "report.html").read_text(encoding="utf-8"), read_csv(run / "predictions.csv")
    assert "<script>" not in page and "&lt;script&gt;" in page and "\x1b" not in train.out
    assert "'=1+1" in {row["truth"] for row in rows} and not any(
        c.startswith("=") for row in rows for c in row.values()
    )
