"""Pooling over windows, over the whole map, and to a given size."""

from .. import helpers
from ..step import Operators, Result, Step, call, unless
from .layers import LAYOUTS, read_window

REDUCTIONS = {"max": "amax", "avg": "mean", "sum": "sum"}


def pooling(step: Step) -> Result:
    kind = step.attributes.choice("pool_type", REDUCTIONS, "max")
    counts_padding = step.attributes.flag("count_include_pad", True)
    step.attributes.skip("p_value")  # only for pool_type=lp
    if step.attributes.flag("global_pool"):
        return _global_pooling(step, REDUCTIONS[kind])
    round_up = step.attributes.option("pooling_convention", "valid", "full") == "full"
    kernel, stride, pad = read_window(step)
    axes = len(kernel)
    counts_padding = counts_padding and any(pad)

    # torch limits the padding, and drops a last window that starts beyond the input.
    fits_torch = all(
        2 * margin <= width and not (round_up and jump + margin > width)
        for width, jump, margin in zip(kernel, stride, pad, strict=True)
    )
    options = {"stride": unless(0, stride), "padding": unless(0, pad), "ceil_mode": round_up or None}
    if fits_torch and kind == "max":
        code = step.layer(call(f"nn.MaxPool{axes}d", unless(0, kernel), **options))
    elif fits_torch and kind == "avg" and not (round_up and counts_padding):  # runtimes disagree on that divisor
        code = step.layer(call(f"nn.AvgPool{axes}d", unless(0, kernel), **options, count_include_pad=counts_padding))
    else:
        if kind == "avg":
            kind = "mean" if counts_padding else "mean_without_padding"
        code = step.helper(helpers.pool, step.input(), f'"{kind}"', kernel, stride, pad, round_up=round_up)
    return Result(code, axes + 2)


def _global_pooling(step: Step, reduction: str) -> Result:
    step.attributes.skip("kernel", "stride", "pad", "pooling_convention")
    step.attributes.choice("layout", LAYOUTS.values(), "NCHW")
    if (rank := step.rank()) and rank > 2:
        return Result(call(f"{step.input()}.{reduction}", tuple(range(2, rank)), keepdim=True), rank)
    return step.same_rank(step.helper(helpers.global_pool, f"torch.{reduction}", step.input()))


def adaptive_pooling(step: Step) -> Result:
    size = step.attributes.integers("output_size", (1,), 1)
    if len(size) > 2:
        step.attributes.refuse("output_size")
    return Result(step.layer(call("nn.AdaptiveAvgPool2d", unless(0, size))), 4)


OPERATORS: Operators = {"Pooling": pooling, "_contrib_AdaptiveAvgPooling2D": adaptive_pooling}
