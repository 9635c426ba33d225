"""The model in MXNet itself, to compare with. Import this only where MXNet is installed."""

import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest.mock import patch

import numpy as np

from ..training.mxnet_backend import mx
from .operators import OPERATORS
from .translate import Network
from .trial import Inputs, Shapes

USUAL_SIZES = [224, 112, 299, 128, 96, 64, 48, 32, 28, 24, 227, 256, 512]


def read_original(path: Path, network: Network) -> mx.sym.Symbol:
    """With the network's outputs, and without input shapes kept from training, which would allow no others."""
    graph = json.loads(path.read_bytes())
    graph["heads"] = [[*edge, 0] for edge in network.outputs]
    for node in graph["nodes"]:
        for key in ("attr", "attrs"):
            if node["op"] == "null" and isinstance(node.get(key), dict):
                node[key].pop("__shape__", None)
                node[key].pop("__dtype__", None)
        # MXNet loads no file with an operator that it was built without, even one that the outputs do not need.
        if node["op"] == "WarpCTC":
            node.update(op="softmax", inputs=node["inputs"][:1], attrs={}, attr={}, param={})
        elif node["op"] not in OPERATORS:
            node.update(op="null", inputs=[])
    return mx.sym.load_json(json.dumps(graph, ensure_ascii=False))


def bind(symbol: mx.sym.Symbol, arrays: Inputs, shapes: Shapes) -> Callable[[Inputs], list[np.ndarray]]:
    """A function from inputs of these shapes to MXNet's outputs."""
    # Unlike Gluon, an executor fuses a convolution with the sum after it, which gives wrong outputs in some networks.
    with patch.dict(os.environ, MXNET_SUBGRAPH_BACKEND="NONE"):
        executor = symbol.simple_bind(mx.cpu(), grad_req="null", **_weight_shapes(symbol, arrays), **shapes)
    for name, target in (executor.arg_dict | executor.aux_dict).items():
        target[:] = arrays[name].reshape(target.shape) if name in arrays and not name.endswith("label") else 0

    def run(inputs: Inputs) -> list[np.ndarray]:
        return [output.asnumpy() for output in executor.forward(is_train=False, **inputs)]

    return run


def fitting_shapes(symbol: mx.sym.Symbol, network: Network) -> Iterator[Shapes]:
    """For a model with one input: the usual shapes of images, rows and texts that MXNet accepts."""
    if len(network.inputs) > 1:
        return
    matrices = [each.array for step in network.steps.values() for each in step.weights.values() if each.array.ndim > 1]
    width = matrices[0].shape[1] if matrices else 3
    candidates: list[tuple[int, ...]] = [(1, depth, size, size) for size in USUAL_SIZES for depth in (width, 3, 1)]
    candidates += [(2, width), (2, 32), (2, 32, width), (2, width, 32)]
    for shape in dict.fromkeys(candidates):
        shapes = {network.input_names[0]: shape}
        try:
            symbol.infer_shape_partial(**_weight_shapes(symbol, network.arrays), **shapes)
        except mx.MXNetError:
            continue
        yield shapes


def _weight_shapes(symbol: mx.sym.Symbol, arrays: Inputs) -> Shapes:
    """MXNet infers the shape of a gamma, which for PReLU some files store with more axes, and of a label."""
    names = [name for name in symbol.list_arguments() if name in arrays and not name.endswith("label")]
    return {name: (arrays[name].size,) if _is_slopes(name, arrays[name]) else arrays[name].shape for name in names}


def _is_slopes(name: str, array: np.ndarray) -> bool:
    return name.endswith("_gamma") and array.size in array.shape
