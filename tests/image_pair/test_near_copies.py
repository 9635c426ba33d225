"""Generated clips whose frames are near-copies, and of which no file is in two pairs."""

import numpy as np
import pytest
from PIL import Image

from trainbook.common.data.folds import draw_folds

from ..helpers import read_json, write_csv
from .conftest import load


def clip(folder, scene, frames):
    """The names of one scene's frames, each with noise of its own."""
    rng = np.random.default_rng(scene)
    still = np.array(
        Image.fromarray(rng.integers(30, 220, (8, 8), np.uint8)).resize((32, 32), Image.Resampling.BILINEAR)
    )
    names = [f"scene{scene}_{frame}.png" for frame in range(frames)]
    for name in names:
        Image.fromarray(still + rng.integers(4, size=still.shape, dtype=np.uint8)).save(folder / name)
    return names


def listed(path, pairs):
    return write_csv(path, [[*pair, row] for row, pair in enumerate(pairs)])


def in_twos(names):
    return list(zip(names[::2], names[1::2], strict=True))


@pytest.mark.parametrize("size", ["8", "40"])
def test_each_clip_stays_in_one_subset(tmp_path, size):
    pairs = [pair for scene in range(10) for pair in in_twos(clip(tmp_path, scene, 10))]
    split = load(listed(tmp_path / "all.csv", pairs), f"data.size={size}").split
    scenes = [set(rows // 5) for rows in (split.train, split.validation, split.test)]
    assert list(map(len, scenes)) == [7, 1, 2] and not split.skipped and len(split.copied_rows()) == 50


def test_near_copies_in_a_test_set_cost_no_row_and_are_not_new(tmp_path):
    pairs = [pair for scene in range(10) for pair in in_twos(clip(tmp_path, scene, 10))]
    split = load(listed(tmp_path / "a.csv", pairs[1:]), test=listed(tmp_path / "b.csv", pairs[:1])).split
    assert not split.skipped and not split.is_new(split.test, np.setdiff1d(split.used, split.test)).any()


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_one_clip_alone_is_cut_in_order(tmp_path, is_shuffled):
    order = np.random.default_rng(0).permutation(40) if is_shuffled else np.arange(40)
    split = load(listed(tmp_path / "all.csv", np.array(in_twos(clip(tmp_path, 0, 80)))[order])).split
    assert sorted(order[split.test]) == list(range(32, 40)) and sorted(order[split.validation]) == [28, 29, 30, 31]
    assert not split.is_new(split.test, split.train).any() and not split.skipped
    for fold in draw_folds(split, None, np.zeros(40), 3, 0, seed=0):
        assert order[fold.train].max() < order[fold.test].min()


def test_a_fixed_camera_keeps_its_training_rows_beside_a_test_set(tmp_path):
    pairs = in_twos(clip(tmp_path, 0, 80))
    split = load(listed(tmp_path / "a.csv", pairs[:30]), test=listed(tmp_path / "b.csv", pairs[29:])).split
    assert list(split.skipped) == [29] and not split.is_new(split.test, split.train).any()


def test_a_reference_covers_its_near_copies(tmp_path):
    references = clip(tmp_path, 0, 3)
    pairs = [(references[row % 3], clip(tmp_path, row + 1, 1)[0]) for row in range(30)]
    split = load(listed(tmp_path / "all.csv", pairs), f"data.reference={references[0]}").split
    assert list(split.counts().values()) == [21, 3, 6, 0] and split.is_new(split.test, split.train).all()


def test_a_clip_against_its_first_frame_is_cut_in_order(tmp_path):
    first, *others = clip(tmp_path, 0, 41)
    split = load(listed(tmp_path / "all.csv", [(first, name) for name in others]), f"data.reference={first}").split
    assert list(split.test) == list(range(32, 40))


@pytest.mark.parametrize(("scenes", "is_given"), [(20, False), (20, True), (1, False)])
def test_noise_that_near_copies_share_is_never_called_better(train, tmp_path, scenes, is_given):
    """Each scene has one random target, so a model can only recite it."""
    noise = np.random.default_rng(0).normal(size=20)
    pairs = [pair for scene in range(scenes) for pair in in_twos(clip(tmp_path, scene, 200 // scenes))]
    rows = [[*pair, noise[row // 5]] for row, pair in enumerate(pairs)]
    given = ["--test-data", write_csv(tmp_path / "b.csv", rows[::2]), "data.validation_fraction=0"] if is_given else []
    run = train(write_csv(tmp_path / "a.csv", rows[1::2] if is_given else rows), "train.epochs=10", *given)
    metrics = read_json(run / "metrics.json")
    assert metrics["test_new"]["rows"] == (0 if is_given or scenes == 1 else 20)
    assert metrics["verdict"] != "better"
