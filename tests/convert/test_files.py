"""The two files: their versions, and what is done with wrong, damaged and hostile ones. None of this needs MXNet."""

import ast
import json
import random

import numpy as np
import pytest
import torch

from trainbook import UserError, from_mxnet
from trainbook.common.convert.params import read_params
from trainbook.common.convert.source import write_program
from trainbook.common.convert.translate import translate

from .models import assert_close, converted_outputs, saved_model, write_chain, write_params

NAMES = ["classifier", "segmenter", "tagger"]


@pytest.mark.parametrize("name", NAMES)
def test_a_saved_model_gives_mxnets_outputs_at_any_batch_size(name):
    files, inputs, expected = saved_model(name)
    assert_close(converted_outputs(files, inputs), expected)
    first = {name: array[:1] for name, array in inputs.items()}
    assert_close(converted_outputs(files, first), [output[:1] for output in expected])


@pytest.mark.parametrize(("key", "magic"), [("param", None), ("attr", 0xF993FAC8), ("attrs", 0xF993FACA)])
def test_every_dialect_and_version(tmp_path, key, magic):
    (symbol, params), inputs, expected = saved_model("classifier")
    graph = json.loads(symbol.read_text())
    for node in graph["nodes"]:
        node[key] = {name: value.replace("3,", "3L,") for name, value in node.pop("attrs", {}).items()}
        if key == "param":
            node["attr"] = {"stage": "first", "lr_mult": "0.1"}
            node["inputs"] = [edge[:2] for edge in node["inputs"][:3]]  # without BatchNorm's statistics
    (tmp_path / "old.json").write_text(json.dumps(graph))
    files = tmp_path / "old.json", write_params(tmp_path / "old.params", read_params(params), magic)
    assert_close(converted_outputs(files, inputs), expected)


def test_weights_of_other_types_are_kept_exactly_or_refused(tmp_path):
    (symbol, params), _, _ = saved_model("classifier")
    halves = {name: array.astype(np.float16) for name, array in read_params(params).items()}
    model = from_mxnet(symbol, write_params(tmp_path / "half.params", halves))
    assert np.array_equal(model.fc1.weight.detach(), halves["arg:fc1_weight"])
    doubles = {name: array.astype(np.float64) / 3 for name, array in halves.items()}
    with pytest.raises(UserError, match="float32 would round"):
        from_mxnet(symbol, write_params(tmp_path / "double.params", doubles))


def test_wrong_files(tmp_path):
    (symbol, params), _, _ = saved_model("classifier")
    alone = write_params(tmp_path / "net.params", {"features.0.weight": np.ones(3, np.float32)})
    for files in ((symbol, alone), (alone, alone), (tmp_path / "absent.json", alone)):
        with pytest.raises(UserError, match=r"net\.export"):
            from_mxnet(*files)
    with pytest.raises(UserError, match="lacks .* arrays: .*same model"):
        from_mxnet(symbol, saved_model("tagger")[0][1])
    with pytest.raises(UserError, match="not an MXNet .params file"):
        from_mxnet(symbol, symbol)
    resized = read_params(params) | {"arg:fc1_bias": np.ones(1, np.float32)}
    with pytest.raises(UserError, match=r"fc1_bias has the shape \(1,\)"):
        from_mxnet(symbol, write_params(tmp_path / "resized.params", resized))


def test_all_that_is_not_implemented_is_listed_by_node(tmp_path):
    files = write_chain(
        tmp_path,
        ("first", "Pooling", {"kernel": "(2, 2)", "pool_type": "lp", "layout": "NHWC"}),
        ("second", "ROIPooling", {}),
        ("third", "Activation", {"act_type": "relu", "sharpness": "2"}),
        ("fourth", "Cast", {"dtype": "int32"}),
        ("fifth", "_div_scalar", {"scalar": "2"}),
        ("sixth", "Reshape", {"shape": "(0, 1, 2, 2)"}),
        ("seventh", "SoftmaxOutput", {}),
    )
    with pytest.raises(UserError) as error:
        from_mxnet(*files)
    lines = [line.strip() for line in str(error.value).splitlines()[1:]]
    assert lines[:5] == [
        "first (Pooling): pool_type=lp is not implemented",
        "first (Pooling): layout=NHWC is not implemented",
        "second (ROIPooling): the operator is not implemented",
        "third (Activation): sharpness=2 is not implemented",
        "fifth (_div_scalar): arithmetic on integers is not implemented",
    ]
    assert lines[5].startswith("seventh (SoftmaxOutput): MXNet's builds disagree")
    assert len(lines) == 7 and "--end-at" in lines[6]


