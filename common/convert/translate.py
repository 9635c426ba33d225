"""Takes each node of a symbol to its operator's function, and lists every node that cannot be converted."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..console import counted, listing, shorten
from ..errors import UserError, require, suggestion
from .attributes import Unsupported
from .operators import OPERATORS, arithmetic, shapes
from .params import HOW_TO_EXPORT, packed_gates, read_params
from .step import MissingWeight, Result, Step, Weight
from .symbol import Edge, read_symbol

WEIGHT_NAME = re.compile(r".*_(weight|bias|gamma|beta|(moving|running)_(mean|var))")
# MXNet's arithmetic on integers rounds at every step, so integers may only be moved about, cast, or used as indices.
MOVES_VALUES = {*shapes.OPERATORS, "slice", "slice_axis", "SliceChannel", "BlockGrad", "_copy"}
# One row may stand for a batch of equal rows in these, as the first state of an unrolled RNN does.
TREATS_ROWS_ALIKE = {*arithmetic.OF_ONE_INPUT, "FullyConnected", "Convolution", "Activation", "Dropout", "SliceChannel"}


@dataclass
class Network:
    """The part of a symbol that its outputs depend on. Steps are keyed by their node's place in the file."""

    steps: dict[int, Step]
    inputs: list[int]
    outputs: list[Edge]
    arrays: dict[str, np.ndarray]

    @property
    def input_names(self) -> list[str]:
        return [self.steps[index].node.name for index in self.inputs]


def translate(
    symbol_path: Path, params_path: Path, input_names: Collection[str] = (), end_at: Collection[str] = ()
) -> Network:
    """`input_names` are inputs even if the .params file has arrays of those names, and so is `data`.

    The nodes that `end_at` names, if any, replace the symbol's outputs.
    """
    if not symbol_path.exists():
        raise UserError(f"{symbol_path} does not exist. Is {params_path} all that was saved? {HOW_TO_EXPORT}")
    symbol = read_symbol(symbol_path)
    saved = read_params(params_path)
    arrays = {re.sub("^(arg|aux):", "", name): array for name, array in saved.items()}
    absent = {node.name for node in symbol.nodes if node.is_variable} - set(arrays)
    arrays |= {name: array for name in absent if (array := packed_gates(name, arrays)) is not None}
    arrays = {name: array for name, array in arrays.items() if name not in ("data", *input_names)}

    every_step: list[Step] = []
    for node in symbol.nodes:
        step = Step(node, [every_step[edge.node] for edge in node.inputs], arrays)
        _convert(step, input_names)
        every_step.append(step)
    outputs = [edge for name in end_at for edge in _outputs_of(name, every_step)] or symbol.outputs
    steps = _needed(every_step, outputs)
    for edge in outputs:
        if steps[edge.node].result.lacks_batch:
            steps[edge.node].problems.append(Unsupported("it is an output whose size only MXNet can infer"))
    for edge in [*outputs, *(step.node.inputs[place] for step in steps.values() for place in step.used_inputs)]:
        if edge.output >= steps[edge.node].result.outputs and not steps[edge.node].problems:
            steps[edge.node].problems.append(Unsupported(f"its output number {edge.output} is not implemented"))

    is_export = any(name.startswith(("arg:", "aux:")) for name in saved)
    if problems := _report(list(steps.values()), params_path, is_export):
        raise UserError(f"{symbol_path} cannot be converted:\n" + "\n".join(f"  {line}" for line in problems))
    network = Network(steps, _inputs(steps), outputs, arrays)
    require(network.inputs, f"{symbol_path} has no input: {params_path} holds an array for each of its variables.")
    require(len(set(network.input_names)) == len(network.inputs), f"Two inputs of {symbol_path} have the same name.")
    return network


