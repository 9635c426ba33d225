"""The network, in Gluon: a small CNN, or a classifier from GluonCV."""

import math
from pathlib import Path
from types import ModuleType

from trainbook.common.errors import require
from trainbook.common.tasks import Classification
from trainbook.common.training.mxnet_backend import ModuleBlock, gluon, mx, nd, nn

from .config import SMALL
from .data import ImageSpec
from .zoo import zoo_classifier


def build(spec: ImageSpec, outputs: int) -> gluon.HybridBlock:
    """Training and prediction both take their network from here."""
    with mx.name.NameManager():  # Gluon names a block by counting those made so far, and saved names must not vary
        net = Network(spec, outputs)
    net.initialize(mx.init.Xavier(magnitude=2))
    net.hybridize()
    try:
        fits = net(nd.zeros((1, *spec.shape))).asnumpy().shape == (1, outputs)  # this also settles the weights' shapes
    except (mx.MXNetError, ValueError):
        fits = False
    require(
        fits,
        f"{spec.name} does not take images of {spec.shape[1]}x{spec.shape[2]}. ImageNet networks are made for "
        "data.size=224 or 299, and those named cifar_ for 32.",
    )
    return net


def small_cnn(spec: ImageSpec, outputs: int) -> gluon.HybridBlock:
    """Two convolutions at each size, halving it until it is 8 or less."""
    net = nn.HybridSequential()
    stages = max(math.ceil(math.log2(max(spec.shape[1:]) / 8)) + 1, 2)
    for stage in range(stages):
        if stage:
            net.add(nn.MaxPool2D(2, ceil_mode=True))
        for _ in range(2):
            convolution = nn.Conv2D(spec.width * min(2**stage, 4), 3, padding=1, use_bias=False)
            net.add(convolution, nn.BatchNorm(), nn.Activation("relu"))
    net.add(nn.GlobalAvgPool2D(), nn.Dense(outputs))
    return net


class Network(ModuleBlock):
    """The scaling is inside, so that the exported symbol takes plain pixels."""

    def __init__(self, spec: ImageSpec, outputs: int) -> None:
        super().__init__()
        self.mean = spec.mean
        self.std = spec.std
        self.body = small_cnn(spec, outputs) if spec.name == SMALL else zoo_classifier(spec.name, outputs)

    def hybrid_forward(self, F: ModuleType, images: nd.NDArray) -> nd.NDArray:  # (batch, channels, height, width)
        return self.body((images - self.mean) / self.std).flatten()  # (batch, classes)


def save(net: gluon.HybridBlock, task: Classification, folder: Path) -> None:
    """model-symbol.json and model-0000.params, which MXNet opens without this project."""
    net.export(str(folder / "model"))
    symbol = str(folder / "model-symbol.json")
    params = str(folder / "model-0000.params")
    logits = mx.sym.load(symbol)
    if task.class_shares:
        nd.save(params, nd.load(params) | {"arg:logit_offsets": nd.array(task.logit_offsets[None])})
        logits = mx.sym.broadcast_add(logits, mx.sym.var("logit_offsets", shape=(1, task.outputs)))
    (logits / task.temperature).save(symbol)  # so that its softmax is what predict gives
    nd.waitall()
