"""Trial runs of a converted model: which shapes it takes, inputs to try it on, and how far two answers differ."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from .module import model_class
from .source import Program
from .translate import Network

Shapes = dict[str, tuple[int, ...]]  # by input, in the order of the module's arguments
Inputs = dict[str, np.ndarray]

TOLERANCE = 1e-4  # of the largest output
MAX_ELEMENTS = 2**29  # in one tensor of a trial: 2 GB


class _SizeLimit(TorchFunctionMode):
    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **kwargs or {})
        if isinstance(result, Tensor) and result.numel() > MAX_ELEMENTS:
            raise ValueError(f"it would make a tensor of {result.numel():,} numbers")
        return result


class DryRun:
    """The model on torch's meta device, which works out shapes and allocates nothing."""

    def __init__(self, program: Program) -> None:
        with torch.device("meta"):
            self.module = model_class(program)().eval()

    def why_unfit(self, shapes: Shapes) -> str:
        """Empty if the model takes inputs of these shapes."""
        try:
            with torch.no_grad(), _SizeLimit():
                self.module(*(torch.empty(shape, device="meta") for shape in shapes.values()))
        except (RuntimeError, ValueError, IndexError, TypeError, AssertionError, ArithmeticError) as error:
            return str(error).partition("\n")[0].rstrip(".") or type(error).__name__
        return ""


def random_inputs(network: Network, shapes: Shapes) -> Inputs:
    """Whole numbers for an input that is used as indices or lengths, and normal noise for any other."""
    whole: dict[int, range] = {}
    for index, step in reversed(network.steps.items()):
        for place in step.used_inputs:
            if values := step.whole_numbers.get(place, None if step.weights else whole.get(index)):
                whole[step.node.inputs[place].node] = values
    random = np.random.default_rng(0)
    inputs = {}
    for index, (name, shape) in zip(network.inputs, shapes.items(), strict=True):
        if values := whole.get(index):
            inputs[name] = random.integers(values.start, values.stop, shape).astype(np.float32)
        else:
            inputs[name] = random.standard_normal(shape, np.float32)
    return inputs


def torch_outputs(module: nn.Module, inputs: Inputs) -> list[np.ndarray]:
    with torch.no_grad():
        outputs = module(*map(torch.tensor, inputs.values()))
    return [output.detach().numpy() for output in (outputs if isinstance(outputs, tuple) else [outputs])]


def difference(found: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> float:
    """The largest difference in any output, as a share of that output's largest value."""
    if [each.shape for each in found] != [each.shape for each in expected]:
        return math.inf
    worst = 0.0
    for ours, theirs in zip(found, expected, strict=True):
        is_finite = np.isfinite(theirs)
        if not np.array_equal(ours[~is_finite], theirs[~is_finite], equal_nan=True):
            return math.inf
        gap = np.abs(ours[is_finite].astype(np.float64) - theirs[is_finite]).max(initial=0)
        if not np.isfinite(gap):
            return math.inf
        worst = max(worst, gap / max(float(np.abs(theirs[is_finite]).max(initial=0)), 1e-30))
    return float(worst)
