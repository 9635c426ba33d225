"""Slicing, splitting, and looking up by index."""

from itertools import zip_longest

from .. import helpers
from ..attributes import Unsupported
from ..step import Operators, Result, Step, call

MAX_PARTS = 10_000  # each one is a variable in model.py


def slice_axes(step: Step) -> Result:
    begins, ends, jumps = (step.attributes.optional_integers(name) for name in ("begin", "end", "step"))
    if not begins or len(ends) != len(begins) or len(jumps) not in (0, len(begins)) or 0 in jumps:
        raise Unsupported("begin, end and step do not describe a slice")
    code = step.input()
    ranges = []
    for axis, (begin, end, jump) in enumerate(zip_longest(begins, ends, jumps)):
        if jump and jump < 0:
            code = step.helper(helpers.slice_backwards, code, axis, begin, end, jump)
            ranges.append(":")
        else:
            ranges.append(_range(begin, end, jump))
    return step.same_rank(f"{code}[{', '.join(ranges)}]")


def slice_axis(step: Step) -> Result:
    axis = step.attributes.axis()
    chosen = _range(step.attributes.integer("begin"), step.attributes.integer("end", None))
    whole_axes = [":" for _ in range(axis if axis >= 0 else -axis - 1)]
    ranges = [*whole_axes, chosen] if axis >= 0 else ["...", chosen, *whole_axes]
    return step.same_rank(f"{step.input()}[{', '.join(ranges)}]")


def _range(begin: int | None, end: int | None, jump: int | None = None) -> str:
    text = f"{begin or ''}:{'' if end is None else end}"
    return text if jump in (None, 1) else f"{text}:{jump}"


def slice_like(step: Step) -> Result:
    axes = step.attributes.axes("axes", ())
    return step.same_rank(step.helper(helpers.slice_like, step.input(0), step.input(1), axes))


def split(step: Step) -> Result:
    count = step.attributes.integer("num_outputs", low=1, high=MAX_PARTS)
    axis = step.attributes.axis("axis", 1)
    rank = step.rank()
    targets = ", ".join(f"{{{index}}}" for index in range(count)) if count > 1 else "({0},)"
    if step.attributes.flag("squeeze_axis"):
        return Result(call(f"{step.input()}.unbind", axis), rank and rank - 1, count, targets)
    return Result(call(f"{step.input()}.chunk", count, dim=axis), rank, count, targets)


def take(step: Step) -> Result:
    axis = step.attributes.axis("axis", 0)
    wraps = _wraps(step)
    return Result(step.helper(helpers.take, step.input(0), step.indices(1, range(2)), axis, wrap=wraps))


def pick(step: Step) -> Result:
    if step.node.attributes.get("axis") == "None":
        step.attributes.refuse("axis")
    axis = step.attributes.axis("axis", -1)
    keepdim = step.attributes.flag("keepdims")
    wraps = _wraps(step)
    return Result(
        step.helper(helpers.pick, step.input(0), step.indices(1, range(2)), axis, keepdim=keepdim, wrap=wraps)
    )


def _wraps(step: Step) -> bool:
    return step.attributes.option("mode", "clip", "wrap") == "wrap"


def one_hot(step: Step) -> Result:
    depth = step.attributes.integer("depth", low=1)
    rank = step.rank()
    on = step.attributes.number("on_value", 1.0)
    off = step.attributes.number("off_value", 0.0)
    step.attributes.option("dtype", "float32")
    # Unlike F.one_hot, it allows an index that is out of range, such as -1 for padding.
    is_hot = f"{step.indices(0, range(depth))}.unsqueeze(-1) == torch.arange({depth}, device={step.input()}.device)"
    return Result(call("torch.where", is_hot, on, off), rank and rank + 1)


OPERATORS: Operators = {
    "slice": slice_axes,
    "crop": slice_axes,
    "slice_axis": slice_axis,
    "slice_like": slice_like,
    "SliceChannel": split,
    "split": split,
    "take": take,
    "pick": pick,
    "one_hot": one_hot,
}
