"""One node on its way to PyTorch: what an operator's function reads, and what it returns."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..console import shorten
from .attributes import Attributes, Unsupported
from .symbol import Node


class Result(NamedTuple):
    """`code` is an expression, in which {0} and {1} stand for the node's inputs and {layer} for its layer."""

    code: str
    rank: int | None = None  # the number of axes, where it is known without the input's shape
    outputs: int = 1
    targets: str = "{0}"  # the left side of the assignment, in which {0} and {1} stand for the outputs
    is_integer: bool = False  # MXNet holds it in an integer type
    lacks_batch: bool = False  # it has one row, where MXNet would infer the batch size


class Weight(NamedTuple):
    array: np.ndarray
    source: str = ""  # weights of the same source are one shared parameter
    is_frozen: bool = False


class MissingWeight(Unsupported):
    """The symbol needs an array that the .params file lacks."""


@dataclass
class Step:
    node: Node
    inputs: list["Step"]
    arrays: dict[str, np.ndarray]  # all of the model's
    result: Result = Result("")
    constructor: str = ""  # of its layer
    weights: dict[str, Weight] = field(default_factory=dict)  # by their names within the layer
    used_inputs: set[int] = field(default_factory=set)  # those that the code refers to
    helpers: list[Callable[..., Any]] = field(default_factory=list)
    whole_numbers: dict[int, range] = field(default_factory=dict)  # what an input of indices or lengths may hold
    problems: list[Unsupported] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.attributes = Attributes(self.node.attributes)

    def source(self, index: int) -> "Step":
        """The step that computes an input."""
        if index >= len(self.inputs):
            raise Unsupported("it has too few inputs")
        return self.inputs[index]

    def input(self, index: int = 0) -> str:
        """What stands for an input in the code."""
        self.source(index)
        self.used_inputs.add(index)
        return f"{{{index}}}"

    def all_inputs(self) -> list[str]:
        count = self.attributes.integer("num_args", len(self.inputs), 1)
        if count != len(self.inputs) or not count:
            raise Unsupported("num_args is not its number of inputs")
        return [self.input(index) for index in range(count)]

    def indices(self, index: int, values: range) -> str:
        """An input that holds whole numbers, which MXNet usually keeps as floats."""
        self.whole_numbers[index] = values
        return f"{self.input(index)}.long()"

    def lengths(self, index: int) -> str:
        return self.indices(index, range(1, 2))  # the one length that fits every sequence

    def rank(self, index: int = 0) -> int | None:
        return self.source(index).result.rank

    def same_rank(self, code: str) -> Result:
        return Result(code, self.rank())

    def has_stored_weights(self) -> bool:
        """False if the network computes them, as in weight normalisation."""
        return all(source.node.is_variable for source in self.inputs[1:])

    def weight(self, index: int, *shape: int | None) -> Weight:
        """An input that is a stored array. `shape`, if given, is what it must have, with None for any size."""
        node = self.source(index).node
        if not node.is_variable:
            raise Unsupported(f"its weight {shorten(node.name)} is computed by the network, which is not implemented")
        return self.named_weight(node.name, *shape)._replace(is_frozen=node.is_frozen)

    def named_weight(self, name: str, *shape: int | None) -> Weight:
        if name not in self.arrays:
            raise MissingWeight(name)
        array = self.arrays[name]
        fits = array.ndim == len(shape) and all(a in (b, None) for a, b in zip(shape, array.shape, strict=True))
        if shape and not fits:
            wanted = ", ".join("any" if size is None else str(size) for size in shape)
            raise Unsupported(f"{shorten(name)} has the shape {array.shape} in the weights, but should have ({wanted})")
        with np.errstate(all="ignore"):
            single = array.astype(np.float32, copy=False)
            if array.dtype != np.float32 and not np.array_equal(single, array, equal_nan=True):
                raise Unsupported(f"{shorten(name)} holds {array.dtype} values, which float32 would round")
        return Weight(single, name)

    def layer(self, constructor: str, *operands: str, **weights: Weight) -> str:
        """Give the node a layer, and return the code that calls it on `operands`, or else on the first input."""
        self.constructor = constructor
        self.weights = weights
        return call("{layer}", *operands or [self.input()])

    def helper(self, definition: Callable[..., Any], *arguments: object, **options: object) -> str:
        """A call of a function or class of helpers.py, which is then copied into model.py."""
        self.helpers.append(definition)
        return call(definition.__name__, *arguments, **options)


Operators = dict[str, Callable[[Step], Result]]


def call(function: str, *arguments: object, **options: object) -> str:
    """The code of a call. Text is taken as code, and an option that is None is left out."""
    given = [f"{name}={literal(value)}" for name, value in options.items() if value is not None]
    return f"{function}({', '.join([*map(literal, arguments), *given])})"


def literal(value: object) -> str:
    if isinstance(value, float) and math.isinf(value):
        return "math.inf" if value > 0 else "-math.inf"
    return str(value)


def unless(default: int, sizes: tuple[int, ...]) -> int | tuple[int, ...] | None:
    """Sizes for a layer as one would write them: one number if they are equal, and none if that is the default."""
    if len(set(sizes)) > 1:
        return sizes
    return None if sizes[0] == default else sizes[0]
