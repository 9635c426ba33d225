"""The fused RNN, and the operators for sequences of several lengths."""

from itertools import product

import numpy as np

from .. import helpers
from ..attributes import Unsupported
from ..step import Operators, Result, Step, Weight, call

# The layer, and its number of gates. MXNet and torch keep the gates in the same order.
MODES = {"lstm": ("nn.LSTM", 4), "gru": ("nn.GRU", 3), "rnn_tanh": ("nn.RNN", 1), "rnn_relu": ("nn.RNN", 1)}


def rnn(step: Step) -> Result:
    attributes = step.attributes
    mode = attributes.choice("mode", MODES)
    width = attributes.integer("state_size", low=1)
    layers = attributes.integer("num_layers", low=1, high=1000)
    is_bidirectional = attributes.flag("bidirectional")
    dropout = attributes.number("p", 0.0, 0, 1)
    gives_states = attributes.flag("state_outputs")
    attributes.require_unset("projection_size", "use_sequence_length")
    for name in ("lstm_state_clip_min", "lstm_state_clip_max"):
        if attributes.number(name, None) is not None:
            attributes.refuse(name)
    attributes.skip("lstm_state_clip_nan")  # only for a state that is clipped
    attributes.skip("pkeep_", "lstm_q_")  # old versions saved these, which follow from p and mode

    kind, gates = MODES[mode]
    weights = _unpack(_stored_weights(step), gates * width, width, layers, is_bidirectional)
    constructor = call(
        kind,
        weights["weight_ih_l0"].array.shape[1],
        width,
        num_layers=layers,
        nonlinearity='"relu"' if mode == "rnn_relu" else None,
        dropout=dropout if dropout and layers > 1 else None,
        bidirectional=is_bidirectional or None,
    )
    code = step.layer(constructor, step.input(), *_first_state(step, mode), **weights)
    if not gives_states:
        return Result(code, 3, targets="{0}, _")
    return Result(code, 3, 3, "{0}, ({1}, {2})") if mode == "lstm" else Result(code, 3, 2, "{0}, {1}")


def _first_state(step: Step, mode: str) -> list[str]:
    """The layer's second argument; none for zeros, with which torch starts anyway."""
    places = [2, 3] if mode == "lstm" else [2]
    if all(step.source(place).node.operator == "_zeros" for place in places):
        return []
    states = ", ".join(f"{step.input(place)}.contiguous()" for place in places)
    return [f"({states})" if mode == "lstm" else states]


def _stored_weights(step: Step) -> list[Weight]:
    """One stored vector, or the arrays that Gluon flattens and joins into one."""
    joined = step.source(1)
    if joined.node.operator not in ("_rnn_param_concat", "Concat"):
        return [step.weight(1, None)]
    are_flattened = all(part.node.operator == "Reshape" and part.result.rank == 1 for part in joined.inputs)
    if not are_flattened or joined.problems or any(part.problems for part in joined.inputs):
        raise Unsupported("its weights are computed by the network, which is not implemented")
    parts = [part.weight(0) for part in joined.inputs]
    if len({part.source for part in parts}) < len(parts):
        raise Unsupported("it uses one array for several of its weights, which is not implemented")
    return parts


def _unpack(parts: list[Weight], rows: int, width: int, layers: int, is_bidirectional: bool) -> dict[str, Weight]:
    """End to end, the parts hold every layer's matrices, and then every layer's biases."""
    flat = np.concatenate([part.array.ravel() for part in parts])
    is_frozen = np.concatenate([np.full(part.array.size, part.is_frozen) for part in parts])
    source = " ".join(part.source for part in parts)
    directions = ["", "_reverse"] if is_bidirectional else [""]
    later_inputs = width * len(directions)
    columns, remainder = divmod(flat.size, rows * len(directions))
    first_inputs = columns - layers * (width + 2) - (layers - 1) * later_inputs
    if remainder or first_inputs < 1:
        raise Unsupported(f"its {flat.size:,} weights do not fit its state_size and num_layers")
    weights = {}
    start = 0
    for kind, layer, direction, side in product(["weight", "bias"], range(layers), directions, ["ih", "hh"]):
        inputs = later_inputs if layer else first_inputs
        shape = (rows,) if kind == "bias" else (rows, inputs if side == "ih" else width)
        end = start + int(np.prod(shape))
        array = flat[start:end].reshape(shape)
        frozen = bool(is_frozen[start:end].all())
        weights[f"{kind}_{side}_l{layer}{direction}"] = Weight(array, f"{source} {start}:{end}", frozen)
        start = end
    return weights


def sequence_mask(step: Step) -> Result:
    value = step.attributes.number("value", 0.0)
    axis = step.attributes.integer("axis", 0, 0, 1)
    if not step.attributes.flag("use_sequence_length"):
        return step.same_rank(step.input())
    return step.same_rank(step.helper(helpers.sequence_mask, step.input(), step.lengths(1), value, axis))


def sequence_last(step: Step) -> Result:
    axis = step.attributes.integer("axis", 0, 0, 1)
    rank = step.rank()
    if not step.attributes.flag("use_sequence_length"):
        return Result(f"{step.input()}.select({axis}, -1)", rank and rank - 1)
    return Result(step.helper(helpers.sequence_last, step.input(), step.lengths(1), axis), rank and rank - 1)


def sequence_reverse(step: Step) -> Result:
    step.attributes.integer("axis", 0, 0, 0)
    if not step.attributes.flag("use_sequence_length"):
        return step.same_rank(f"{step.input()}.flip(0)")
    return step.same_rank(step.helper(helpers.sequence_reverse, step.input(), step.lengths(1)))


OPERATORS: Operators = {
    "RNN": rnn,
    "SequenceMask": sequence_mask,
    "SequenceLast": sequence_last,
    "SequenceReverse": sequence_reverse,
}
