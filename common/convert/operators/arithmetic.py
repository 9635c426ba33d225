"""Arithmetic on each element, reductions, products of matrices, constants and casts."""

from functools import partial

from .. import helpers
from ..attributes import Unsupported
from ..step import Operators, Result, Step, call, literal

TORCH_FUNCTIONS = "abs sign ceil floor trunc square sqrt rsqrt exp expm1 log log2 log10 log1p erf reciprocal negative"
TORCH_FUNCTIONS += " sin cos tan arcsin arccos arctan sinh cosh tanh sigmoid relu zeros_like ones_like"
UNARY = {name: f"torch.{name}({{0}})" for name in TORCH_FUNCTIONS.split()} | {
    "fix": "torch.trunc({0})",
    "round": "torch.trunc({0}) + torch.trunc(2 * torch.frac({0}))",  # halves go away from zero
    "softsign": "F.softsign({0})",
    "logical_not": "({0} == 0).float()",
    "_contrib_div_sqrt_dim": "{0} / {0}.shape[-1] ** 0.5",
    "BlockGrad": "{0}.detach()",
    "stop_gradient": "{0}.detach()",
    "identity": "{0}",
    "_copy": "{0}",
}
COMPARISONS = {"equal": "==", "not_equal": "!=", "greater": ">", "greater_equal": ">=", "lesser": "<"}
COMPARISONS |= {"lesser_equal": "<="}
# By the names of the operators that broadcast, less their `broadcast_`.
BINARY = {name: f"({{0}} {sign} {{1}}).float()" for name, sign in COMPARISONS.items()} | {
    "add": "{0} + {1}",
    "plus": "{0} + {1}",
    "sub": "{0} - {1}",
    "minus": "{0} - {1}",
    "mul": "{0} * {1}",
    "div": "{0} / {1}",
    "power": "{0} ** {1}",
    "maximum": "torch.maximum({0}, {1})",
    "minimum": "torch.minimum({0}, {1})",
    "logical_and": "(({0} != 0) & ({1} != 0)).float()",
    "logical_or": "(({0} != 0) | ({1} != 0)).float()",
}
SAME_SHAPE = {f"_{name}": code for name, code in BINARY.items()}
SAME_SHAPE |= {f"elemwise_{name}": BINARY[name] for name in ("add", "sub", "mul", "div")}
WITH_SCALAR = {name: BINARY[name] for name in [*COMPARISONS, "plus", "minus", "mul", "div", "power"]} | {
    "rminus": "{1} - {0}",
    "rdiv": "{1} / {0}",
    "rpower": "torch.pow({1}, {0})",
    "maximum": "{0}.clamp(min={1})",
    "minimum": "{0}.clamp(max={1})",
}
# Older files have _Plus for _plus, and _PlusScalar for _plus_scalar.
OLD_NAMES = ["Plus", "Minus", "Mul", "Div", "Power", "Maximum", "Minimum"]
OLD_SCALAR_NAMES = [*OLD_NAMES, "RMinus", "RDiv", "RPower"]
REDUCTIONS = {"sum": "sum", "sum_axis": "sum", "mean": "mean", "max": "amax", "max_axis": "amax", "min": "amin"}
REDUCTIONS |= {"min_axis": "amin"}


def unary(code: str, step: Step) -> Result:
    return step.same_rank(code.format(step.input()))


def binary(code: str, step: Step) -> Result:
    first = step.rank(0)
    second = step.rank(1)
    return Result(code.format(step.input(0), step.input(1)), max(first, second) if first and second else None)


def binary_of_same_shape(code: str, step: Step) -> Result:
    return Result(code.format(step.input(0), step.input(1)), step.rank(0) or step.rank(1))


def with_scalar(code: str, step: Step) -> Result:
    step.attributes.skip("is_int")  # it matters only to arrays of integers
    return step.same_rank(code.format(step.input(), literal(step.attributes.number("scalar"))))


def add_all(step: Step) -> Result:
    return step.same_rank(" + ".join(step.all_inputs()))


def clip(step: Step) -> Result:
    low = step.attributes.number("a_min")
    return step.same_rank(call(f"{step.input()}.clamp", low, step.attributes.number("a_max", low=low)))


def where(step: Step) -> Result:
    condition = step.input(0)
    x = step.input(1)
    y = step.input(2)
    if not step.rank(0) or step.rank(0) != step.rank(1):  # a condition of one axis chooses whole rows
        condition = f"{condition}.reshape({condition}.shape + (1,) * ({x}.ndim - {condition}.ndim))"
    return Result(f"torch.where({condition} != 0, {x}, {y})", step.rank(1))


def reduction(function: str, step: Step) -> Result:
    axes = step.attributes.axes("axis", ())
    rank = step.rank()
    keepdim = step.attributes.flag("keepdims")
    exclude = step.attributes.flag("exclude")
    if axes and not exclude and keepdim:
        return Result(call(f"{step.input()}.{function}", axes, keepdim=True), rank)
    if axes and not exclude and rank and rank > len(axes):
        return Result(call(f"{step.input()}.{function}", axes), rank - len(axes))
    code = step.helper(helpers.reduce, f"torch.{function}", step.input(), axes, keepdim=keepdim, exclude=exclude)
    return Result(code, rank if keepdim else None)


