"""Writes saved/: small generated models with MXNet's outputs, for the tests that run without MXNet.

Run it where MXNet is installed: python -m tests.convert.generate
"""

from pathlib import Path

import numpy as np

from .models import save_and_run

SAVED = Path(__file__).with_name("saved")


def classifier(mx, random):
    """As Module's users wrote them, with a loss head."""
    sym = mx.sym
    x = sym.BatchNorm(sym.var("data"), name="bn_data")
    x = sym.Convolution(x, kernel=(3, 3), num_filter=4, pad=(1, 1), name="conv1")
    x = sym.LeakyReLU(sym.BatchNorm(x, fix_gamma=False, name="bn1"), act_type="prelu", name="prelu1")
    x = x + sym.Convolution(x, kernel=(3, 3), num_filter=4, pad=(1, 1), num_group=4, no_bias=True, name="conv2")
    x = sym.Pooling(x, kernel=(2, 2), stride=(2, 2), pooling_convention="full", name="pool1")
    x = sym.Pooling(x, kernel=(1, 1), global_pool=True, pool_type="avg", name="pool2")
    scores = sym.FullyConnected(sym.Dropout(x, p=0.1, name="drop"), num_hidden=5, name="fc1")
    return sym.SoftmaxOutput(scores, name="softmax"), {"data": random.normal(size=(3, 3, 9, 9))}


def segmenter(mx, random):
    """Two inputs, a shared layer, and two outputs."""
    sym = mx.sym
    left, right, weight = sym.var("left"), sym.var("right"), sym.var("shared_weight")
    a, b = (sym.Convolution(x, weight, kernel=(3, 3), stride=(2, 2), num_filter=4, no_bias=True) for x in (left, right))
    x = sym.Deconvolution(sym.concat(a, a - b), kernel=(4, 4), stride=(2, 2), num_filter=3, name="up")
    mask = sym.softmax(sym.Crop(x, left, center_crop=True), axis=1, name="mask")
    features = sym.L2Normalization(sym.UpSampling(b, scale=2, sample_type="nearest").reshape((0, -3, 0)))
    return sym.Group([mask, features]), {name: random.normal(size=(3, 2, 9, 9)) for name in ("left", "right")}


def tagger(mx, random):
    """From Gluon, whose LSTM joins its weights inside the symbol."""
    net = mx.gluon.nn.HybridSequential()
    lstm = mx.gluon.rnn.LSTM(4, 2, layout="NTC", bidirectional=True, input_size=3)
    net.add(mx.gluon.nn.Embedding(11, 3), lstm, mx.gluon.nn.Dense(2, flatten=False))
    return net(mx.sym.var("data")), {"data": random.integers(11, size=(3, 6))}


def main():
    from trainbook.common.training.mxnet_backend import mx

    for make in (classifier, segmenter, tagger):
        symbol, inputs = make(mx, np.random.default_rng(0))
        inputs = {name: array.astype(np.float32) for name, array in inputs.items()}
        folder = SAVED / make.__name__
        folder.mkdir(parents=True, exist_ok=True)
        _, outputs = save_and_run(mx, symbol, inputs, folder)
        np.savez(folder / "inputs.npz", **inputs)
        np.savez(folder / "outputs.npz", *outputs)


if __name__ == "__main__":
    main()
