"""The convert command, and what people do with its result."""

import re
import runpy
import shutil
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image

from trainbook import UserError, from_mxnet
from trainbook.common.convert.operators import activations
from trainbook.common.convert.trial import torch_outputs
from trainbook.common.paths import ROOT

from .models import add_head, assert_close, converted_outputs, save_and_run, saved_model, write_chain


@pytest.mark.parametrize(("name", "taken"), [("segmenter", "left:?x2x?x? right:?x2x?x?"), ("tagger", "data:?x")])
def test_the_folder_gives_mxnets_outputs_in_torch_and_onnx(cli, tmp_path, name, taken):
    files, inputs, expected = saved_model(name)
    shapes = [f"--input={name}:1x{'x'.join(map(str, array.shape[1:]))}" for name, array in reversed(inputs.items())]
    assert taken in cli("convert", *files, "--out", "new", *shapes).out
    assert_close(torch_outputs(runpy.run_path(str(tmp_path / "new/model.py"))["load"](), inputs), expected)
    assert_close(onnxruntime.InferenceSession(tmp_path / "new/model.onnx").run(None, inputs), expected)
    imported = re.findall(r"(?m)^(?:from|import) (\w+)", (tmp_path / "new/model.py").read_text())
    assert set(imported) - sys.stdlib_module_names == {"torch", "safetensors"}


def test_it_compares_with_mxnet_and_writes_nothing_that_differs(mx, cli, tmp_path, monkeypatch):
    said = cli("convert", *saved_model("classifier")[0], "--out", "good").out
    assert float(re.search(r"differs from MXNet by (\S+)", said)[1]) < 1e-5
    monkeypatch.setitem(activations.ACTIVATIONS, "tanh", "torch.sigmoid")
    x = mx.sym.Activation(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=3), act_type="tanh")
    files, _ = save_and_run(mx, x, {"data": np.ones((2, 4), np.float32)}, tmp_path)
    assert "nothing was written" in cli("convert", *files, "--out", "bad", status=1).err
    assert not (tmp_path / "bad").exists()


def test_it_never_imports_mxnet_where_that_is_absent(tmp_path):
    program = "import sys; sys.modules['mxnet'] = None; from trainbook.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", program, "convert", *saved_model("classifier")[0], "--out", tmp_path]
    assert "not compared" in subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert {path.name for path in tmp_path.iterdir()} == {"model.py", "model.safetensors"}


def test_refusals(cli, tmp_path):
    files = saved_model("segmenter")[0]
    for options, message in [
        (["--input", "left:1x2x9x9"], "the model takes left, right"),
        (["--input", "1,2,9,9"], "not a name and a shape"),
        (["--input", "left:1x5x9x9 right:1x5x9x9"], "does not take left:1x5x9x9"),
    ]:
        assert message in cli("convert", *files, "--out", "new", *options, status=2).err
    huge = write_chain(tmp_path, ("copies", "tile", {"reps": "(1000000, 1000000)"}))
    assert "would make a tensor" in cli("convert", *huge, "--out", "new", "--input", "data:2x2", status=2).err
    assert not (tmp_path / "new").exists()
    assert "already holds something" in cli("convert", *files, "--out", tmp_path, status=2).err


def test_gluons_inputs_keep_the_order_of_the_call(mx, tmp_path):
    inputs = {"data0": np.array([1], np.float32), "data1": np.array([5], np.float32)}
    files, _ = save_and_run(mx, mx.sym.var("data1") - mx.sym.var("data0"), inputs, tmp_path)
    assert converted_outputs(files, inputs)[0] == 4


@pytest.mark.parametrize("ending", ["dense", "multiples", "any"])
def test_onnx_takes_the_image_sizes_that_the_network_does(mx, cli, tmp_path, ending):
    sym = mx.sym
    x = sym.Convolution(sym.var("data"), kernel=(3, 3), pad=(1, 1), num_filter=2, name="conv")
    small = sym.Pooling(x, kernel=(2, 2), stride=(3, 3), pooling_convention="valid" if ending == "dense" else "full")
    symbol, size = {
        "dense": (sym.FullyConnected(small, num_hidden=2), (6, 6)),  # it would take 7 by 7 too
        "multiples": (
            x + sym.UpSampling(sym.Pooling(x, kernel=(2, 2), stride=(2, 2)), scale=2, sample_type="nearest"),
            (4, 14),
        ),
        "any": (small, (5, 13)),
    }[ending]
    inputs = {"data": np.random.default_rng(0).normal(size=(3, 2, *size)).astype(np.float32)}
    files, expected = save_and_run(mx, symbol, inputs, tmp_path)
    said = cli("convert", *files, "--out", "new", "--input", "data:1x2x6x6").out
    assert f"for data:?x2x{'6x6' if ending == 'dense' else '?x?'}," in said
    assert_close(onnxruntime.InferenceSession(tmp_path / "new/model.onnx").run(None, inputs), expected)


