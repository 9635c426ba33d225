import random
import runpy
import shutil
import subprocess
import sys
import warnings
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from .conftest import module, stripes


def values(batches, part="label", place=0):
    return np.concatenate([getattr(batch, part)[place].asnumpy() for batch in batches])


def test_arrays_are_the_items_by_every_path(mx, bridge, mnist, tensors):
    images, labels = stripes()
    many = np.arange(1300)  # more than is stacked at once
    for dataset, expected in [
        (mnist, (images[..., None], labels.astype(np.int32))),
        (mx.gluon.data.ArrayDataset(images, labels), (images, labels)),
        (mx.gluon.data.ArrayDataset(list(images), labels), (images, labels)),
        (tensors, (images[:, None] / np.float32(255), labels.astype(np.int32))),
        (
            [((n, [n, 0.5]), n + 2**40) for n in many.tolist()],
            (many, np.column_stack([many, many * 0 + 0.5]), many + 2**40),
        ),
    ]:
        for array, wanted in zip(bridge.dataset_to_arrays(dataset), expected, strict=True):
            assert (array.dtype, array.shape) == (wanted.dtype, wanted.shape)
            np.testing.assert_allclose(array.asnumpy(), wanted, rtol=1e-6 * (wanted.dtype.kind == "f"))
    bridge.dataset_to_arrays(mnist)[0][:] = 0
    assert mnist[0][0].asnumpy().any()  # a copy


def test_a_subclass_with_its_own_items_is_not_sliced(bridge, mnist):
    class Relabelled(type(mnist)):
        def __getitem__(self, index):
            return super().__getitem__(index)[0], 7

    assert set(bridge.dataset_to_arrays(Relabelled(mnist._root))[1].asnumpy()) == {7}


def test_what_arrays_cannot_hold(mx, bridge):
    for dataset, message in [
        ([(np.zeros(2**21, np.uint8), 0)] * 1024, "Stream it with DatasetIter"),
        ([(np.zeros(3), 1), (np.zeros(1), 1)], "another shape"),
        ([(mx.nd.zeros(3), 1), (mx.nd.zeros(2), 1)], "another shape"),
        ([(np.zeros((2, 2)), 1), (np.zeros((2, 2), np.uint8), 1)], "another shape or type"),
        ([(0, 1), (0, 1.5)], "another shape or type"),
        ([(0, "cat")], "Number the classes"),
    ]:
        with pytest.raises(ValueError, match=message):
            bridge.dataset_to_arrays(dataset)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(1, 40), st.integers(1, 50), st.sampled_from(["dataset", "arrays", "keep", "discard", "rollover"]))
