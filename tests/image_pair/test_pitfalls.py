"""Each test makes a mistake from the README's table, shows its symptom, and gives the recipe the same input."""

import tracemalloc

import cv2
import numpy as np
import pytest

from ..helpers import column, read_csv, read_json, write_csv
from .conftest import RECIPE, load, module


@pytest.fixture
def data(pairs):
    return load(pairs)


@pytest.fixture
def iterator(mx, data):
    return module("iterator").PairIter(data.rows.store.arrays.pixels, data.rows.store.items, data.truth, 8)


@pytest.fixture
def fit(mx, iterator):
    """Trains a linear Module for an epoch on the given batches, or on the iterator's."""

    def call(batches=None, rate=1e-5):
        class Fixed(mx.io.DataIter):
            provide_data, provide_label = iterator.provide_data, iterator.provide_label

            def __iter__(self):
                return iter(batches)

        output = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=1, name="out")
        net = mx.mod.Module(mx.sym.LinearRegressionOutput(output, mx.sym.var("Pa_label")), label_names=["Pa_label"])
        iterator.reset()
        source = iterator if batches is None else Fixed(8)
        net.fit(
            source, eval_metric="mse", num_epoch=1, optimizer_params={"learning_rate": rate}, initializer=mx.init.Zero()
        )
        return net

    return call


def weights(net):
    return net.get_params()[0]["out_weight"].asnumpy()


def test_numpy_arrays(mx, iterator, fit):
    batch = iterator.next()
    with pytest.raises(AttributeError, match="'numpy.ndarray' object has no attribute 'copyto'"):
        fit([mx.io.DataBatch([batch.data[0].asnumpy()], [batch.label[0].asnumpy()])])
    assert weights(fit([batch])).any()


def test_a_bare_ndarray(mx, iterator, fit):
    batch = iterator.next()
    with pytest.raises(AssertionError, match="Data must be list of NDArrays"):
        mx.io.DataBatch(batch.data[0], batch.label[0])
    assert weights(fit([batch])).any()


def test_the_cursor_advances_before_the_first_read(mx, data, iterator):
    class Eager(mx.io.DataIter):
        cursor = 0

        def iter_next(self):
            self.cursor += 8
            return self.cursor < len(data.truth)

        def getdata(self):
            return [mx.nd.arange(len(data.truth))[self.cursor : self.cursor + 8]]

    assert min(batch.data[0].min().asscalar() for batch in Eager()) == 8
    assert [row for batch in iterator for row in batch.index] == list(range(53))


def test_the_result_of_append_is_discarded(data, iterator):
    labels = np.empty(0)
    for target in data.truth[:8]:
        np.append(labels, target)
    assert labels.size == 0
    np.testing.assert_allclose(iterator.next().label[0].asnumpy()[:, 0], data.truth[:8], rtol=1e-6)


def test_labels_of_another_shape_than_declared(mx, iterator, fit):
    batch = iterator.next()
    with pytest.raises(mx.MXNetError, match=r"expected \[8,1,1,1\], got \[8,1\]"):
        weights(fit([mx.io.DataBatch(batch.data, [batch.label[0].reshape(8, 1, 1, 1)])]))
    assert batch.label[0].shape == iterator.provide_label[0].shape == (8, 1)


def test_one_size_for_opencv_and_numpy(pairs, rows, iterator):
    size, image = (12, 20), cv2.imread(str(pairs.parent / rows[0][0]))
    with pytest.raises(ValueError, match="could not broadcast"):
        np.empty((3, *size))[:] = cv2.resize(image, size).transpose(2, 0, 1)
    np.testing.assert_array_equal(
        iterator.next().data[0].asnumpy()[0, :3] * 64 + 127.5, image[:, :, ::-1].transpose(2, 0, 1)
    )


def test_the_last_batch_is_padded_with_zeros(mx, iterator, fit, train, pairs):
    *full, short = iterator
    filled = (
        [mx.nd.concat(part[0], mx.nd.zeros((3, *part[0].shape[1:])), dim=0)] for part in (short.data, short.label)
    )
    padded = mx.io.DataBatch(*filled, pad=3)
    real, with_filler = (
        fit([*full, last], rate=1e-3).get_params()[0]["out_bias"].asscalar() for last in (short, padded)
    )
    assert real != with_filler  # `pad` was ignored
    assert len(short.data[0]) == 5

    run = train(pairs, "backend=mxnet")
    assert len(read_csv(run / "predictions.csv")) == read_json(run / "metrics.json")["rows"]["test"] == 11


def test_the_root_folder_is_ignored(cli, rows, tmp_path):
    with pytest.raises(cv2.error, match="ssize.empty"):
        cv2.resize(cv2.imread(rows[0][0]), (20, 12))
    path = write_csv(tmp_path / "elsewhere.csv", rows)
    assert "data.root names another folder" in cli("check", RECIPE, "--data", path, status=2).err
    assert len(load(path, "data.root=set").split.train) == 37


def test_raw_pixels(mx, iterator, fit, train, pairs):
    raw = [mx.io.DataBatch([batch.data[0] * 64 + 127.5], batch.label) for batch in iterator]
    assert not np.isfinite(weights(fit(raw * 3, rate=1e-3))).all()
    losses = column(read_csv(train(pairs, "backend=mxnet", "train.epochs=8") / "history.csv"), "loss")
    assert losses[-1] < losses[0] < 2


def test_batches_grown_by_append(mx, data):
    grown, copied = np.empty((0, 6, 12, 20), np.float32), 0
    for pair in data.rows.store.items:
        grown = np.append(grown, np.concatenate(data.rows.store.arrays.pixels[pair])[None], axis=0)
        copied += grown.nbytes
    assert copied == 27 * grown.nbytes

    iterator = module("iterator").PairIter(data.rows.store.arrays.pixels, data.rows.store.items, data.truth, 53)
    tracemalloc.start()
    batch, peak = iterator.next(), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.3 * 4 * batch.data[0].size  # growing it holds two copies at the last step


def test_a_zero_divisor(cli, rows, tmp_path):
    rows[40][5] = 0
    with pytest.raises(ZeroDivisionError):
        [float(row[2]) / float(row[5]) for row in rows]
    outcome = cli("run", RECIPE, "--data", write_csv(tmp_path / "set/zero.csv", rows), status=2)
    assert "line 41: the divisor, column 6, is 0" in outcome.err and "epoch" not in outcome.out