def test_an_ambiguous_softmax_that_shows_only_when_it_runs(tmp_path):
    model = from_mxnet(*write_chain(tmp_path, ("head", "SoftmaxActivation", {})))
    assert model(torch.zeros(1, 4)).tolist() == [[0.25, 0.25, 0.25, 0.25]]
    with pytest.raises(ValueError, match="ambiguous"):
        model(torch.zeros(1, 4, 2, 2))


def test_names_and_attributes_never_become_code(tmp_path):
    names = ['a"""\nimport os #', "{layer}", "forward", "training", "class", "torch", "F", "x", "7", "", "é", "a", "a"]
    for last in names:
        layers = [(name, "Dropout", {}) for name in names]
        files = write_chain(tmp_path, *layers, (last, "_mul_scalar", {"scalar": "2"}))
        assert from_mxnet(*files)(torch.ones(1)).item() == 2
        assert "import os" not in write_program(translate(*files)).source
    for operator, attributes in [
        ("_mul_scalar", {"scalar": "print(1)"}),
        ("Reshape", {"shape": "(1, print(1))"}),
        ("Reshape", {"shape": "(-4, 1, 2, -1)"}),
        ("Activation", {"act_type": "relu(x); print"}),
        ("SliceChannel", {"num_outputs": "2000000000"}),
    ]:
        with pytest.raises(UserError, match="not a valid value|not implemented"):
            from_mxnet(*write_chain(tmp_path, ("node", operator, attributes)))


def test_every_cut_of_the_weights_is_an_error_and_no_damage_is_a_crash(tmp_path):
    content, path, draw = saved_model("classifier")[0][1].read_bytes(), tmp_path / "bad.params", random.Random(0)
    for length in range(len(content)):
        path.write_bytes(content[:length])
        with pytest.raises(UserError):
            read_params(path)
    refused = 0
    for _ in range(2000):
        damaged, place = bytearray(content), draw.randrange(len(content) - 4)
        damaged[place : place + 4] = draw.choice(
            [draw.randbytes(4), b"\xff\xff\xff\xff", b"\xff\xff\xff\x7f", bytes(4)]
        )
        path.write_bytes(damaged)
        try:
            assert sum(array.nbytes for array in read_params(path).values()) < len(content)
        except UserError:
            refused += 1
    assert refused > 500


@pytest.mark.parametrize("name", NAMES)
def test_a_damaged_symbol_is_an_error_or_a_valid_program(tmp_path, name):
    from trainbook.common.convert.operators import OPERATORS

    (symbol, params), _, _ = saved_model(name)
    texts = ["", "None", "-1", "0", "1e999", "nan", "()", "(0, 0)", "(-4,)", "(9999999999, 1)", "True", "{0}", "((1))"]
    values = [*texts, None, -1, 10**30, 1.5, [], [[0, 5]], [[999, 0]], [[0, 0]], [[]], {}, {"kernel": 3}]
    path, draw, refused = tmp_path / "bad.json", random.Random(0), 0
    for _ in range(500):
        graph = json.loads(symbol.read_text())
        node = draw.choice([node for node in graph["nodes"] if node["op"] != "null"])
        part = draw.choice([graph, node, node.get("attrs") or node])
        if draw.random() < 0.3:
            node["op"] = draw.choice(list(OPERATORS))
        elif draw.random() < 0.2:
            del part[draw.choice(list(part))]
        else:
            part[draw.choice(list(part))] = draw.choice(values)
        path.write_text(json.dumps(graph)[: draw.choice([None, None, None, None, 700])])
        try:
            ast.parse(write_program(translate(path, params)).source)
        except UserError:
            refused += 1
    assert 200 < refused < 500
