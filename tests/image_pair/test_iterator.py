import shutil
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trainbook.common.training.torch_batches import BatchLoader

from .conftest import load, module


@settings(max_examples=150, deadline=None, derandomize=True)
@given(count=st.integers(0, 70), batch_size=st.integers(1, 80), shuffle=st.booleans())
def test_each_pair_exactly_once_an_epoch(mx, count, batch_size, shuffle):
    rng = np.random.default_rng(0)
    images, pairs = rng.integers(256, size=(9, 3, 2, 5), dtype=np.uint8), rng.integers(9, size=(count, 2))
    iterator = module("iterator").PairIter(images, pairs, np.arange(count), batch_size, shuffle, mean=0, std=1)
    orders = []
    for _ in range(2):
        batches = list(iterator)  # all at once, so that a reused buffer would show
        orders.append([int(label) for batch in batches for label in batch.label[0].asnumpy()[:, 0]])
        assert sorted(orders[-1]) == list(range(count)) and len(batches) == -(-count // batch_size)
        stacked = [pair for batch in batches for pair in batch.data[0].asnumpy()]
        for row, pair in zip(orders[-1], stacked, strict=True):
            np.testing.assert_array_equal(pair, np.concatenate(images[pairs[row]]))
        iterator.reset()
    assert count < 10 or (orders[0] != orders[1]) == shuffle


@pytest.mark.parametrize(
    ("pairs", "labels"), [([[0, 2]], [1]), ([[0, -1]], [1]), ([[0, 1]], [1, 2]), ([[0, 1]], [np.nan])]
)
def test_what_mxnet_would_take_silently_is_refused(mx, pairs, labels):
    with pytest.raises(ValueError, match="pairs|finite"):
        list(module("iterator").PairIter(np.zeros((2, 3, 4, 4), np.uint8), pairs, labels, 1))


def test_both_backends_get_the_same_batches(mx, pairs):
    data, training = (
        load(pairs, "data.size=16", "data.symmetries=hflip,rot90,swap", "device=cpu"),
        module("train_mxnet"),
    )
    twins = BatchLoader(data, partial(module("augment_torch").augment, symmetries=data.spec.symmetries, shift=2))
    twins.sampler, iterator = list(twins.sampler), training.pair_iterator(data)
    iterator.follow(training.augmented_batches(iterator, twins.sampler, data))
    for batch, twin_batch in zip(iterator, twins, strict=True):
        for own, twin in zip(batch.data + batch.label, twin_batch, strict=True):
            np.testing.assert_array_equal(own.asnumpy(), twin)


def test_the_file_works_alone(mx, tmp_path):
    shutil.copy(module("iterator").__file__, tmp_path)
    (tmp_path / "own.py").write_text("""
import numpy as np
from iterator import PairIter, mx
rng = np.random.default_rng(0)
images, pairs = rng.integers(256, size=(20, 1, 1, 1), dtype=np.uint8), rng.integers(20, size=(45, 2))
labels = (images.ravel()[pairs] @ [1, -2]) / 64
output = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=1, name="out")
loss = mx.sym.MakeLoss((output - mx.sym.var("Pa_label")).square(), normalization="batch")
module = mx.mod.Module(loss, label_names=["Pa_label"])
settings = {"learning_rate": 0.1, "rescale_grad": 1}
module.fit(PairIter(images, pairs, labels, 8, True), eval_metric="loss", optimizer_params=settings, num_epoch=30)
print(*module.get_params()[0]["out_weight"].asnumpy()[0])
""")
    out = subprocess.run([sys.executable, "own.py"], cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    np.testing.assert_allclose(np.array(out.split(), float), [1, -2], atol=1e-4)


def test_channels_last_is_refused_or_turned(mx):
    images = np.random.default_rng(0).integers(256, size=(2, 6, 7, 3), dtype=np.uint8)
    with pytest.raises(ValueError, match=r"images of \(2, 6, 7, 3\).*\(count, channels, height, width\)"):
        module("iterator").PairIter(images, [[0, 1]], [1], 1)
    (batch,) = module("iterator").PairIter(images, [[0, 1]], [1], 1, mean=0, std=1, channels_last=True)
    np.testing.assert_array_equal(batch.data[0].asnumpy()[0], np.dstack(images).transpose(2, 0, 1))


@pytest.mark.parametrize("white", [1, 255, 65535])
@pytest.mark.parametrize("assumed", [1, 255, 65535])
def test_mean_and_std_must_be_in_the_images_units(mx, white, assumed):
    arguments = white * np.random.default_rng(0).random((2, 3, 6, 7)), [[0, 1]], [1], 1
    scale = {"mean": assumed / 2, "std": assumed / 4}
    if white == assumed:
        (batch,) = module("iterator").PairIter(*arguments, **scale)
        assert batch.data[0].asnumpy().std() == pytest.approx(4 / 12**0.5, rel=0.1)
    else:
        with pytest.raises(ValueError, match="images run from .* mean=.* std="):
            module("iterator").PairIter(*arguments, **scale)