def norm(step: Step) -> Result:
    order = step.attributes.integer("ord", 2, 1, 2)
    axes = step.attributes.axes("axis", ())
    step.attributes.option("out_dtype", "float32")
    keepdim = step.attributes.flag("keepdims")
    code = call("torch.linalg.vector_norm", step.input(), order, dim=axes or None, keepdim=keepdim)
    return Result(call("torch.atleast_1d", code))


def arg_extreme(step: Step) -> Result:
    code = call(
        f"{step.input()}.{step.node.operator}", step.attributes.axis(), keepdim=step.attributes.flag("keepdims")
    )
    return Result(f"torch.atleast_1d({code}).float()")


def dot(step: Step) -> Result:
    a = _factor(step, 0, "transpose_a", "movedim(0, -1)")
    b = _factor(step, 1, "transpose_b", "movedim(-1, 0)")
    return Result(f"torch.atleast_1d(torch.tensordot({a}, {b}, dims=1))")


def batch_dot(step: Step) -> Result:
    a = _factor(step, 0, "transpose_a", "transpose(-1, -2)")
    b = _factor(step, 1, "transpose_b", "transpose(-1, -2)")
    return step.same_rank(f"{a} @ {b}")


def _factor(step: Step, index: int, flag: str, transposing: str) -> str:
    step.attributes.option("forward_stype", "default")
    return f"{step.input(index)}.{transposing}" if step.attributes.flag(flag) else step.input(index)


def cast(step: Step) -> Result:
    """The converted model computes in float32, so a cast only rounds."""
    dtype = step.attributes.choice("dtype", ["float32", "float16", "int32", "int64"])
    code = step.input() if dtype == "float32" else f"{step.input()}.to(torch.{dtype})"
    if dtype.startswith("int"):
        return Result(code, step.rank(), is_integer=True)
    return step.same_rank(f"{code}.float()")


def filled(value: float | None, step: Step) -> Result:
    """A size of 0 is the batch size, which MXNet infers. Here it is 1, and broadcasts."""
    shape = step.attributes.integers("shape", low=0)
    value = step.attributes.number("value") if value is None else value
    _read_type_and_device(step)
    code = call("torch.full", tuple(size or 1 for size in shape), value, device="{device}")
    return Result(code, len(shape), lacks_batch=0 in shape)


def arange(step: Step) -> Result:
    start = step.attributes.number("start", 0.0)
    stop = step.attributes.number("stop", None)
    jump = step.attributes.number("step", 1.0)
    repeat = step.attributes.integer("repeat", 1, 1)
    step.attributes.require_unset("infer_range")
    _read_type_and_device(step)
    limits = (0.0, start, jump) if stop is None else (start, stop, jump)
    # With other fractions, the length would depend on how they are rounded.
    if not jump or not all((number * 1024).is_integer() for number in limits):
        raise Unsupported("a range with these limits or this step is not implemented")
    code = call("torch.arange", *limits, device="{device}")
    return Result(code if repeat == 1 else f"{code}.repeat_interleave({repeat})", 1)


def arange_like(step: Step) -> Result:
    start = step.attributes.number("start", 0.0, -1e38, 1e38)
    jump = step.attributes.number("step", 1.0, -1e38, 1e38)
    x = step.input()
    axis = step.attributes.axis("axis", None)
    step.attributes.option("repeat", "1")
    step.attributes.skip("ctx")
    if axis is None:
        return step.same_rank(f"{start} + {jump} * torch.arange({x}.numel(), device={x}.device).reshape({x}.shape)")
    return Result(f"{start} + {jump} * torch.arange({x}.shape[{axis}], device={x}.device)", 1)


def _read_type_and_device(step: Step) -> None:
    step.attributes.option("dtype", "float32", "0")
    step.attributes.skip("ctx")


OF_SAME_SHAPE: Operators = {
    **{name: partial(binary_of_same_shape, code) for name, code in SAME_SHAPE.items()},
    **{f"_{name}": partial(binary_of_same_shape, BINARY[name.lower()]) for name in OLD_NAMES},
    "add_n": add_all,
    "ElementWiseSum": add_all,
    "where": where,
}
OF_ONE_INPUT: Operators = {
    **{name: partial(unary, code) for name, code in UNARY.items()},
    **{f"_{name}_scalar": partial(with_scalar, code) for name, code in WITH_SCALAR.items()},
    **{f"_{name}Scalar": partial(with_scalar, WITH_SCALAR[name.lower()]) for name in OLD_SCALAR_NAMES},
    "clip": clip,
}
OPERATORS: Operators = {
    **OF_SAME_SHAPE,
    **OF_ONE_INPUT,
    **{f"broadcast_{name}": partial(binary, code) for name, code in BINARY.items()},
    **{name: partial(reduction, function) for name, function in REDUCTIONS.items()},
    "norm": norm,
    "argmax": arg_extreme,
    "argmin": arg_extreme,
    "dot": dot,
    "batch_dot": batch_dot,
    "Cast": cast,
    "cast": cast,
    "_zeros": partial(filled, 0.0),
    "_ones": partial(filled, 1.0),
    "_full": partial(filled, None),
    "_arange": arange,
    "_contrib_arange_like": arange_like,
}
