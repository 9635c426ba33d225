"""Upsampling, padding and cropping of feature maps."""

from .. import helpers
from ..attributes import Unsupported
from ..step import Operators, Result, Step, call

PAD_MODES = {"constant": "constant", "edge": "replicate", "reflect": "reflect"}
# The new length of an axis, for each mode of BilinearResize2D that needs no number.
ROUNDED_SIZES = {
    "to_even_down": "{0} // 2 * 2",
    "to_even_up": "({0} + 1) // 2 * 2",
    "to_odd_down": "({0} - 1) // 2 * 2 + 1",
    "to_odd_up": "{0} // 2 * 2 + 1",
}


def upsampling(step: Step) -> Result:
    scale = step.attributes.integer("scale", low=1)
    joining = step.attributes.option("multi_input_mode", "concat", "sum")
    step.attributes.skip("num_filter")  # the weights say it
    if step.attributes.choice("sample_type", ["nearest", "bilinear"]) == "bilinear":
        return _learned_upsampling(step, scale)
    first, *others = step.all_inputs()
    maps = [call("F.interpolate", first, scale_factor=scale)]
    maps += [f"F.interpolate({x}, ({first}.shape[2] * {scale}, {first}.shape[3] * {scale}))" for x in others]
    return Result(f"torch.cat([{', '.join(maps)}], dim=1)" if others and joining == "concat" else " + ".join(maps), 4)


def _learned_upsampling(step: Step, scale: int) -> Result:
    """MXNet's "bilinear" is a transposed convolution, with whatever weights were saved."""
    step.attributes.skip("num_args")
    kernel = 2 * scale - scale % 2
    weight = step.weight(1, None, 1, kernel, kernel)
    channels = len(weight.array)
    options = {"stride": scale, "padding": scale // 2, "groups": channels, "bias": False}
    return Result(step.layer(call("nn.ConvTranspose2d", channels, channels, kernel, **options), weight=weight), 4)


def bilinear_resize(step: Step) -> Result:
    mode = step.attributes.option("mode", "size", "like", "odd_scale", *ROUNDED_SIZES)
    size = f"({_new_length(step, mode, 2, 'height')}, {_new_length(step, mode, 3, 'width')})"
    if ("scale_height" in step.node.attributes) != ("scale_width" in step.node.attributes):
        raise Unsupported("a scale for only one axis is not implemented")
    if not step.attributes.flag("align_corners", True):
        return Result(step.helper(helpers.resize, step.input(), size), 4)
    return Result(call("F.interpolate", step.input(), size, mode='"bilinear"', align_corners=True), 4)


def _new_length(step: Step, mode: str, axis: int, name: str) -> str:
    length = f"{step.input()}.shape[{axis}]"
    fixed = step.attributes.integer(name, 1, 1)
    scale = step.attributes.number(f"scale_{name}", None, 1e-3, 1e4)
    if mode == "like":
        return f"{step.input(1)}.shape[{axis}]"
    if mode in ROUNDED_SIZES:
        return ROUNDED_SIZES[mode].format(length)
    if scale is None and mode == "size":
        return str(fixed)
    if scale is None or not (scale * 1024).is_integer():  # the length would depend on how the scale is rounded
        step.attributes.refuse(f"scale_{name}")
        return length
    times, over = scale.as_integer_ratio()
    scaling = f"* {times}" if over == 1 else f"* {times} // {over}"
    return f"{length} {scaling}" if mode == "size" else f"{length} // 2 * 2 {scaling} + {length} % 2"


def pad(step: Step) -> Result:
    mode = step.attributes.choice("mode", PAD_MODES)
    widths = step.attributes.integers("pad_width", low=0)
    value = step.attributes.number("constant_value", 0.0)
    if len(widths) not in (8, 10) or any(widths[:4]):
        step.attributes.refuse("pad_width")
    # torch lists the last axis first.
    padding = tuple(width for start in range(len(widths) - 2, 3, -2) for width in widths[start : start + 2])
    options = {"value": value or None} if mode == "constant" else {"mode": f'"{PAD_MODES[mode]}"'}
    return Result(call("F.pad", step.input(), padding, **options), len(widths) // 2)


def crop(step: Step) -> Result:
    x, *like = step.all_inputs()
    size = step.attributes.per_axis("h_w", 2, 0, 0)
    offset = step.attributes.per_axis("offset", 2, 0, 0)
    if not like and not all(size):
        raise Unsupported("it has neither h_w nor a second input")
    start = None if step.attributes.flag("center_crop") else offset
    return Result(step.helper(helpers.crop, x, f"{like[0]}.shape[2:]" if like else size, offset=start), 4)


def move_blocks(step: Step) -> Result:
    function = helpers.depth_to_space if step.node.operator == "depth_to_space" else helpers.space_to_depth
    return Result(step.helper(function, step.input(), step.attributes.integer("block_size", low=1)), 4)


OPERATORS: Operators = {
    "UpSampling": upsampling,
    "_contrib_BilinearResize2D": bilinear_resize,
    "Pad": pad,
    "pad": pad,
    "Crop": crop,
    "depth_to_space": move_blocks,
    "space_to_depth": move_blocks,
}
