"""Each operator against MXNet itself, with attributes drawn at random. CONVERT_SEEDS=200 draws more."""

import os

import numpy as np
import pytest

from .cases import CASES, Draw
from .models import assert_close, converted_outputs, drawn_inputs, save_and_run

SEEDS = int(os.environ.get("CONVERT_SEEDS", 12))


@pytest.mark.parametrize("name", CASES)
def test_an_operator_computes_what_mxnet_does(mx, tmp_path, name):
    for seed in range(SEEDS):
        draw = Draw(mx.sym, seed)
        symbol = CASES[name](mx.sym, draw)
        inputs = drawn_inputs(symbol, draw, seed)
        files, expected = save_and_run(mx, symbol, inputs, tmp_path, seed, draw.dtype)
        if name == "pooling":  # the mean of an empty window is 0 in one of MXNet's kernels, and NaN in the other
            expected = [np.nan_to_num(output) for output in expected]
        assert_close(converted_outputs(files, inputs), expected, f"with seed {seed}")
