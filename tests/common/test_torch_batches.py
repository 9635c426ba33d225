"""Batches that are kept, streamed and augmented whole."""

import multiprocessing
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy import ndimage

from trainbook.common.training import torch_augment, torch_batches
from trainbook.common.training.batches import Batches
from trainbook.common.training.torch_batches import BatchLoader, KeptRows, StreamedRows

from ..helpers import load_data, write_csv
from ..simulated_gpu import simulated_gpu


@pytest.fixture
def data(tmp_path):
    rng = np.random.default_rng(0)
    rows = [("".join(rng.choice(list("abcdefg"), length)), f"c{length % 2}") for length in range(5, 105)]
    table = write_csv(tmp_path / "a.csv", [("text", "label"), *rows])
    return load_data("crepe", table, "device=cpu", "train.batch_size=8", "train.workers=1")


def assert_gives_what_the_spec_encodes(loader, data):
    plain = Batches(data, lengths=data.rows.store.lengths)
    np.random.seed(0)
    expected = [plain[plan] for plan in plain.sampler]
    np.random.seed(0)
    for found, wanted in zip(loader, expected, strict=True):
        assert all(np.array_equal(*pair) for pair in zip(found, wanted, strict=True))


def test_rows_that_fit_are_kept(data):
    loader = BatchLoader(data, lengths=data.rows.store.lengths)
    assert isinstance(loader.inputs, KeptRows)
    assert_gives_what_the_spec_encodes(loader, data)


def test_other_rows_are_streamed_by_workers_that_outlive_an_epoch(data, monkeypatch):
    monkeypatch.setattr(torch_batches, "room_for_rows", lambda _: 20_000)
    loader, others, workers = (
        BatchLoader(data, lengths=data.rows.store.lengths),
        set(multiprocessing.active_children()),
        [],
    )
    for _ in range(2):
        assert_gives_what_the_spec_encodes(loader, data)
        workers.append(set(multiprocessing.active_children()) - others)
    assert len(workers[0]) == 1 and workers[0] == workers[1]


def test_a_spec_that_was_edited_to_pad_in_front_is_obeyed(data, monkeypatch):
    encode = type(data.spec).encode
    monkeypatch.setattr(type(data.spec), "encode", lambda spec, texts: encode(spec, texts)[:, ::-1].copy())
    assert isinstance(torch_batches.encoded_rows(data, data.split.train), StreamedRows)


def as_pictures(images, device):
    """As much of Data as `encoded_rows` reads."""
    spec = SimpleNamespace(encode=lambda some: np.array(some) / np.float32(255), padding=lambda: None)
    config = SimpleNamespace(device=device)
    return SimpleNamespace(spec=spec, config=config, rows=SimpleNamespace(inputs=images), targets=images)


@pytest.mark.parametrize(("odd_pixel", "dtype"), [(7, torch.uint8), (7.5, torch.float32), (256, torch.float32)])
def test_pixels_are_kept_as_bytes_only_if_nothing_is_lost(odd_pixel, dtype):
    images = np.random.default_rng(0).integers(256, size=(150, 3, 4, 5)).astype(np.float32)
    images[100, 0, 0, 0] = odd_pixel
    kept = torch_batches.encoded_rows(as_pictures(images, "cpu"), np.arange(150)[::-1])
    assert kept.tensor.dtype == dtype
    np.testing.assert_array_equal(next(kept.batches([np.arange(150)]))[0], images / np.float32(255))


def test_rows_reach_a_gpu_without_being_gathered_on_the_host():
    images = np.zeros((2000, 3, 32, 32), np.uint8)
    with simulated_gpu():
        torch_batches.encoded_rows(as_pictures(images, "meta"), np.arange(2))  # torch imports much on first use
        tracemalloc.start()
        kept = torch_batches.encoded_rows(as_pictures(images, "meta"), np.arange(2000))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert kept.tensor.is_meta and kept.tensor.nbytes == images.nbytes
    assert peak < images.nbytes  # which is a quarter of the encoded rows


@pytest.mark.parametrize("shape", [(9, 9), (6, 11)])
def test_rotation_agrees_with_scipy(shape):
    images, degrees = np.random.default_rng(0).normal(size=(3, 2, *shape)).astype(np.float32), [0, 33, 200]
    options = {"axes": (2, 1), "reshape": False, "order": 1, "mode": "grid-constant"}
    expected = [ndimage.rotate(image, angle, **options) for image, angle in zip(images, degrees, strict=True)]
    np.testing.assert_allclose(torch_augment.rotated(torch.tensor(images), np.radians(degrees)), expected, atol=1e-5)


def test_jitter_varies_each_image_within_its_stated_limits():
    images = torch.full((200, 3, 32, 64), 0.4)
    images[:, :, 10, 20] = 0.5
    jittered = torch_augment.random_jitter(images, np.random.default_rng(0))[:, 0].flatten(1).numpy()
    down, across = np.divmod(jittered.argmax(1), 64)
    assert set(down) == set(range(8, 13)) and set(across) == set(range(16, 25))
    brightness = jittered.mean(1) / 0.4
    for factors in (brightness, np.ptp(jittered, axis=1) / brightness / 0.1):
        assert (factors.min(), factors.max()) == pytest.approx((0.6, 1.4), abs=0.03)


def test_shifts_repeat_the_edge():
    images, moves = np.random.default_rng(0).normal(size=(3, 2, 4, 6)), np.array([[0, 0], [1, -2], [-9, 3]])
    expected = [
        ndimage.shift(image, (0, *move), order=0, mode="nearest") for image, move in zip(images, moves, strict=True)
    ]
    np.testing.assert_array_equal(torch_augment.shifted(torch.tensor(images), moves), expected)
