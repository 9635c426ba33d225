"""What stays frozen in training, by MXNet's own reading of each file."""

import json

import numpy as np
import pytest

from trainbook import from_mxnet

from .models import save_and_run, saved_model


def frozen_names(model):
    return {name for name, parameter in model.named_parameters() if not parameter.requires_grad}


@pytest.mark.parametrize("dialect", ["param", "attr"])
def test_what_an_old_file_froze_stays_frozen(mx, tmp_path, dialect):
    symbol, params = saved_model("classifier")[0]
    notes = {
        "conv1_weight": {"lr_mult": "0.00"},
        "conv1_bias": {"lr_mult": "0.01"},
        "conv2": {"lr_mult": "0"},  # it does not reach the weight
        "bn1": {"beta_lr_mult": "0"},
        "prelu1_gamma": {"__lr_mult__": "0.0"},
        "fc1": {"weight_lr_mult": "0", "bias_lr_mult": "2"},
    }
    nodes = json.loads(symbol.read_text())["nodes"]
    for node in nodes:
        node[dialect] = node.pop("attrs", {})
        node["attr"] = node.get("attr", {}) | notes.get(node["name"], {})
    graph = json.loads(symbol.read_text()) | {"nodes": nodes, "attrs": {"mxnet_version": ["int", 905]}}
    (tmp_path / "old.json").write_text(json.dumps(graph))
    rates = mx.optimizer.SGD(sym=mx.sym.load(str(tmp_path / "old.json"))).lr_mult
    assert {name for name in rates if not rates[name]} == {"conv1_weight", "bn1_beta", "prelu1_gamma", "fc1_weight"}
    frozen = frozen_names(from_mxnet(tmp_path / "old.json", params)) - frozen_names(from_mxnet(symbol, params))
    assert frozen == {"conv1.weight", "bn1.bias", "prelu1.weight", "fc1.weight"}


def test_a_part_of_gluons_lstm_stays_frozen(mx, tmp_path):
    lstm = mx.gluon.rnn.LSTM(4, 2, input_size=3)
    lstm.l1_h2h_weight.lr_mult = 0
    files, _ = save_and_run(mx, lstm(mx.sym.var("data")), {"data": np.ones((5, 2, 3), np.float32)}, tmp_path)
    assert [name.partition(".")[2] for name in frozen_names(from_mxnet(*files))] == ["weight_hh_l1"]
