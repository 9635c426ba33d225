from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from trainbook.common.training.backends import framework

from ..helpers import chances, parse_csv, read_csv, write_csv
from .conftest import TINY_NGRAMS, TINY_PAPER, labelled, load, module

each_network = pytest.mark.parametrize("network", [TINY_NGRAMS, TINY_PAPER], ids=["compact", "paper"])


def test_the_papers_network_has_its_published_size(backend, table):
    spec = load(table, "preset=paper").spec
    weights = framework(backend).get_weights(module(f"model_{backend}").build(spec, 4))
    assert len(set(spec.characters)) == 69
    assert sum(array.size for array in weights.values()) == 11_337_988


def test_the_papers_network_overfits_random_labels(backend, train, tmp_path):
    texts = [text for text, _ in labelled(24)]
    labels = np.random.default_rng(0).permutation(list("abcd") * 6).tolist()
    path = write_csv(tmp_path / "few.csv", [("text", "label"), *zip(texts, labels, strict=True)])
    settings = [
        "data.test_fraction=0",
        "data.validation_fraction=0",
        "train.epochs=25",
        "train.lr=0.001",
        "train.batch_size=6",
    ]
    run = train(path, f"backend={backend}", "model.filters=64", "model.dropout=0", *settings, base=TINY_PAPER)
    assert float(read_csv(run / "history.csv")[-1]["loss"]) < 0.1


def plain_compact(codes, weights, spec):
    """One text, with no padding to mask."""
    x = F.conv1d(weights["embed.weight"][codes].T, weights["conv.weight"], padding=spec.kernel - 1)
    x = F.layer_norm(x.relu().max(dim=1).values, [spec.filters], weights["norm.weight"], weights["norm.bias"])
    return F.linear(x.relu(), weights["out.weight"], weights["out.bias"])


def plain_paper(codes, weights, spec):
    """One text, at the full length."""
    x = F.pad(torch.eye(spec.codes)[2:, codes], (0, spec.length - len(codes)))
    for layer in range(6):
        x = F.conv1d(x, weights[f"convs.{layer}.weight"], weights[f"convs.{layer}.bias"]).relu()
        x = F.max_pool1d(x, 3) if layer in (0, 1, 5) else x
    for layer in range(2):
        x = F.linear(x.flatten(), weights[f"dense.{layer}.weight"], weights[f"dense.{layer}.bias"]).relu()
    return F.linear(x, weights["out.weight"], weights["out.bias"])


