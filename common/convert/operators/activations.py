"""Activations, softmax, and the loss heads, which become what they compute at inference."""

from functools import partial

from .. import helpers
from ..attributes import Unsupported
from ..step import Operators, Result, Step, call
from .layers import flattened

ACTIVATIONS = {
    "relu": "F.relu",
    "sigmoid": "torch.sigmoid",
    "tanh": "torch.tanh",
    "softrelu": "F.softplus",
    "softsign": "F.softsign",
}
# They shape only a loss head's gradient.
LOSS_ATTRIBUTES = ["grad_scale", "ignore_label", "use_ignore", "normalization", "out_grad", "smooth_alpha"]
LOSS_ATTRIBUTES += [
    "valid_thresh",
    "margin",
    "regularization_coefficient",
    "use_linear",
    "input_length",
    "label_length",
]


def activation(step: Step) -> Result:
    return step.same_rank(call(ACTIVATIONS[step.attributes.choice("act_type", ACTIVATIONS)], step.input()))


def leaky_relu(step: Step) -> Result:
    kind = step.attributes.option("act_type", "leaky", "prelu", "elu", "selu", "gelu")
    slope = step.attributes.number("slope", 0.25)
    x = step.input()
    step.attributes.skip("lower_bound", "upper_bound")  # only for act_type=rrelu
    if kind == "prelu":
        return step.same_rank(_prelu(step))
    if kind in ("selu", "gelu"):
        return step.same_rank(call(f"F.{kind}", x))
    return step.same_rank(call("F.elu" if kind == "elu" else "F.leaky_relu", x, slope))


def _prelu(step: Step) -> str:
    slopes = step.weight(1)
    shape = slopes.array.shape
    count = slopes.array.size
    if shape not in [(count,), (1, count), (1, count, 1), (count, 1, 1), (1, count, 1, 1)]:
        raise Unsupported(f"slopes of the shape {shape} are not implemented")
    return step.layer(call("nn.PReLU", count), weight=slopes._replace(array=slopes.array.reshape(count)))


def hard_sigmoid(step: Step) -> Result:
    alpha = step.attributes.number("alpha", 0.2, -1e38, 1e38)
    beta = step.attributes.number("beta", 0.5, -1e38, 1e38)
    return step.same_rank(f"({alpha} * {step.input()} + {beta}).clamp(0, 1)")


def softmax(step: Step) -> Result:
    axis = step.attributes.axis("axis", -1)
    temperature = step.attributes.number("temperature", 1.0, 1e-38, 1e38)
    step.attributes.option("dtype", "float32")
    x = step.input() if temperature == 1 else f"{step.input()} / {temperature}"
    if step.attributes.flag("use_length"):
        if step.node.operator == "softmax":
            return step.same_rank(step.helper(helpers.masked_softmax, x, step.lengths(1), axis))
        step.attributes.refuse("use_length")
    return step.same_rank(call(f"F.{step.node.operator}", x, dim=axis))


def softmax_activation(step: Step) -> Result:
    if step.attributes.option("mode", "instance", "channel") == "channel":
        return step.same_rank(call("F.softmax", step.input(), dim=1))
    return _softmax_of_each_example(step)


def softmax_output(step: Step) -> Result:
    step.attributes.skip(*LOSS_ATTRIBUTES)
    over_channels = step.attributes.flag("multi_output")
    over_last_axis = step.attributes.flag("preserve_shape")
    if over_channels or over_last_axis:
        return step.same_rank(call("F.softmax", step.input(), dim=1 if over_channels else -1))
    return _softmax_of_each_example(step)


def _softmax_of_each_example(step: Step) -> Result:
    if step.rank() == 2:
        return step.same_rank(call("F.softmax", step.input(), dim=1))
    if step.rank() == 3 and step.node.operator != "SoftmaxActivation":
        return step.same_rank(f"F.softmax({flattened(step)}, dim=1).reshape({step.input()}.shape)")
    if step.rank():
        raise Unsupported(
            f"MXNet's builds disagree on what this does with {step.rank()} axes. For a softmax over the channels, set "
            "multi_output=True on a SoftmaxOutput, or mode=channel on a SoftmaxActivation"
        )
    return Result(step.helper(helpers.softmax_of_rows, step.input()), 2)


def loss_head(step: Step, code: str = "{0}") -> Result:
    step.attributes.skip(*LOSS_ATTRIBUTES)
    return step.same_rank(code.format(step.input()))


OPERATORS: Operators = {
    "Activation": activation,
    "LeakyReLU": leaky_relu,
    "hard_sigmoid": hard_sigmoid,
    "softmax": softmax,
    "log_softmax": softmax,
    "softmin": softmax,
    "SoftmaxActivation": softmax_activation,
    "SoftmaxOutput": softmax_output,
    "Softmax": softmax_output,
    "LogisticRegressionOutput": partial(loss_head, code="torch.sigmoid({0})"),
    "WarpCTC": partial(loss_head, code="F.softmax({0}, dim=-1)"),
    "LinearRegressionOutput": loss_head,
    "MAERegressionOutput": loss_head,
    "SVMOutput": loss_head,
    "MakeLoss": loss_head,
    "make_loss": loss_head,
}