def _convert(step: Step, input_names: Collection[str]) -> None:
    try:
        if step.node.is_variable:
            step.result = _variable(step, input_names)
        elif step.node.operator in OPERATORS:
            step.result = _with_kind_of_inputs(step, OPERATORS[step.node.operator](step))
            step.attributes.refuse_unread()
        else:
            raise Unsupported("the operator is not implemented")
    except Unsupported as problem:
        step.problems.append(problem)
        step.used_inputs = set(range(len(step.inputs)))  # so that the problems before it are listed too
    step.problems += map(Unsupported, step.attributes.refused)


def _variable(step: Step, input_names: Collection[str]) -> Result:
    name = step.node.name
    if name not in step.arrays:
        if WEIGHT_NAME.fullmatch(name) and name not in input_names:
            raise MissingWeight(name)
        return Result("")
    array = step.named_weight(name).array
    is_integer = step.arrays[name].dtype.kind != "f"
    step.weights = {"": Weight(array, name, is_integer or step.node.is_frozen)}
    return Result("", array.ndim, is_integer=is_integer)


def _with_kind_of_inputs(step: Step, result: Result) -> Result:
    """Carries `is_integer` and `lacks_batch` forward, and refuses an operator that would go wrong with either."""
    operator = step.node.operator
    used = {place: step.inputs[place].result for place in step.used_inputs}
    if any(value.is_integer for place, value in used.items() if place not in step.whole_numbers):
        if operator in MOVES_VALUES:
            result = result._replace(is_integer=step.inputs[0].result.is_integer)
        elif operator.lower() != "cast":
            raise Unsupported("arithmetic on integers is not implemented")
    if any(value.lacks_batch for value in used.values()):
        if operator not in TREATS_ROWS_ALIKE and operator not in arithmetic.OF_SAME_SHAPE:
            raise Unsupported("one of its inputs has a size that only MXNet can infer")
        result = result._replace(lacks_batch=operator in TREATS_ROWS_ALIKE or all(v.lacks_batch for v in used.values()))
    return result


def _outputs_of(name: str, steps: list[Step]) -> list[Edge]:
    """Takes a node's name as it is, with the `_output` that MXNet adds, or without the `_fwd` that Gluon adds."""
    names = {index: step.node.name for index, step in enumerate(steps) if not step.node.is_variable}
    found = [index for index, each in names.items() if name in (each, f"{each}_output", each.removesuffix("_fwd"))]
    require(found, f"The symbol has no operator named {name} to end at.{suggestion(name, names.values())}")
    require(len(found) == 1, f"The symbol has {len(found)} nodes named {name}. Rename one in the JSON to end at it.")
    return [Edge(found[0], output) for output in range(steps[found[0]].result.outputs)]


def _needed(steps: list[Step], outputs: list[Edge]) -> dict[int, Step]:
    """Leaves out the labels of loss heads, and the variables that became a layer's weights."""
    needed = {edge.node for edge in outputs}
    for index in reversed(range(len(steps))):
        if index in needed:
            needed.update(steps[index].node.inputs[place].node for place in steps[index].used_inputs)
    return {index: steps[index] for index in sorted(needed)}


def _inputs(steps: dict[int, Step]) -> list[int]:
    """In the order of list_arguments(). Gluon numbers them data0, data1 and so on, in the order of the call."""
    names = {index: step.node.name for index, step in steps.items() if step.node.is_variable and not step.weights}
    if all(re.fullmatch("data[0-9]{1,4}", name) for name in names.values()):
        return sorted(names, key=lambda index: int(names[index].removeprefix("data")))
    return list(names)


def _report(steps: list[Step], params_path: Path, is_export: bool) -> list[str]:
    lines = []
    missing = set()
    for step in steps:
        for problem in step.problems:
            if isinstance(problem, MissingWeight):
                missing.add(str(problem))
            else:
                lines.append(f"{shorten(step.node.name)} ({shorten(step.node.operator)}): {problem}")
    if lines:
        lines.append("To convert only what comes before these, name its last nodes with --end-at (end_at in Python).")
    if missing:
        advice = "Are the two files of the same model?" if is_export else HOW_TO_EXPORT
        lines.append(f"{params_path} lacks {counted(len(missing), 'array')}: {listing(sorted(missing), 5)}. {advice}")
    return lines
