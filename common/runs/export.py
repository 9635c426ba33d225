"""A model as one ONNX file, checked with ONNX Runtime before it is written, and a description of its use."""

import logging
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..config.settings import Backend
from ..console import say
from ..data.spec import Preprocessing, Spec, as_tuple
from ..errors import Failed, needing
from ..tasks import FittedTask
from ..tasks.in_torch import decode
from .folder import as_json
from .model import TrainedModel
from .outputs import replacing_own

with needing("onnx"):
    import onnxruntime
    import onnxscript  # noqa: F401 (torch's exporter would import it later)
    from onnx_ir.passes.common import ClearMetadataAndDocStringPass

TOLERANCE = 1e-4  # of the largest output
SLOW_FUSIONS = ["SkipLayerNormFusion"]  # an exported folder does without these too


class WithTask(nn.Module):
    """The network, averaged over the spec's views, and then the task's `decode`."""

    def __init__(self, network: nn.Module, spec: Spec, task: FittedTask) -> None:
        super().__init__()
        self.network = network
        self.spec = spec
        self.task = task

    def forward(self, batch: Tensor, *others: Tensor) -> Tensor:
        views = self.spec.views(batch)
        repeated = (torch.cat([each] * len(views)) for each in others)
        outputs = self.network(torch.cat(views), *repeated).unflatten(0, (len(views), -1)).mean(0)
        return decode(self.task, outputs)


def export_onnx(model: TrainedModel, path: Path) -> None:
    """`model` is on the torch backend, and on the CPU."""
    spec = model.spec
    task = model.task
    preprocessing = spec.preprocessing()
    in_torch = model.recipe.backends.get(Backend.torch)
    own_graph = in_torch().onnx if in_torch else None

    def prepared(some: list[Any]) -> tuple[nn.Module, tuple[np.ndarray, ...]]:
        network, batch = own_graph(model.network, spec, some) if own_graph else (model.network, spec.encode(some))
        return network, as_tuple(batch)

    inputs = spec.probe_inputs(spec.probe())
    network, example = prepared(inputs[:2])  # a probe starts small, and tracing a recurrent layer is slow for each step
    graph = _trace(WithTask(network, spec, task), example, preprocessing, task.output_name)
    expected = task.decode(model.predictor.outputs(inputs))
    forward = open_graph(graph)
    _require_alike(lambda some: forward(*prepared(some)[1]), inputs, expected)

    def describe(name: str, array: np.ndarray, free_axes: tuple[str, ...]) -> dict[str, Any]:
        return {"name": name, "type": str(array.dtype), "shape": [*free_axes, *array.shape[len(free_axes) :]]}

    first, *others = zip(_input_names(preprocessing, example), example, strict=True)
    description = {
        "recipe": model.recipe.name,
        "input": describe(*first, preprocessing.free_axes),
        **({"more_inputs": [describe(*other, ("batch",)) for other in others]} if others else {}),
        "output": describe(task.output_name, forward(*example), ("batch",)),
        **{name: value for name, value in asdict(task).items() if name in ("classes", "target", "thresholds")},
        **preprocessing.values,
    }
    beside = path.with_name(f"{path.name}.json")
    with replacing_own(path, "wb") as graph_file, replacing_own(beside) as description_file:
        graph_file.write(graph)
        description_file.write(as_json(description))
    say(f"Wrote {path}. {beside} describes its input and output.")


def network_graph(model: TrainedModel) -> bytes:
    """The network alone, from a batch that the spec has encoded to its raw outputs."""
    spec = model.spec
    inputs = spec.probe_inputs(spec.probe())
    graph = _trace(model.network, as_tuple(spec.encode(inputs[:2])), spec.preprocessing(), "outputs")
    predictor = replace(model.predictor, forward=open_graph(graph))
    _require_alike(predictor.outputs, inputs, model.predictor.outputs(inputs))
    return graph


def open_graph(graph: bytes) -> Callable[..., np.ndarray]:
    """The graph as a function of a batch."""
    onnxruntime.set_default_logger_severity(3)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"], disabled_optimizers=SLOW_FUSIONS)
    names = [each.name for each in session.get_inputs()]
    return lambda *inputs: session.run(None, dict(zip(names, inputs, strict=True)))[0]


def _require_alike(outputs_of: Callable[[list[Any]], np.ndarray], inputs: list[Any], expected: np.ndarray) -> None:
    """Tracing can freeze a size or a branch of an edited network, and raise nothing."""
    for size in (1, 2, len(inputs)):
        found = outputs_of(inputs[:size])
        gap = np.abs(found - expected[:size]).max() if found.shape == expected[:size].shape else np.inf
        if not gap <= TOLERANCE * np.abs(expected).max():
            raise Failed(
                f"On a batch of {size}, the ONNX graph does not give what predict does, so it was not written."
            )


def _input_names(preprocessing: Preprocessing, example: tuple[np.ndarray, ...]) -> list[str]:
    return [preprocessing.input_name, *(f"input_{number}" for number in range(2, len(example) + 1))]


def _trace(module: nn.Module, example: tuple[np.ndarray, ...], preprocessing: Preprocessing, output_name: str) -> bytes:
    for library in ("torch.onnx", "torch.export", "onnxscript", "onnx_ir"):
        logging.getLogger(library).setLevel(logging.ERROR)
    tensors = tuple(map(torch.as_tensor, example))
    shapes = torch.export.ShapesCollection()
    for place, tensor in enumerate(tensors):
        shapes[tensor] = dict(enumerate(preprocessing.free_axes[: 1 if place else None]))
    with warnings.catch_warnings(action="ignore"), ExitStack() as hooks:
        for layer in module.modules():
            if isinstance(layer, nn.AdaptiveAvgPool2d):  # on channels-last input, it gives a graph that OpenCV refuses
                hooks.enter_context(layer.register_forward_pre_hook(lambda _, inputs: inputs[0].contiguous()))
        program = torch.onnx.export(
            module.eval(),
            tensors,
            input_names=_input_names(preprocessing, example),
            output_names=[output_name],
            dynamic_shapes=shapes.dynamic_shapes(module, tensors),
            dynamo=True,
            verbose=False,
        )
    assert program
    ClearMetadataAndDocStringPass()(program.model)  # its stack traces hold paths from the user's disk
    return program.model_proto.SerializeToString()  # with the weights inside
