"""The cells of mx.rnn, as save_rnn_checkpoint writes them."""

import numpy as np
import onnxruntime
import pytest
import torch

from trainbook import UserError, from_mxnet
from trainbook.common.convert.params import read_params

from .models import assert_close, converted_outputs, save_and_run, write_params

CELLS = {
    "lstm": lambda rnn: rnn.LSTMCell(4),
    "gru": lambda rnn: rnn.GRUCell(4),
    "bidirectional": lambda rnn: rnn.BidirectionalCell(rnn.RNNCell(4), rnn.LSTMCell(3)),
    "zoneout_lstm": lambda rnn: rnn.ZoneoutCell(rnn.LSTMCell(4), 0.1, 0.2),
    "zoneout_gru": lambda rnn: rnn.ZoneoutCell(rnn.GRUCell(4), 0.1, 0.2),
    "fused_lstm": lambda rnn: rnn.FusedRNNCell(4, 2, bidirectional=True),
    "fused_gru": lambda rnn: rnn.FusedRNNCell(4, 11, mode="gru"),
    "fused_tanh": lambda rnn: rnn.FusedRNNCell(4, 2, mode="rnn_tanh"),
    "unfused": lambda rnn: rnn.FusedRNNCell(4, 2).unfuse(),
}
INPUTS = {"data": np.random.default_rng(0).normal(size=(5, 2, 6)).astype(np.float32)}


def checkpoint(mx, name, folder):
    """The two files, and MXNet's outputs."""
    cell = CELLS[name](mx.rnn)
    symbol = cell.unroll(5, mx.sym.var("data"), layout="TNC", merge_outputs=True)[0]
    files, expected = save_and_run(mx, symbol, INPUTS, folder)
    prefix = str(folder / "model")
    mx.rnn.save_rnn_checkpoint(cell, prefix, 0, *mx.model.load_checkpoint(prefix, 0))
    return files, expected


@pytest.mark.parametrize("name", CELLS)
def test_a_cell_gives_mxnets_outputs_at_any_batch_size(mx, tmp_path, name):
    files, expected = checkpoint(mx, name, tmp_path)
    assert_close(converted_outputs(files, INPUTS), expected)
    assert_close(converted_outputs(files, {"data": INPUTS["data"][:, :1]}), [expected[0][:, :1]])


def test_onnx_takes_any_batch_size_after_time(mx, cli, tmp_path):
    files, expected = checkpoint(mx, "gru", tmp_path)
    assert "differs from MXNet" in cli("convert", *files, "--out", "new", "--input", "data:5x1x6").out
    assert_close(onnxruntime.InferenceSession(tmp_path / "new/model.onnx").run(None, INPUTS), expected)


def test_the_steps_share_their_layers(mx, tmp_path):
    assert len(list(from_mxnet(*checkpoint(mx, "lstm", tmp_path)[0]).children())) == 2


def test_zoneout_keeps_earlier_outputs_in_training(mx, tmp_path):
    model = from_mxnet(*checkpoint(mx, "zoneout_lstm", tmp_path)[0]).train()
    outputs = model(torch.randn(5, 1000, 6))
    assert (outputs[1] == outputs[0]).float().mean().item() == pytest.approx(0.1, abs=0.03)


@pytest.mark.parametrize(("name", "gate"), [("lstm", "lstm_i2h_f_weight"), ("fused_lstm", "lstm_r1_h2h_c_bias")])
def test_a_missing_gate_is_an_error(mx, tmp_path, name, gate):
    (symbol, params), _ = checkpoint(mx, name, tmp_path)
    arrays = read_params(params)
    del arrays[f"arg:{gate}"]
    with pytest.raises(UserError, match="should have|do not fit"):
        from_mxnet(symbol, write_params(params, arrays))