def test_each_item_exactly_once_an_epoch(mx, count, size, form):
    bridge, dataset = module("bridge"), [(np.full(2, row), row) for row in range(count)]
    source = {"dataset": dataset, "arrays": bridge.dataset_to_arrays(dataset)}.get(form)
    batches = bridge.DatasetIter(source or mx.gluon.data.DataLoader(dataset, size, True, last_batch=form), size, True)
    orders = []
    for _ in range(2):
        epoch = list(batches)
        orders.append(values(epoch).tolist())
        assert sorted(orders[-1]) == list(range(count)) and values(epoch, "data")[:, 1].tolist() == orders[-1]
        assert len(epoch) == -(-count // size)
        batches.reset()
    assert count < 12 or orders[0] != orders[1]


@pytest.mark.parametrize("workers", [0, 2])
def test_random_transforms_are_fresh_in_every_epoch_and_worker(mx, bridge, workers):
    def draw(row):
        return np.array([random.random(), np.random.rand(), mx.nd.random.uniform().asscalar()]), row

    bridge.seed_everything(0)
    dataset = mx.gluon.data.SimpleDataset(list(range(12))).transform(draw)
    batches = bridge.DatasetIter(mx.gluon.data.DataLoader(dataset, 3, num_workers=workers))
    first = values(batches, "data")
    batches.reset()
    assert len(np.unique([first, values(batches, "data")])) == 2 * 12 * 3


def gluon_loop(mx, block, batches, loss, options):
    trainer = mx.gluon.Trainer(block.collect_params(), "sgd", dict(options))
    for _ in range(2):
        for batch in batches:
            with mx.autograd.record():
                outputs = block(*batch.data)
                losses = loss(*(outputs if isinstance(outputs, tuple) else [outputs]), *batch.label)
            losses.backward()
            trainer.step(len(losses))
        batches.reset()


def assert_trains_as_gluon(mx, bridge, block, batches, gluon_loss, module_loss, metric):
    options = {"learning_rate": 0.05, "momentum": 0.9, "wd": 0.01}
    twin = bridge.block_to_module(block, batches.provide_data, batches.provide_label, module_loss)
    start = {name: parameter.data().asnumpy() for name, parameter in block.collect_params().items()}
    twin.fit(batches, eval_metric=metric, optimizer_params=options, num_epoch=2)
    gluon_loop(mx, block, batches, gluon_loss, options)
    trained = twin.get_params()[0] | twin.get_params()[1]
    assert (
        set(trained) == set(start) and max(np.abs(trained[name].asnumpy() - start[name]).max() for name in start) > 0.05
    )
    for name, parameter in block.collect_params().items():
        np.testing.assert_allclose(trained[name].asnumpy(), parameter.data().asnumpy(), atol=1e-5, err_msg=name)
    return twin


def test_fit_takes_a_gluon_loops_steps(mx, bridge, block, tensors):
    block[1].gamma.grad_req, block[3].bias.lr_mult = "null", 3
    batches = bridge.DatasetIter(tensors, 32)  # 32, 32 and 11
    assert_trains_as_gluon(mx, bridge, block, batches, mx.gluon.loss.SoftmaxCrossEntropyLoss(), None, "acc")


def test_several_inputs_and_labels(mx, bridge):
    class Two(mx.gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.left, self.right = mx.gluon.nn.Dense(2), mx.gluon.nn.Dense(1)

        def hybrid_forward(self, F, a, b):
            return self.left(a), self.right(F.concat(a, b))

    rng, net, squared = np.random.default_rng(0), Two(), mx.gluon.loss.L2Loss()
    net.initialize()
    dataset = [
        ((a, b), (a[:2], b[:1])) for a, b in zip(rng.normal(size=(21, 3)), rng.normal(size=(21, 5)), strict=True)
    ]
    batches = bridge.DatasetIter(dataset, 8, data_names=["a", "b"], label_names=["u", "v"])

    def loss(left, right, u, v):
        return squared(left, u) + squared(right, v)

    twin = assert_trains_as_gluon(mx, bridge, net, batches, loss, loss, "mse")
    assert [each.shape for each in twin.predict(batches)] == [(21, 2), (21, 1)]
    with pytest.raises(ValueError, match="4 fields"):
        bridge.DatasetIter(dataset)


@pytest.mark.parametrize("zoo", [False, True])
def test_weights_move_either_way_and_the_score_ignores_the_batch_size(mx, bridge, block, tensors, zoo):
    if zoo:
        from trainbook.recipes.gluon_module.zoo import zoo_classifier

        torch = find_spec("torch") and import_module("torch")  # GluonCV's import hides it, and must put it back
        block = zoo_classifier("cifar_resnet20_v2", 3)
        block.initialize(mx.init.Xavier())
        assert sys.modules.get("torch") is torch
    (images, labels), batches = bridge.dataset_to_arrays(tensors), bridge.DatasetIter(tensors, 16)
    gluon_loop(mx, block, batches, mx.gluon.loss.SoftmaxCrossEntropyLoss(), {"learning_rate": 0.01})
    twin = bridge.block_to_module(block, batches.provide_data, batches.provide_label)
    before = block(images).softmax().asnumpy()
    np.testing.assert_allclose(twin.predict(batches).asnumpy(), before, atol=1e-5)

    batches.reset()
    twin.fit(batches, num_epoch=1)
    assert np.array_equal(block(images).softmax().asnumpy(), before)  # the Module trained a copy
    bridge.module_to_block(twin, block)
    after = block(images).softmax().asnumpy()
    np.testing.assert_allclose(twin.predict(batches).asnumpy(), after, atol=1e-5)
    assert np.abs(after - before).max() > 1e-3
    scores = {twin.score(bridge.DatasetIter(tensors, size), "acc")[0][1] for size in (1, 7, 64, 100)}
    assert scores == {np.mean(after.argmax(axis=1) == labels.asnumpy())}


def test_a_regression_scores_by_rows_predicts_without_labels_and_takes_a_new_rate(mx, bridge):
    x, y = np.random.default_rng(0).normal(size=(2, 23, 1)).astype(np.float32)
    net, batches = mx.gluon.nn.Dense(1), bridge.DatasetIter((x, y), 8)
    net.initialize()
    twin = bridge.block_to_module(net, batches.provide_data, batches.provide_label, mx.gluon.loss.L2Loss())
    twin.fit(batches, eval_metric="mse", num_epoch=1, optimizer_params={"learning_rate": 0.1})
    errors = twin.predict(mx.io.NDArrayIter(x, None, 5)).asnumpy() - y
    twin.fit(batches, eval_metric="mse", num_epoch=1, optimizer_params={"learning_rate": 0.0})
    expected = {"mse": np.mean(errors**2), "rmse": np.sqrt(np.mean(errors**2)), "mae": np.abs(errors).mean()}
    for size in (1, 11, 22):
        assert dict(twin.score(bridge.DatasetIter((x, y), size), list(expected))) == pytest.approx(expected, rel=1e-5)


def test_to_tensor_does_not_take_a_batch_of_flat_images_for_one_image(mx, bridge):
    flat = mx.gluon.data.ArrayDataset(mx.nd.zeros((5, 6, 7), dtype="uint8"), np.arange(5))
    with pytest.raises(mx.MXNetError):  # as Gluon refuses each item
        bridge.dataset_to_arrays(flat.transform_first(mx.gluon.data.vision.transforms.ToTensor()))


def test_importing_the_bridge_silences_no_warning(bridge):
    with warnings.catch_warnings():
        warnings.resetwarnings()
        runpy.run_path(bridge.__file__)
        assert not warnings.filters


def test_fit_starts_from_the_weights_that_it_is_given(mx, bridge):
    net, batches = mx.gluon.nn.Dense(1, use_bias=False), bridge.DatasetIter((np.ones((4, 1)), np.ones((4, 1))), 4)
    net.initialize()
    twin = bridge.block_to_module(net, batches.provide_data, batches.provide_label, mx.gluon.loss.L2Loss())
    start = {net.weight.name: mx.nd.full((1, 1), 7)}
    twin.fit(batches, eval_metric="mse", num_epoch=1, arg_params=start, optimizer_params={"learning_rate": 0.5})
    assert twin.predict(batches).asnumpy().tolist() == [[4]] * 4  # half of the way from 7 to 1


@pytest.mark.parametrize("label", [3, -1, 0.5])
def test_a_label_that_is_no_class(bridge, block, tensors, label):
    batches = bridge.DatasetIter(tensors.transform(lambda image, _: (image, label)))
    with pytest.raises(ValueError, match="class number from 0 to 2"):
        bridge.block_to_module(block, batches.provide_data, batches.provide_label).fit(batches, num_epoch=1)


def test_the_file_works_alone(bridge, tmp_path):
    shutil.copy(bridge.__file__, tmp_path)
    (tmp_path / "own.py").write_text("""
from bridge import DatasetIter, block_to_module, gluon, np
net = gluon.nn.Dense(2)
net.initialize()
batches = DatasetIter([(np.array([x]), int(x > 0)) for x in np.linspace(-1, 1, 20)], 8, shuffle=True)
module = block_to_module(net, batches.provide_data, batches.provide_label)
module.fit(batches, num_epoch=60, optimizer_params={"learning_rate": 1})
print(module.score(batches, "acc")[0][1])
""")
    out = subprocess.run([sys.executable, "own.py"], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert float(out.stdout) >= 0.95 and "Warning" not in out.stderr
