"""Reshaping, reordering, joining and repeating."""

from .. import helpers
from ..attributes import Unsupported
from ..step import Operators, Result, Step, call
from .layers import flattened


def reshape(step: Step) -> Result:
    attributes = step.attributes
    x = step.input()
    codes = attributes.integers("shape", (), -4)
    reverse = attributes.flag("reverse")
    old_codes = attributes.integers("target_shape", (), 0)
    keeps_batch = attributes.flag("keep_highest")
    if not codes:  # in the oldest form, 0 is the size to infer
        if not old_codes:
            raise Unsupported("it has no shape")
        codes = tuple(size or -1 for size in old_codes)
        reverse = False
        if keeps_batch:
            codes = (0, *codes[1:])
    if _infers_too_late(codes[::-1] if reverse else codes):
        attributes.refuse("shape")
    rank = None if -2 in codes else len(codes) - codes.count(-4)
    if reverse or min(codes) < -1:
        return Result(step.helper(helpers.reshape, x, codes, reverse=reverse or None), rank)
    return Result(call(f"{x}.reshape", *(code or f"{x}.shape[{axis}]" for axis, code in enumerate(codes))), rank)


def _infers_too_late(codes: tuple[int, ...]) -> bool:
    """After a -2 or a -4 and its two sizes, MXNet puts the size that it infers for a -1 on the wrong axis."""
    remaining = list(codes)
    is_shifted = False
    while remaining:
        code = remaining.pop(0)
        if code == -1 and is_shifted:
            return True
        is_shifted = is_shifted or code in (-2, -4)
        if code == -4:
            del remaining[:2]
    return False


def reshape_like(step: Step) -> Result:
    names = ["lhs_begin", "lhs_end", "rhs_begin", "rhs_end"]
    begin, end, like_begin, like_end = limits = [step.attributes.axis(name, None) for name in names]
    x = step.input(0)
    like = step.input(1)
    if all(limit is None for limit in limits):
        return Result(f"{x}.reshape({like}.shape)", step.rank(1))
    after = "" if end is None else f" + {x}.shape[{end}:]"
    return Result(f"{x}.reshape({x}.shape[:{begin or 0}] + {like}.shape[{like_begin}:{like_end}]{after})")


def flatten(step: Step) -> Result:
    return Result(flattened(step), 2)


def transpose(step: Step) -> Result:
    x = step.input()
    axes = step.attributes.axes("axes", ())
    return Result(call(f"{x}.permute", *axes or [f"*reversed(range({x}.ndim))"]), len(axes) or step.rank())


def swap_axes(step: Step) -> Result:
    first = step.attributes.axis("dim1", 0)
    second = step.attributes.axis("dim2", 0)
    return step.same_rank(call(f"{step.input()}.transpose", first, second))


def expand_dims(step: Step) -> Result:
    rank = step.rank()
    return Result(call(f"{step.input()}.unsqueeze", step.attributes.axis()), rank and rank + 1)


def squeeze(step: Step) -> Result:
    axes = step.attributes.axes("axis", ())
    rank = step.rank()
    code = call(f"{step.input()}.squeeze", *axes)
    if axes and rank and rank > len(axes):
        return Result(code, rank - len(axes))
    return Result(call("torch.atleast_1d", code))


def concat(step: Step) -> Result:
    code = call("torch.cat", f"[{', '.join(step.all_inputs())}]", dim=step.attributes.axis("dim", 1))
    return Result(code, next((source.result.rank for source in step.inputs if source.result.rank), None))


def stack(step: Step) -> Result:
    code = call("torch.stack", f"[{', '.join(step.all_inputs())}]", dim=step.attributes.axis("axis", 0))
    rank = step.rank()
    return Result(code, rank and rank + 1)


def tile(step: Step) -> Result:
    repeats = step.attributes.integers("reps", low=1)
    rank = step.rank()
    return Result(call(f"{step.input()}.tile", repeats), rank and max(rank, len(repeats)))


def repeat(step: Step) -> Result:
    count = step.attributes.integer("repeats", low=1)
    axis = step.attributes.axis("axis", None)
    return Result(call(f"{step.input()}.repeat_interleave", count, dim=axis), 1 if axis is None else step.rank())


def flip(step: Step) -> Result:
    return step.same_rank(call(f"{step.input()}.flip", *step.attributes.axes("axis")))


def broadcast_to(step: Step) -> Result:
    shape = step.attributes.integers("shape", low=0)
    return Result(call(f"{step.input()}.expand", *(size or -1 for size in shape)), len(shape))


def broadcast_axis(step: Step) -> Result:
    axes = step.attributes.axes("axis")
    return step.same_rank(
        step.helper(helpers.expand, step.input(), axes, step.attributes.per_axis("size", len(axes), 1, 1))
    )


def broadcast_like(step: Step) -> Result:
    axes = step.attributes.axes("lhs_axes", ())
    like_axes = step.attributes.axes("rhs_axes", ())
    x = step.input(0)
    like = step.input(1)
    if len(axes) != len(like_axes):
        raise Unsupported("lhs_axes and rhs_axes differ in length")
    if not axes:
        return step.same_rank(f"{x}.expand_as({like})")
    sizes = ", ".join(f"{like}.shape[{axis}]" for axis in like_axes)
    return step.same_rank(step.helper(helpers.expand, x, axes, f"({sizes},)"))


OPERATORS: Operators = {
    "Reshape": reshape,
    "reshape": reshape,
    "reshape_like": reshape_like,
    "Flatten": flatten,
    "flatten": flatten,
    "transpose": transpose,
    "SwapAxis": swap_axes,
    "swapaxes": swap_axes,
    "expand_dims": expand_dims,
    "squeeze": squeeze,
    "Concat": concat,
    "concat": concat,
    "_rnn_param_concat": concat,
    "stack": stack,
    "tile": tile,
    "repeat": repeat,
    "reverse": flip,
    "flip": flip,
    "broadcast_to": broadcast_to,
    "broadcast_axis": broadcast_axis,
    "broadcast_axes": broadcast_axis,
    "broadcast_like": broadcast_like,
}
