"""The flow, what is done to it, and what it must not get in the way of."""

import cv2
import numpy as np
import pytest
from PIL import Image

from ..helpers import read_json, write_csv
from .conftest import load, module


def scene(rng, side):
    """(3, side, side) of smooth noise."""
    noise = rng.integers(256, size=(side // 4, side // 4, 3), dtype=np.uint8)
    return cv2.resize(noise, (side, side), interpolation=cv2.INTER_CUBIC).transpose(2, 0, 1)


def moved_pair(rng, across, down):
    whole = scene(rng, 48)
    return np.concatenate([whole[:, 8:40, 8:40], whole[:, 8 - down : 40 - down, 8 - across : 40 - across]])


def flows(planes):
    return np.median(planes[[3, 4, 10, 11]], axis=(1, 2))


def listed(folder, pairs, header, targets):
    rows = [["a", "b", *header]]
    for number, (pair, target) in enumerate(zip(pairs, targets, strict=True)):
        rows.append([f"{number}a.png", f"{number}b.png", *target])
        for name, image in zip(rows[-1], np.split(pair, 2), strict=False):
            Image.fromarray(image.transpose(1, 2, 0)).save(folder / name)
    return write_csv(folder / "pairs.csv", rows)


@pytest.mark.parametrize(("dtype", "gain"), [(np.uint8, 1), (np.uint16, 257), (np.uint16, 2)])
def test_the_flow_is_the_motion_in_pixels_at_any_depth(dtype, gain):
    pair = moved_pair(np.random.default_rng(0), 3, -1).astype(dtype) * dtype(gain)
    np.testing.assert_allclose(flows(module("motion").with_motion(pair)), [3, -1, -3, 1], atol=0.1)


def test_the_planes_are_the_same_with_every_opencv():
    """The figures are OpenCV 4.11's. Between unrelated images, the least change in arithmetic shows."""
    pair = (np.arange(6 * 32 * 32) ** 2 // 97 % 256).astype(np.uint8).reshape(6, 32, 32)
    planes = module("data").PairSpec.planes_for(module("config").Model.name)(pair)
    np.testing.assert_allclose(planes[3:7].std(axis=(1, 2)), [0.294057, 0.752192, 0.525603, 0.482792], rtol=1e-4)


@pytest.mark.parametrize("size", [(1, 8), (8, 1), (15, 17), (16, 512), (300, 3), (33, 9)])
def test_any_size_and_a_blank_pair(size):
    for white in (0, 255):
        planes = module("motion").with_motion(np.random.default_rng(0).integers(white + 1, size=(6, *size), dtype="u1"))
        assert planes.shape == (14, *np.ceil(np.divide(size, 2))) and np.isfinite(planes).all()


@pytest.mark.parametrize("name", ["hflip", "vflip", "rot90", "rot180", "swap"])
def test_a_symmetry_of_the_planes_is_the_planes_of_the_changed_images(name):
    import torch

    pair, change = moved_pair(np.random.default_rng(0), 3, -1), module("augment").CHANGES[name][0]
    planes, expected = (module("motion").with_motion(each) for each in (pair, change(pair)))
    np.testing.assert_allclose(flows(change(planes)), flows(expected), atol=0.1)
    np.testing.assert_allclose(change(planes)[[0, 1, 2, 6, 7, 13]], expected[[0, 1, 2, 6, 7, 13]], atol=1e-5)
    np.testing.assert_array_equal(change(torch.tensor(planes[None]))[0], change(planes))


def test_the_flow_is_cached_for_the_same_pairs_only(rows, pairs, monkeypatch):
    first = load(pairs).rows.inputs.pixels
    swapped = load(write_csv(pairs.with_name("swapped.csv"), [[b, a, *rest] for a, b, *rest in rows])).rows.inputs
    np.testing.assert_array_equal(swapped.pixels, np.roll(first, 7, axis=1))
    monkeypatch.setattr(module("motion"), "optical_flow", None)
    np.testing.assert_array_equal(load(pairs).rows.inputs.pixels, first)


def test_it_learns_a_change_of_colour_that_the_flow_cannot_see(train, tmp_path):
    rng = np.random.default_rng(0)
    tints, pairs = rng.integers(-40, 41, 120), [moved_pair(rng, *rng.integers(-2, 3, 2)) // 2 + 64 for _ in range(120)]
    tinted = [pair + np.reshape([0, 0, 0, t, 0, -t], (6, 1, 1)) for pair, t in zip(pairs, tints, strict=True)]
    path = listed(tmp_path, np.array(tinted, np.uint8), ["tint"], tints[:, None])
    metrics = read_json(train(path, "data.size=16", "model.width=8", "train.epochs=8") / "metrics.json")
    assert metrics["test"]["r2"] > 0.8


def test_the_baseline_finds_a_motion(train, tmp_path):
    rng = np.random.default_rng(0)
    steps = rng.integers(-3, 4, 60)
    path = listed(tmp_path, [moved_pair(rng, step, 0) for step in steps], ["step"], steps[:, None])
    run = train(path, "data.size=32", "train.epochs=1", "model.name=correlation")
    assert read_json(run / "metrics.json")["baselines"]["classical"]["r2"] > 0.9


def test_rows_that_share_an_image_or_a_group_have_one_number(rows, tmp_path):
    rows[3][0] = rows[0][1]  # this joins the first two groups
    named = [["a", "b", "y", "who"], *([*row[:3], f"p{row[3] // 2}"] for row in rows)]
    groups = load(write_csv(tmp_path / "set/g.csv", named), "data.group=who").split.groups
    expected = np.maximum(np.arange(53) // 2, 1)
    np.testing.assert_array_equal(groups[:, None] == groups, expected[:, None] == expected)