@pytest.mark.parametrize(
    ("network", "plain", "longest"),
    [
        (TINY_NGRAMS, plain_compact, 40),
        *[(TINY_PAPER, plain_paper, longest) for longest in (1, 48, 160, 272, 304, 310)],
    ],
)
def test_the_short_cuts_give_the_plain_network_and_its_gradients(backend, table, network, plain, longest):
    spec = replace(load(table, *network, "text.length=310").spec, dropout=0.0)
    rng = np.random.default_rng(0)
    texts = [rng.integers(1, spec.codes, length) for length in (1, longest // 4 + 1, longest)]
    net = module(f"model_{backend}").build(spec, 3)
    # With biases, the padding is not zero in later layers.
    arrays = {
        name: rng.normal(0, 0.05, array.shape).astype(np.float32) + (name == "norm.weight")
        for name, array in framework(backend).get_weights(net).items()
    }
    framework(backend).set_weights(net, arrays)
    weights = {name: torch.tensor(array, requires_grad=True) for name, array in arrays.items()}

    expected = torch.stack([plain(codes, weights, spec) for codes in texts])
    expected.square().sum().backward()

    batch = spec.encode(["".join(f"?\u2603{spec.characters}"[code] for code in codes[::-1]) for codes in texts])
    if backend == "torch":
        logits = net(torch.tensor(batch))
        logits.square().sum().backward()
        logits, gradients = logits.detach().numpy(), {name: p.grad.numpy() for name, p in net.named_parameters()}
    else:
        gluon = framework(backend)
        with gluon.autograd.record():
            logits = net(gluon.to_device(batch, gluon.context("cpu")))
            logits.square().sum().backward()
        logits, gradients = (
            logits.asnumpy(),
            {name: p.grad().asnumpy() for name, p in gluon.named_parameters(net).items()},
        )
    np.testing.assert_allclose(logits, expected.detach(), atol=1e-5)
    for name, weight in weights.items():
        np.testing.assert_allclose(
            gradients[name], weight.grad, rtol=1e-3, atol=1e-4 * weight.grad.abs().max(), err_msg=name
        )


@each_network
def test_either_backend_predicts_from_the_others_run(mx, backend, network, mixed, cli, train, table):
    run = train(table, f"backend={backend}", base=network)
    by_mxnet, by_torch = (
        parse_csv(cli("predict", run, table, f"backend={b}", "device=cpu").out) for b in ("mxnet", "torch")
    )
    assert chances(by_mxnet).std(axis=0).min() > 1e-3
    np.testing.assert_allclose(chances(by_mxnet), chances(by_torch), atol=1e-4)


def test_the_two_loops_take_the_same_steps(mx, train, table, monkeypatch):
    start = framework("torch").get_weights(module("model_torch").build(load(table, *TINY_NGRAMS).spec, 3))
    losses = []
    for backend in ("mxnet", "torch"):

        def build(spec, outputs, backend=backend, original=module(f"model_{backend}").build):  # noqa: B008
            net = original(spec, outputs)
            framework(backend).set_weights(net, start)
            return net

        monkeypatch.setattr(module(f"model_{backend}"), "build", build)
        history = read_csv(
            train(table, f"backend={backend}", "model.dropout=0", "train.weight_decay=10", out=backend) / "history.csv"
        )
        losses.append([float(epoch[name]) for epoch in history for name in ("loss", "validation_loss")])
    np.testing.assert_allclose(*losses, rtol=2e-3)


@each_network
def test_a_prediction_does_not_depend_on_its_batch(backend, network, mixed, cli, train, table):
    run = train(table, f"backend={backend}", base=network)
    alone, together = (
        chances(parse_csv(cli("predict", run, table, f"backend={backend}", f"train.batch_size={size}").out))
        for size in (1, 1000)
    )
    np.testing.assert_allclose(alone, together, atol=2e-6)


def test_loader_workers_change_nothing(backend, train, tmp_path):
    path = write_csv(tmp_path / "long.csv", [("text", "label"), *[(text * 8, label) for text, label in labelled()]])
    runs = [train(path, f"backend={backend}", f"train.workers={count}", out=f"run{count}") for count in (0, 2)]
    assert (runs[0] / "model.safetensors").read_bytes() == (runs[1] / "model.safetensors").read_bytes()


def test_crops_are_fresh_stretches_and_leave_short_texts_whole():
    crop = module("crops_mxnet").crop
    rng, text = np.random.default_rng(0), "".join(map(chr, range(500, 1500)))
    crops = {crop(text, rng, 0.6, 500) for _ in range(3000)}
    assert crops == {text[start : start + 300] for start in range(201)}
    assert crop(text[:64], rng, 0.6, 500) == text[:64]


@pytest.mark.parametrize("options", [{}, {"bias": True}, {"dilation": 2}, {"stride": 2}, {"padding": 1}])
def test_the_fast_form_is_the_plain_convolution_even_if_that_is_edited(options):
    torch.manual_seed(0)
    conv, embeddings = torch.nn.Conv1d(5, 7, 3, **{"bias": False} | options), torch.randn(11, 5, requires_grad=True)
    codes = torch.randint(11, (4, 20))
    plain, fast = (
        conv(embeddings[codes].transpose(1, 2)).amax(2),
        module("fast_torch").best_match_by_lookup(codes, embeddings, conv),
    )
    torch.testing.assert_close(fast, plain)
    torch.testing.assert_close(
        *(torch.autograd.grad(each.square().sum(), [conv.weight, embeddings]) for each in (fast, plain))
    )


@pytest.mark.parametrize("share", [0.25, 0.5, 1])
def test_a_batch_is_cropped_as_its_texts_would_be(table, share):
    crop = module("crops_mxnet").crop
    spec, rng = load(table, "text.reverse=false").spec, np.random.default_rng(0)
    texts = ["".join(rng.choice(list(spec.characters), length)) for length in (1, 63, 64, 65, 130, 400, 777)]
    cropped = module("crops_torch").crop(torch.as_tensor(spec.encode(texts)), np.random.default_rng(1), share)
    rng = np.random.default_rng(1)
    np.testing.assert_array_equal(cropped, spec.encode([crop(text, rng, share, 999) for text in texts]))
