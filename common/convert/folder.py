"""The convert command: checks a converted model, and writes model.py, model.safetensors and model.onnx."""

import re
from pathlib import Path

import numpy as np
import safetensors.numpy
from torch import nn

from ..config.settings import Backend, Device
from ..console import counted, listing, say, warn
from ..data.files import replacing
from ..errors import Failed, UserError, require
from ..training.backends import why_unusable
from .module import build_module
from .source import write_program
from .translate import Network, translate
from .trial import TOLERANCE, DryRun, Shapes, difference, random_inputs, torch_outputs

EXAMPLE = "--input data:1x3x224x224"


def write_folder(symbol: Path, params: Path, out: Path, inputs: list[str], end_at: list[str]) -> None:
    """`inputs` are written as data:1x3x224x224. make passes several inputs, or several nodes, as one text."""
    given = _parse_shapes(inputs)
    if given:
        from .onnx_graph import onnx_graph  # now, so that nothing is written if the extra is missing
    network = translate(symbol, params, given, " ".join(end_at).split())
    program = write_program(network)
    dry_run = DryRun(program)
    shapes = _in_order(given, network)
    if shapes and (cause := dry_run.why_unfit(shapes)):
        raise UserError(f"The model does not take {_shown(shapes)}: {cause}. Check --input.")
    module = build_module(program)
    size = sum(parameter.numel() for parameter in module.parameters())
    say(f"Inputs: {', '.join(network.input_names)}. {counted(size, 'parameter')}.")
    say(f"Outputs: {', '.join(network.steps[edge.node].node.name for edge in network.outputs)}.")
    if any(array.dtype == "float16" for array in network.arrays.values()):
        say("The float16 weights are now float32, and so is the arithmetic.")
    _compare_with_mxnet(symbol, network, module, dry_run, shapes)

    out.mkdir(parents=True, exist_ok=True)
    with replacing(out / "model.safetensors", "wb") as file:
        file.write(safetensors.numpy.save(program.weights))
    with replacing(out / "model.py") as file:
        file.write(program.source)
    say(f"Wrote {out / 'model.py'} and {out / 'model.safetensors'}.")
    if not shapes:
        say(f"For model.onnx too, give the shape of each input, as in {EXAMPLE}.")
        return

    graph, gap, taken = onnx_graph(module, network, dry_run, shapes)
    with replacing(out / "model.onnx", "wb") as file:
        file.write(graph)
    note = " only" if taken == shapes else ", where ? is any size that the network allows"
    say(f"Wrote {out / 'model.onnx'}, for {_shown(taken)}{note}.")
    _say_difference("ONNX Runtime differs from PyTorch", gap)


def _parse_shapes(inputs: list[str]) -> Shapes:
    shapes: Shapes = {}
    for text in " ".join(inputs).split():
        name, _, sizes = text.rpartition(":")
        is_shape = re.fullmatch("[1-9][0-9]{0,8}(x[1-9][0-9]{0,8})*", sizes)
        require(name and is_shape, f"--input {text} is not a name and a shape, as in {EXAMPLE}.")
        require(name not in shapes, f"--input names {name} twice.")
        shapes[name] = tuple(map(int, sizes.split("x")))
    return shapes


def _in_order(given: Shapes, network: Network) -> Shapes:
    names = network.input_names
    require(
        not given or set(given) == set(names),
        f"--input names {listing(given)}, but the model takes {listing(names)}. Give one --input for each of those.",
    )
    return {name: given[name] for name in names if given}


def _compare_with_mxnet(path: Path, network: Network, module: nn.Module, dry_run: DryRun, shapes: Shapes) -> None:
    if reason := why_unusable(Backend.mxnet, Device.cpu):
        say(f"The outputs were not compared with MXNet's: {reason}.")
        return
    from .original import bind, fitting_shapes, mx, read_original

    try:
        symbol = read_original(path, network)
        shapes = shapes or next((each for each in fitting_shapes(symbol, network) if not dry_run.why_unfit(each)), {})
        if not shapes:
            say(f"The outputs were not compared with MXNet's. For that, give each input's shape, as in {EXAMPLE}.")
            return
        inputs = random_inputs(network, shapes)
        expected = bind(symbol, network.arrays, shapes)(inputs)
    except (mx.MXNetError, RuntimeError, ValueError) as error:
        cause = str(error).strip().rpartition("\n")[2]
        warn(f"The outputs were not compared, because MXNet cannot run this model here: {cause}")
        return
    if not all(np.isfinite(output).any() for output in expected):
        warn("The outputs were not compared, because on a random input one of MXNet's holds no finite number.")
        return
    gap = difference(torch_outputs(module, inputs), expected)
    if gap > 10 * TOLERANCE:
        raise Failed(f"PyTorch differs from MXNet by {gap:.1e} of the largest output, so nothing was written.")
    _say_difference(f"On random {_shown(shapes)}, PyTorch differs from MXNet", gap)


def _say_difference(subject: str, gap: float) -> None:
    if gap <= TOLERANCE:
        say(f"{subject} by {gap:.1e} of the largest output.")
    else:
        warn(f"{subject} by {gap:.1e} of the largest output, which is more than usual. Compare them on your own data.")


def _shown(shapes: dict[str, tuple]) -> str:
    return " ".join(f"{name}:{'x'.join(map(str, shape))}" for name, shape in shapes.items())
