"""Bit depths, lost classes, near-copies, the default size, and items that do not fit a batch."""

from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from trainbook.common.errors import UserError

from ..helpers import load_data, parse_csv

RECIPE = Path(__file__).parent.name


def write(folder, white, count=8, size=(8, 8)):
    """The same generated pictures at any depth."""
    folder.mkdir(parents=True)
    for index in range(count):
        shares = np.random.default_rng([index, ord(folder.name[0])]).integers(16, size=size) / 15
        values = np.rint(shares * white).astype(np.uint8 if white == 255 else np.uint16)
        Image.fromarray(values).save(folder / f"{index}.png")
    return folder


def load(folder, *overrides):
    return load_data(RECIPE, folder, *overrides)


@pytest.mark.parametrize(("first", "second", "named"), [(255, 4095, 12), (255, 900, 10), (65535, 4095, 12)])
def test_mixed_depths_are_refused(tmp_path, first, second, named):
    write(tmp_path / "set/a", first), write(tmp_path / "set/b", second)
    with pytest.raises(UserError, match=f"mix bit depths.*use {named} bits"):
        load(tmp_path / "set")


@pytest.mark.parametrize(
    ("first", "second", "overrides", "peaks"),
    [
        (255, 65535, [], [255, 255]),
        (4095, 4095, [], [4095 / 257] * 2),
        (3000, 60000, [], [3000 / 257, 60000 / 257]),
        (255, 4095, ["data.bits=12"], [255, 255]),
        (255, 4095, ["data.bits=16"], [255, 4095 / 257]),
    ],
)
def test_depths_on_one_scale(tmp_path, first, second, overrides, peaks):
    write(tmp_path / "set/a", first), write(tmp_path / "set/b", second)
    data = load(tmp_path / "set", *overrides)
    assert data.spec.encode([data.rows.inputs[0], data.rows.inputs[8]]).max(axis=(1, 2, 3)) == pytest.approx(peaks)


@pytest.mark.parametrize(("trained", "other"), [(255, 4095), (65535, 4095), (4095, 255), (4095, 65535)])
def test_predict_refuses_another_depth(mx, cli, trainer, tmp_path, trained, other):
    write(tmp_path / "set/a", trained), write(tmp_path / "set/b", trained)
    run = trainer(RECIPE, ["device=cpu", "model.width=2", "train.epochs=1"])(tmp_path / "set")
    same = parse_csv(cli("predict", run, tmp_path / "set/a").out)
    assert "use 12 bits" in cli("predict", run, write(tmp_path / "new/a", other), status=2).err
    if other == 4095:
        assert parse_csv(cli("predict", run, tmp_path / "new/a", "data.bits=12").out) == same


def test_predict_remembers_the_bits(mx, cli, trainer, tmp_path):
    write(tmp_path / "set/a", 4095), write(tmp_path / "set/b", 255)
    run = trainer(RECIPE, ["device=cpu", "model.width=2", "train.epochs=1"])(tmp_path / "set", "data.bits=12")
    assert cli("predict", run, tmp_path / "set/a").out == cli("predict", run, write(tmp_path / "new/a", 255)).out


def test_skipping_never_loses_a_class(tmp_path):
    for name in "abc":
        write(tmp_path / "set" / name, 255)
    for path in (tmp_path / "set/c").iterdir():
        Image.fromarray(np.ones((8, 8), np.float32)).save(path, "TIFF")
    with pytest.raises(UserError, match="class c has no file that can be read.*float32"):
        load(tmp_path / "set", "data.on_bad=skip")


@pytest.mark.parametrize(("own", "chosen"), [((28, 28), [28, 28]), ((96, 128), [48, 64]), ((64, 400), [32, 200])])
def test_the_default_size(tmp_path, own, chosen):
    write(tmp_path / "set/a", 255, size=own), write(tmp_path / "set/b", 255, size=own)
    assert load(tmp_path / "set").spec.shape[1:] == chosen


@pytest.mark.parametrize("as_ndarrays", [False, True])
@pytest.mark.parametrize(
    ("odd", "message"),
    [(np.zeros((3, 5, 7), np.float32), r"\(3, 5, 7\)"), (np.zeros((3, 7, 5), np.uint8), r"\(3, 7, 5\) of uint8")],
)
def test_an_item_unlike_the_first_is_named(mx, as_ndarrays, odd, message):
    images = [np.zeros((3, 7, 5), np.float32), np.zeros((3, 7, 5), np.float32), odd]
    items = [(mx.nd.array(image, dtype=image.dtype) if as_ndarrays else image, 0) for image in images]
    batches = import_module(f"trainbook.recipes.{RECIPE}.bridge").DatasetIter(mx.gluon.data.SimpleDataset(items), 2)
    with pytest.raises(ValueError, match=rf"Item 2 is {message}.*item 0 is \(3, 7, 5\)"):
        list(batches)


def test_near_copies_stay_together_and_the_split_is_the_same_at_any_size(tmp_path):
    for index in range(40):
        (folder := tmp_path / "ab"[index % 2]).mkdir(exist_ok=True)
        coarse = np.random.default_rng(index).integers(256, size=(8, 8, 3), dtype=np.uint8)
        image = Image.fromarray(coarse).resize((40, 40))
        for name, copy in {"a.png": image, "b.jpg": image.resize((30, 30)), "c.png": image.rotate(90)}.items():
            copy.save(folder / f"{index}_{name}")
    small, large = load(tmp_path, "data.size=8"), load(tmp_path, "data.size=32")
    subsets = small.split.train, small.split.validation, small.split.test
    assert [len({small.rows.names[row].partition("_")[0] for row in rows}) for rows in subsets] == [28, 4, 8]
    assert len(small.split.copied_rows()) == 120 and list(small.split.test) == list(large.split.test)


def test_a_small_class_with_one_look_is_not_one_group(folders):
    for path in folders.rglob("*.png"):
        if int(path.stem) >= 30:
            path.unlink()
    data = load(folders)
    assert np.bincount(data.truth[data.split.test]).tolist() == [2, 2, 2]
