"""A converted model as an ONNX graph, checked with ONNX Runtime."""

import logging
import warnings
from itertools import product

import torch
from torch import nn

from ..errors import Failed, needing
from .translate import Network
from .trial import TOLERANCE, DryRun, Shapes, difference, random_inputs, torch_outputs

with needing("onnx"):
    import onnxruntime
    import onnxscript  # noqa: F401 (torch's exporter would import it later)
    from onnx_ir.passes.common import ClearMetadataAndDocStringPass

Axes = tuple[int, ...]  # one axis of each input, which change size together


def onnx_graph(module: nn.Module, network: Network, dry_run: DryRun, shapes: Shapes) -> tuple[bytes, float, bool]:
    """The graph, how far it differs from the module, and whether it takes any batch size."""
    free = _free_axes(network, dry_run, shapes)
    cause = ""
    # Tracing can freeze a size and raise nothing. So each graph is tried at other sizes, and then fewer axes are freed.
    for attempt in dict.fromkeys([tuple(free), *((axes,) for axes in reversed(free)), ()]):
        try:
            graph = _trace(module, network, shapes, attempt)
            trials = [shapes, *(_grown(shapes, (axes,), 2) for axes in attempt)]
            gap = _difference(graph, module, network, trials)
        except Exception as error:  # the exporter and the runtime have many kinds, and no common base
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            continue
        if gap <= 10 * TOLERANCE:
            return graph, gap, bool(attempt)
        cause = f"its outputs differ from PyTorch's by {gap:.1e} of the largest"
    raise Failed(f"model.onnx was not written: {cause}")


def _free_axes(network: Network, dry_run: DryRun, shapes: Shapes) -> list[Axes]:
    """The batch is the first axis. In a recurrent network, the batch and time are the first two, in either order."""
    is_recurrent = any(step.node.operator.startswith(("RNN", "Sequence")) for step in network.steps.values())
    choices = [range(min(len(shape), 2) if is_recurrent and len(shapes) <= 4 else 1) for shape in shapes.values()]
    return [axes for axes in product(*choices) if not dry_run.why_unfit(_grown(shapes, (axes,), 1))]


def _grown(shapes: Shapes, free: tuple[Axes, ...], extra: int) -> Shapes:
    return {
        name: tuple(
            size + extra if any(axes[place] == axis for axes in free) else size for axis, size in enumerate(shape)
        )
        for place, (name, shape) in enumerate(shapes.items())
    }


def _trace(module: nn.Module, network: Network, shapes: Shapes, free: tuple[Axes, ...]) -> bytes:
    for library in ("torch.onnx", "torch.export", "torch._export", "torch.fx", "onnxscript", "onnx_ir"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    example = random_inputs(network, _grown(shapes, free, 1))  # the exporter takes a size of 1 to be fixed
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module,
            tuple(map(torch.tensor, example.values())),
            input_names=list(shapes),
            output_names=[f"output{place}" for place in range(len(network.outputs))],
            dynamic_shapes=tuple({axes[place]: torch.export.Dim.AUTO for axes in free} for place in range(len(shapes))),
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