def test_it_ends_at_the_named_nodes(mx, cli, tmp_path):
    first = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=4, name="first_fwd")
    halves = mx.sym.split(first, 2, name="halves")
    inputs = {"data": np.random.default_rng(0).normal(size=(2, 3)).astype(np.float32)}
    files, expected = save_and_run(mx, mx.sym.Group([halves, first]), inputs, tmp_path)
    add_head(files[0], "OfAFork", {})
    assert "--end-at" in cli("convert", *files, "--out", "new", status=2).err
    for out, options in ("repeated", ["halves", "--end-at", "first"]), ("by_make", ["halves first_fwd_output"]):
        assert "differs from MXNet" in cli("convert", *files, "--out", out, "--end-at", *options).out
        assert_close(torch_outputs(runpy.run_path(str(tmp_path / out / "model.py"))["load"](), inputs), expected)
    assert_close(torch_outputs(from_mxnet(*files, end_at="first"), inputs), expected[2:])
    assert "Did you mean halves?" in cli("convert", *files, "--out", "new", "--end-at", "half", status=2).err
    with pytest.raises(UserError, match="2 nodes named a"):
        from_mxnet(*write_chain(tmp_path, ("a", "relu", {}), ("a", "tanh", {})), end_at=["a"])


def test_warpctc_is_a_softmax(mx, cli, tmp_path):
    scores = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=5)
    inputs = {"data": np.random.default_rng(0).normal(size=(8, 3)).astype(np.float32)}
    files, (logits,) = save_and_run(mx, scores, inputs, tmp_path)
    add_head(files[0], "WarpCTC", {"input_length": "4", "label_length": "2"})
    assert "differs from MXNet" in cli("convert", *files, "--out", "new").out
    assert_close(converted_outputs(files, inputs), [np.exp(logits) / np.exp(logits).sum(1, keepdims=True)])


def test_a_step_of_training_is_mxnets(mx, tmp_path):
    """With a tied weight, a fixed gamma, fixed statistics and a blocked gradient."""
    sym, shared = mx.sym, mx.sym.var("table_weight")
    x = sym.Embedding(sym.var("data"), shared, input_dim=6, output_dim=4, name="table").mean(axis=1)
    x = sym.BatchNorm(x, momentum=0.7, name="moving")
    x = sym.BatchNorm(x + sym.BlockGrad(x * x), use_global_stats=True, fix_gamma=False, name="still")
    symbol = sym.FullyConnected(x, shared, num_hidden=6, name="out")
    tokens = np.random.default_rng(0).integers(6, size=(8, 3)).astype(np.float32)
    files, _ = save_and_run(mx, symbol, {"data": tokens}, tmp_path)
    net = mx.gluon.SymbolBlock.imports(str(files[0]), ["data"], str(files[1]))
    with mx.autograd.record():
        loss = net(mx.nd.array(tokens)).square().mean()
    loss.backward()
    model = from_mxnet(*files).train()
    model(torch.tensor(tokens)).square().mean().backward()
    theirs = net.collect_params()
    found = [model.table.weight.grad, model.still.weight.grad, model.moving.running_mean, model.still.running_mean]
    expected = [theirs["table_weight"].grad(), theirs["still_gamma"].grad()]
    expected += [theirs["moving_moving_mean"].data(), theirs["still_moving_mean"].data()]
    assert_close([each.numpy() for each in found], [each.asnumpy() for each in expected])
    assert model.moving.weight.grad is None


def test_the_page_leads_to_a_fine_tuned_model(cli, tmp_path):
    page = (ROOT / "docs/convert.md").read_text(encoding="utf-8")
    for file in saved_model("classifier")[0]:
        shutil.copy(file, tmp_path)
    random = np.random.default_rng(0)
    for index in range(16):
        path = tmp_path / "photos" / ["dark", "light"][index % 2] / f"{index}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(40, size=(20, 20, 3), dtype=np.uint8) + 200 * (index % 2)).save(path)
    cli(*re.search(r"(?m)^trainbook (convert .*) --input", page)[1].split())
    sys.path.insert(0, str(tmp_path))
    torch.manual_seed(0)
    done = {}
    for block in re.findall(r"(?s)```python\n(.*?)```", page):
        exec(block, done)
    before = from_mxnet(*saved_model("classifier")[0])
    assert done["tuned"](torch.zeros(1, 3, 112, 112)).shape == (1, 2)
    assert torch.equal(done["tuned"].conv1.weight, done["model"].conv1.weight.cpu())
    assert not torch.equal(done["tuned"].conv1.weight, before.conv1.weight)
