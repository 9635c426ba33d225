"""Each test makes a mistake from the README's table, shows its symptom, and gives the recipe the same input."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader
from torchvision.datasets import DatasetFolder

from ..helpers import column, read_csv, read_json
from .conftest import load, module, save, source


def first_batch(root, loader, size=60):
    return next(iter(DataLoader(DatasetFolder(root, loader, (".npy",)), size)))[0]


def native(path):
    return np.load(path).astype(np.float32)


def test_big_endian_arrays(folders):
    with pytest.raises(ValueError, match="byte order different from the native byte order"):
        first_batch(folders, np.load)
    assert first_batch(folders, lambda path: module("cutouts").load_cutout(path, (24, 24))).dtype == torch.float32


def test_edge_cutouts(folders):
    save(folders / "point/01.npy", source(2)[7:17])
    with pytest.raises(RuntimeError, match="stack expects each tensor to be equal size"):
        first_batch(folders, native)
    assert load(folders).rows.inputs.pixels.shape == (60, 1, 24, 24)


def test_np_resize(folders):
    sliver = source(1, peak=300)[8:16]
    assert (np.resize(sliver, (24, 24)) > 100).sum() == 3 * (sliver > 100).sum() == 12
    save(folders / "extended/00.npy", sliver)
    assert np.argwhere(load(folders).rows.inputs.pixels[0, 0] > 3).tolist() == [[11, 11], [11, 12], [12, 11], [12, 12]]


def test_no_channel_axis(folders):
    convolution = nn.Conv2d(1, 6, 5)
    with pytest.raises(RuntimeError, match="to have 1 channels, but got 60|Expected 4-dimensional input"):
        convolution(first_batch(folders, native))
    assert convolution(torch.tensor(load(folders).rows.inputs.pixels).float()).shape == (60, 6, 20, 20)


def test_a_dense_layers_width_is_hard_coded(folders):
    stages = [layer for bands in ((1, 6), (6, 16)) for layer in (nn.Conv2d(*bands, 5), nn.MaxPool2d(2))]
    batch = torch.zeros(64, 1, 126, 126)
    with pytest.raises(RuntimeError, match=r"shapes cannot be multiplied \(64x12544 and 400x120\)"):
        nn.Sequential(*stages, nn.Flatten(), nn.Linear(400, 120))(batch)
    assert module("model_torch").build(load(folders, "model.name=lenet", "data.size=126").spec, 2)(batch).shape == (
        64,
        2,
    )


def test_each_root_numbers_its_own_classes(train, folders, tmp_path):
    held = save(tmp_path / "held/point/a.npy", source(1.5, 99)).parents[1]
    trained, tested = (DatasetFolder(root, native, (".npy",)) for root in (folders, held))
    assert trained.classes[tested.targets[0]] == "extended"
    (row,) = read_csv(train(folders, "--test-data", held, "train.epochs=10") / "predictions.csv")
    assert row["truth"] == row["prediction"] == "point"


def test_nan_pixels_and_raw_flux(train, folders):
    def last_loss():
        torch.manual_seed(0)
        net = module("model_torch").build(load(folders, "model.name=lenet").spec, 2)
        optimizer, batch = torch.optim.SGD(net.parameters(), 0.01, 0.9), first_batch(folders, native)[:, None]
        for _ in range(40):
            loss = nn.functional.cross_entropy(net(batch), torch.arange(60) // 30)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        return loss.item()

    assert last_loss() == pytest.approx(np.log(2), abs=0.01)
    save(folders / "point/01.npy", np.where(np.eye(24), np.nan, np.load(folders / "point/01.npy")))
    assert np.isnan(last_loss())

    run = train(folders, "model.name=lenet", "train.epochs=7")
    assert column(read_csv(run / "history.csv"), "loss")[-1] < 0.1 and "24 NaN, infinite or fill pixels" in train.out
    assert read_json(run / "metrics.json")["test"]["accuracy"] == 1
