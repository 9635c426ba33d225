"""Convolutions and their transposes, dense layers, embeddings and dropout."""

from .. import helpers
from ..attributes import Unsupported
from ..step import Operators, Result, Step, call, unless

LAYOUTS = {1: "NCW", 2: "NCHW", 3: "NCDHW"}


def read_window(step: Step) -> tuple[tuple[int, ...], tuple[int, ...], tuple[int, ...]]:
    """The kernel, stride and padding of a convolution or a pooling."""
    kernel = step.attributes.integers("kernel", low=1)
    if len(kernel) not in LAYOUTS:
        raise Unsupported(f"its kernel has {len(kernel)} axes")
    step.attributes.option("layout", LAYOUTS[len(kernel)])
    return (
        kernel,
        step.attributes.per_axis("stride", len(kernel), 1, 1),
        step.attributes.per_axis("pad", len(kernel), 0, 0),
    )


def convolution(step: Step) -> Result:
    kernel, stride, pad = read_window(step)
    filters, groups = _filters_and_groups(step)
    has_bias = not step.attributes.flag("no_bias")
    axes = len(kernel)
    options = _options(step, stride, pad, groups)
    if not step.has_stored_weights():
        return Result(call(f"F.conv{axes}d", *_operands(step, has_bias), **options), axes + 2)
    weight = step.weight(1, filters, None, *kernel)
    sizes = weight.array.shape[1] * groups, filters, unless(0, kernel)
    return Result(_layer(step, f"nn.Conv{axes}d", sizes, options, has_bias), axes + 2)


def deconvolution(step: Step) -> Result:
    kernel, stride, pad = read_window(step)
    filters, groups = _filters_and_groups(step)
    has_bias = not step.attributes.flag("no_bias", True)
    axes = len(kernel)
    extra = step.attributes.per_axis("adj", axes, 0, 0)
    target = step.attributes.per_axis("target_shape", axes, 0, 0)
    if any(target):  # it replaces pad and adj
        pad = extra = (0,) * axes
        if not all(target):
            step.attributes.refuse("target_shape")
    if any(rows >= jump for rows, jump in zip(extra, stride, strict=True)):
        step.attributes.refuse("adj")
    options = _options(step, stride, pad, groups) | {"output_padding": unless(0, extra)}
    if step.has_stored_weights():
        channels = len(step.weight(1, None, filters // groups, *kernel).array)
        if channels % groups:
            raise Unsupported("num_group does not divide its channels")
        code = _layer(step, f"nn.ConvTranspose{axes}d", (channels, filters, unless(0, kernel)), options, has_bias)
    else:
        code = call(f"F.conv_transpose{axes}d", *_operands(step, has_bias), **options)
    return Result(step.helper(helpers.crop, code, target, round_up=True) if any(target) else code, axes + 2)


def fully_connected(step: Step) -> Result:
    units = step.attributes.integer("num_hidden", low=1)
    has_bias = not step.attributes.flag("no_bias")
    x = step.input()
    rank = step.rank()
    if step.attributes.flag("flatten", True) and rank != 2:
        x = flattened(step)
        rank = 2
    if not step.has_stored_weights():
        return Result(call("F.linear", x, *_operands(step, has_bias)[1:]), rank)
    features = step.weight(1, units, None).array.shape[1]
    return Result(_layer(step, "nn.Linear", (features, units), {}, has_bias, x), rank)


def flattened(step: Step) -> str:
    """The first input, with one row for each example."""
    x = step.input()
    return f"{x}.flatten(1)" if (step.rank() or 0) > 1 else f"{x}.reshape({x}.shape[0], -1)"


def embedding(step: Step) -> Result:
    words = step.attributes.integer("input_dim", low=1)
    width = step.attributes.integer("output_dim", low=1)
    step.attributes.option("dtype", "float32", "float16")
    step.attributes.skip("sparse_grad")
    indices = f"{step.indices(0, range(words))}.clamp(0, {words - 1})"  # MXNet clips an index that is out of range
    rank = step.rank()
    if step.has_stored_weights():
        code = step.layer(call("nn.Embedding", words, width), indices, weight=step.weight(1, words, width))
    else:
        code = call("F.embedding", indices, step.input(1))
    return Result(code, rank and rank + 1)


def dropout(step: Step) -> Result:
    rate = step.attributes.number("p", 0.5, 0, 1)
    axes = step.attributes.integers("axes", (), 0)
    step.attributes.option("mode", "training")
    constructor = step.helper(helpers.SharedDropout, rate, axes) if axes else call("nn.Dropout", rate)
    return step.same_rank(step.layer(constructor))


def _filters_and_groups(step: Step) -> tuple[int, int]:
    filters = step.attributes.integer("num_filter", low=1)
    groups = step.attributes.integer("num_group", 1, 1)
    if filters % groups:
        raise Unsupported("num_group does not divide num_filter")
    return filters, groups


def _options(step: Step, stride: tuple, pad: tuple, groups: int) -> dict:
    return {
        "stride": unless(1, stride),
        "padding": unless(0, pad),
        "dilation": unless(1, step.attributes.per_axis("dilate", len(stride), 1, 1)),
        "groups": unless(1, (groups,)),
    }


def _operands(step: Step, has_bias: bool) -> list[str]:
    return [step.input(index) for index in range(3 if has_bias else 2)]


def _layer(step: Step, kind: str, sizes: tuple, options: dict, has_bias: bool, *operands: str) -> str:
    """`sizes` starts with the numbers of inputs and outputs."""
    bias = {"bias": step.weight(2, sizes[1])} if has_bias else {}
    constructor = call(kind, *sizes, **options, bias=None if has_bias else False)
    return step.layer(constructor, *operands, weight=step.weight(1), **bias)


OPERATORS: Operators = {
    "Convolution": convolution,
    "Convolution_v1": convolution,
    "Deconvolution": deconvolution,
    "FullyConnected": fully_connected,
    "Embedding": embedding,
    "Dropout": dropout,
}
