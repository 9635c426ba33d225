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

from trainbook import from_mxnet
from trainbook.common.convert.operators import activations
from trainbook.common.convert.trial import torch_outputs
from trainbook.common.paths import ROOT

from .models import assert_close, converted_outputs, save_and_run, saved_model, write_chain


@pytest.mark.parametrize("name", ["segmenter", "tagger"])
def test_the_folder_gives_mxnets_outputs_in_torch_and_onnx(cli, tmp_path, name):
    files, inputs, expected = saved_model(name)
    shapes = [f"--input={name}:1x{'x'.join(map(str, array.shape[1:]))}" for name, array in reversed(inputs.items())]
    assert "any batch size" in cli("convert", *files, "--out", "new", *shapes).out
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


def test_an_unrolled_cell_takes_any_batch_size(mx, tmp_path):
    cells = mx.rnn.SequentialRNNCell()
    cells.add(mx.rnn.LSTMCell(4, prefix="lstm_"))
    cells.add(mx.rnn.GRUCell(3, prefix="gru_"))
    inputs = {"data": np.random.default_rng(0).normal(size=(2, 5, 6)).astype(np.float32)}
    files, expected = save_and_run(mx, cells.unroll(5, mx.sym.var("data"), merge_outputs=True)[0], inputs, tmp_path)
    assert_close(converted_outputs(files, inputs), expected)
    assert len(list(from_mxnet(*files).children())) == 4  # and not four for each step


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
