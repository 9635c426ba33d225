"""Quantising an exported network to 8 bits, if that makes it quicker and changes few predictions."""

import logging
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnxruntime.quantization import quantize_dynamic

from ..console import counted, say, warn
from ..errors import require
from ..training.inference import Predictor
from .export import open_graph
from .model import TrainedModel
from .prediction import read_examples

LEAST_GAIN = 1.1  # in speed
MOST_CHANGED = 0.05  # of the predictions
NUMBER_MOVED = 0.1  # a number has changed if it moves by this many of its target's standard deviations
FEW_ROWS = 200
ROWS_TIMED = 64


def quantise(model: TrainedModel, path: Path, source: Path, batch_size: int) -> None:
    """Replace the graph at `path` with a quantised one, after comparing the two on the rows of `source`."""
    exact = replace(model.predictor, forward=open_graph(path.read_bytes()), batch_size=batch_size)
    graph = onnx.load(path)
    graph.graph.ClearField("value_info")  # the quantiser infers shapes again, and stops at any that differ
    logging.disable(logging.WARNING)  # it advises on the root logger
    try:
        quantize_dynamic(graph, path, op_types_to_quantize=["MatMul"], per_channel=True)
    finally:
        logging.disable(logging.NOTSET)
    require(
        any(node.op_type == "MatMulInteger" for node in onnx.load(path).graph.node),
        "This model has no matrix products to quantise, so in 8 bits it would be no quicker. Leave out --int8.",
    )
    rounded = replace(exact, forward=open_graph(path.read_bytes()))

    examples = read_examples(model.spec, model.task, source, model.config)
    inputs = (value for value in model.spec.stream(examples, model.config) if value is not None)
    is_changed: list[bool] = []
    for chunk in exact.chunks(inputs, lambda value: value):
        if not is_changed:
            gain = _speed_gain(exact, rounded, chunk[:ROWS_TIMED])
            require(gain >= LEAST_GAIN, f"In 8 bits this model is no quicker ({gain:.2f} times). Leave out --int8.")
        before = exact.outputs(chunk)
        after = rounded.outputs(chunk)
        if model.task.classes:
            differs = model.task.predictions(before) != model.task.predictions(after)
        else:
            differs = ~(np.abs(before - after) <= NUMBER_MOVED)
        is_changed.extend(differs.reshape(len(chunk), -1).any(axis=1))
    examples.stop_or_skip()
    require(is_changed, f"{source} has no usable rows.")

    changed = f"8 bits changed {sum(is_changed):,} of {counted(len(is_changed), 'prediction')} for {source}."
    if len(is_changed) < FEW_ROWS:
        changed += " Those are too few to judge by, so name more with --data."
    share = np.mean(is_changed)
    require(share <= MOST_CHANGED, f"{changed} The limit is {MOST_CHANGED:.0%}, so nothing was written.")
    say(f"{changed} On this machine, the model is {gain:.1f} times as quick.")
    warn("A prediction now depends a little on the other rows in its batch, since they share a scale for rounding.")


def _speed_gain(exact: Predictor, rounded: Predictor, inputs: list[Any]) -> float:
    """By the best of several turns each, since other programs may be running."""

    def seconds(predictor: Predictor) -> float:
        start = time.perf_counter()
        predictor.outputs(inputs)
        return time.perf_counter() - start

    before, after = np.min([(seconds(exact), seconds(rounded)) for _ in range(5)], axis=0)
    return before / after
