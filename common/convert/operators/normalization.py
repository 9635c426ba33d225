"""Batch, instance, layer, group, L2 and local response normalisation."""

import numpy as np

from .. import helpers
from ..step import Operators, Result, Step, Weight, call

BATCH_NORMS = {2: "nn.BatchNorm1d", 3: "nn.BatchNorm1d", 4: "nn.BatchNorm2d", 5: "nn.BatchNorm3d"}


def batch_norm(step: Step) -> Result:
    attributes = step.attributes
    eps = _eps(step, 1e-3)
    momentum = round(1 - attributes.number("momentum", 0.9, 0, 1), 7)
    axis = attributes.axis("axis", 1)
    is_global = attributes.flag("use_global_stats")
    fix_gamma = attributes.flag("fix_gamma", True)
    attributes.require_unset("output_mean_var", "min_calib_range", "max_calib_range")
    attributes.skip("ndev", "key")  # how SyncBatchNorm finds its peers
    channels, weights = _scale_and_shift(step)
    if fix_gamma:  # the stored gamma is then not used
        weights["weight"] = Weight(np.ones(channels, np.float32), is_frozen=True)
    for index, name in ((3, "mean"), (4, "var")):
        if len(step.inputs) == 3:  # the oldest files do not list the statistics
            statistic = step.named_weight(f"{step.node.name}_moving_{name}", channels)
        else:
            statistic = step.weight(index, channels)
        weights[f"running_{name}"] = statistic._replace(is_frozen=False)
    weights["num_batches_tracked"] = Weight(np.zeros((), np.int64))
    kind = BATCH_NORMS.get(step.rank() or 0)
    if kind and axis == 1 and not is_global:
        constructor = call(kind, channels, eps=eps, momentum=momentum)
    else:
        options = {"axis": None if axis == 1 else axis, "use_global_stats": is_global or None}
        constructor = step.helper(helpers.BatchNorm, channels, eps=eps, momentum=momentum, **options)
    return step.same_rank(step.layer(constructor, **weights))


def instance_norm(step: Step) -> Result:
    eps = _eps(step, 1e-3)
    channels, weights = _scale_and_shift(step)
    # A group for each channel is the same, and takes any number of axes.
    return step.same_rank(step.layer(call("nn.GroupNorm", channels, channels, eps=eps), **weights))


def layer_norm(step: Step) -> Result:
    axis = step.attributes.axis("axis", -1)
    eps = _eps(step, 1e-5)
    step.attributes.require_unset("output_mean_var")
    channels, weights = _scale_and_shift(step)
    x = step.input() if axis == -1 else f"{step.input()}.movedim({axis}, -1)"
    code = step.layer(call("nn.LayerNorm", channels, eps=eps), x, **weights)
    return step.same_rank(code if axis == -1 else f"{code}.movedim(-1, {axis})")


def group_norm(step: Step) -> Result:
    groups = step.attributes.integer("num_groups", 1, 1)
    eps = _eps(step, 1e-5)
    step.attributes.require_unset("output_mean_var")
    constructor = step.helper(helpers.GroupNorm, groups, eps=eps)
    return step.same_rank(step.layer(constructor, weight=step.weight(1, groups), bias=step.weight(2, groups)))


def l2_normalization(step: Step) -> Result:
    mode = step.attributes.option("mode", "instance", "channel", "spatial")
    return step.same_rank(step.helper(helpers.l2_normalize, step.input(), f'"{mode}"', eps=_eps(step, 1e-10)))


def local_response_norm(step: Step) -> Result:
    number = step.attributes.number
    size = step.attributes.integer("nsize", low=1)
    if size % 2 == 0:
        step.attributes.refuse("nsize")
    options = {"alpha": number("alpha", 1e-4), "beta": number("beta", 0.75), "k": number("knorm", 2.0)}
    return step.same_rank(step.layer(call("nn.LocalResponseNorm", size, **options)))


def _eps(step: Step, default: float) -> float:
    return step.attributes.number("eps", default, 0)


def _scale_and_shift(step: Step) -> tuple[int, dict[str, Weight]]:
    channels = len(step.weight(1, None).array)
    return channels, {"weight": step.weight(1), "bias": step.weight(2, channels)}


OPERATORS: Operators = {
    "BatchNorm": batch_norm,
    "BatchNorm_v1": batch_norm,
    "CuDNNBatchNorm": batch_norm,
    "_contrib_SyncBatchNorm": batch_norm,
    "InstanceNorm": instance_norm,
    "LayerNorm": layer_norm,
    "GroupNorm": group_norm,
    "L2Normalization": l2_normalization,
    "LRN": local_response_norm,
}
