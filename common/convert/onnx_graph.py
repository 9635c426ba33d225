"""A converted model as an ONNX graph, checked with ONNX Runtime."""

import logging
import operator
import warnings
from collections import ChainMap
from itertools import groupby, product

import torch
from torch import nn
from torch.export import Dim

from ..errors import Failed, needing
from .translate import Network
from .trial import TOLERANCE, DryRun, Shapes, difference, random_inputs, torch_outputs

with needing("onnx"):
    import onnxruntime
    from onnx_ir.passes.common import ClearMetadataAndDocStringPass
    from onnxscript import opset18 as op

Axes = dict[tuple[str, int], int]  # the axes that change size together, by input and place, and by how much


def onnx_graph(module: nn.Module, network: Network, dry_run: DryRun, shapes: Shapes) -> tuple[bytes, float, dict]:
    """The graph, how far it differs from the module, and the shapes that it takes, with "?" for any size."""
    batches, sides = (
        [axes for axes in candidates if not dry_run.why_unfit(_grown(shapes, axes))]
        for candidates in _candidates(network, shapes)
    )
    attempts = [batches + sides, batches, *([axes] for axes in reversed(batches)), []]
    cause = ""
    # Tracing can freeze a size and raise nothing. So each graph is tried at other sizes, and then fewer axes are freed.
    for attempt, _ in groupby(attempts):
        free = dict(ChainMap(*attempt))
        trials = [shapes, *(_grown(shapes, axes, 2) for axes in attempt)]
        # Doubled sides divide evenly at every stride, so others are tried too.
        pixel = {axis: 1 for axes in attempt if axes in sides for axis in axes}
        uneven = (_grown(shapes, pixel, count) for count in (1, 6, 19) if pixel)
        trials += [each for each in uneven if not dry_run.why_unfit(each)]
        try:
            graph = _trace(module, network, shapes, free)
            gap = _difference(graph, module, network, trials)
        except Exception as error:  # the exporter and the runtime have many kinds, and no common base
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            continue
        if gap <= 10 * TOLERANCE:
            taken = {
                name: tuple("?" if (name, axis) in free else size for axis, size in enumerate(shape))
                for name, shape in shapes.items()
            }
            return graph, gap, taken
        cause = f"its outputs differ from PyTorch's by {gap:.1e} of the largest"
    raise Failed(f"model.onnx was not written: {cause}")


def _candidates(network: Network, shapes: Shapes) -> tuple[list[Axes], list[Axes]]:
    """The axes that may be the batch or time, and those that may be an image's sides.

    The batch is the first axis. In a recurrent network, the batch and time are the first two, in either order.
    A side is doubled: strides can hide one more pixel from a dense layer, and a U-Net takes only some multiples.
    """
    is_recurrent = any(
        step.node.operator.startswith(("RNN", "Sequence")) or step.result.lacks_batch for step in network.steps.values()
    )
    choices = [range(min(len(shape), 2) if is_recurrent and len(shapes) <= 4 else 1) for shape in shapes.values()]
    batches = [dict.fromkeys(zip(shapes, axes, strict=True), 1) for axes in product(*choices)]
    rank = max(map(len, shapes.values()))
    images = [name for name, shape in shapes.items() if len(shape) == rank]
    return batches, [{(name, axis): shapes[name][axis] for name in images} for axis in range(2, rank)]


def _grown(shapes: Shapes, axes: Axes, times: int = 1) -> Shapes:
    return {
        name: tuple(size + times * axes.get((name, axis), 0) for axis, size in enumerate(shape))
        for name, shape in shapes.items()
    }


def _trace(module: nn.Module, network: Network, shapes: Shapes, free: Axes) -> bytes:
    for library in ("torch.onnx", "torch.export", "torch._export", "torch.fx", "onnxscript", "onnx_ir"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    example = random_inputs(network, _grown(shapes, free))  # the exporter takes a size of 1 to be fixed
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module,
            tuple(map(torch.tensor, example.values())),
            input_names=list(shapes),
            output_names=[f"output{place}" for place in range(len(network.outputs))],
            dynamic_shapes=tuple({axis: Dim.AUTO for owner, axis in free if owner == name} for name in shapes),
            # The exporter's own division of sizes rounds towards zero, which moves a centred crop.
            custom_translation_table={operator.floordiv: lambda a, b: op.Div(op.Sub(a, op.Mod(a, b)), b)},
            dynamo=True,
            verbose=False,
        )
    assert program
    ClearMetadataAndDocStringPass()(program.model)  # its stack traces hold paths from the user's disk
    return program.model_proto.SerializeToString()  # with the weights inside


def _difference(graph: bytes, module: nn.Module, network: Network, trials: list[Shapes]) -> float:
    onnxruntime.set_default_logger_severity(4)
    session = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])
    examples = (random_inputs(network, shapes) for shapes in trials)
    return max(difference(session.run(None, inputs), torch_outputs(module, inputs)) for inputs in examples)
