"""Writes a translated network as the text of model.py, and names its weights as that module does."""

import builtins
import inspect
import keyword
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count

import numpy as np
from torch import nn

from ..errors import require
from . import helpers
from .step import Step, Weight
from .symbol import Edge
from .translate import Network

TEMPLATE = '''\
"""A network converted from MXNet. `load()` returns it with its weights, in eval mode."""

{imports}
from pathlib import Path

import torch
{functional}from safetensors.torch import load_file
from torch import Tensor, nn


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
{layers}

    def forward(self, {arguments}) -> {returned}:
{forward}


def load(weights: str | Path = Path(__file__).with_name("model.safetensors")) -> Model:
    model = Model()
    model.load_state_dict(load_file(weights))
    return model.eval()
{helpers}'''
MAX_COPIES = 16  # how many times over the layers may hold the file's weights


@dataclass
class Program:
    source: str
    weights: dict[str, np.ndarray]  # the module's state_dict


def write_program(network: Network) -> Program:
    layers = _Layers(limit=MAX_COPIES * sum(array.size for array in network.arrays.values()) + 10**6)
    names = _Names(["self", *vars(helpers), *vars(builtins)])
    arguments = [names.new(name) for name in network.input_names]
    forward, outputs = _forward(network, arguments, layers, names)
    returned = "Tensor" if len(outputs) == 1 else "tuple[Tensor, ...]"

    used_helpers = dict.fromkeys(helper for step in network.steps.values() for helper in step.helpers)
    definitions = "".join(f"\n\n{inspect.getsource(helper)}" for helper in used_helpers)
    code = "\n".join([*layers.lines, *forward, definitions])
    imports = {"math.": "import math", "Callable[": "from collections.abc import Callable"}
    source = TEMPLATE.format(
        imports="\n".join(line for use, line in imports.items() if use in code),
        functional="import torch.nn.functional as F\n" if "F." in code else "",
        layers=_indented(layers.lines),
        arguments=", ".join(f"{name}: Tensor" for name in arguments),
        returned=returned,
        forward=_indented([*forward, f"return {', '.join(outputs)}"]),
        helpers=definitions,
    )
    return Program(source.replace("\n\n\nfrom pathlib", "\n\nfrom pathlib"), layers.weights)


def _forward(network: Network, arguments: list[str], layers: "_Layers", names: "_Names") -> tuple[list[str], list[str]]:
    """The lines of `forward`, and its outputs. A variable is used again once its value is no longer needed."""
    last_use = {step.node.inputs[place]: index for index, step in network.steps.items() for place in step.used_inputs}
    values = {Edge(index, 0): name for index, name in zip(network.inputs, arguments, strict=True)}
    outputs = set(network.outputs)
    temporaries: dict[Edge, str] = {}
    free: list[str] = []
    lines = []
    for index, step in network.steps.items():
        if step.node.is_variable:
            if step.weights:
                values[Edge(index, 0)] = layers.add_parameter(step)
            continue
        operands = [values[edge] if place in step.used_inputs else "" for place, edge in enumerate(step.node.inputs)]
        layer = layers.add_layer(step) if step.constructor else ""
        code = step.result.code.format(*operands, layer=layer, device=f"{arguments[0]}.device")
        for edge in reversed(step.node.inputs):
            if edge in temporaries and last_use[edge] == index:
                free.append(temporaries.pop(edge))
        edges = [Edge(index, output) for output in range(step.result.outputs)]
        for edge in edges:
            if edge in outputs:
                values[edge] = names.new(step.node.name)
            elif edge in last_use:
                values[edge] = temporaries[edge] = free.pop() if free else names.new("x")
        lines.append(f"{step.result.targets.format(*(values.get(edge, '_') for edge in edges))} = {code}")
    return lines, [values[edge] for edge in network.outputs]


class _Names:
    """Makes distinct identifiers out of a file's names, keeping only ASCII letters, digits and underscores."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self.taken = {*reserved, *keyword.kwlist}
        self.numbers: dict[str, count[int]] = {}

    def new(self, wanted: str) -> str:
        stem = re.sub("[^A-Za-z0-9]+", "_", wanted.removesuffix("_fwd"))[-80:].strip("_")
        if not stem[:1].isalpha():
            stem = f"node{stem}"
        name = stem
        numbers = self.numbers.setdefault(stem, count(1))
        while name in self.taken:
            name = f"{stem}{next(numbers)}" if stem == "x" else f"{stem}_{next(numbers)}"
        self.taken.add(name)
        return name


class _Layers:
    """The lines of `__init__`. What MXNet shares stays shared, so that training keeps it equal."""

    def __init__(self, limit: int) -> None:
        self.lines: list[str] = []
        self.weights: dict[str, np.ndarray] = {}
        self.names = _Names(dir(nn.Module()))
        self.room = limit
        self.layers: dict[tuple[str, ...], str] = {}  # by constructor and the sources of its weights
        self.owners: dict[tuple[str, tuple[int, ...]], str] = {}  # by a weight's source and shape

    def add_layer(self, step: Step) -> str:
        key = (step.constructor, *(weight.source for weight in step.weights.values()))
        if not step.weights or key not in self.layers:
            name = self.layers[key] = self.names.new(step.node.name)
            self.lines.append(f"self.{name} = {step.constructor}")
            for part, weight in step.weights.items():
                self._add_weight(f"{name}.{part}", weight)
        return f"self.{self.layers[key]}"

    def add_parameter(self, step: Step) -> str:
        name = self.names.new(step.node.name)
        weight = step.weights[""]
        self.lines.append(f"self.{name} = nn.Parameter(torch.zeros({weight.array.shape}))")
        self._add_weight(name, weight)
        return f"self.{name}"

    def _add_weight(self, path: str, weight: Weight) -> None:
        self.room -= weight.array.size
        require(self.room >= 0, "The symbol uses its weights in so many different layers that they would fill memory.")
        self.weights[path] = weight.array
        owner = self.owners.setdefault((weight.source, weight.array.shape), path)
        if weight.source and owner != path and not ("running_" in path or "running_" in owner):
            self.lines.append(f"self.{path} = self.{owner}")
        elif weight.is_frozen:
            self.lines.append(f"self.{path}.requires_grad_(False)")


def _indented(lines: list[str]) -> str:
    return "\n".join(f"        {line}" for line in lines)
