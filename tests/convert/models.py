"""Saves symbols with random weights, as MXNet does, and gets MXNet's outputs for them."""

import json
import struct
from pathlib import Path

import numpy as np

import trainbook
from trainbook.common.convert.trial import torch_outputs


def save_and_run(mx, symbol, inputs, folder, seed=0, dtype="float32"):
    """The two files, and MXNet's outputs."""
    random = np.random.default_rng(seed)
    shapes = {name: array.shape for name, array in inputs.items()}
    executor = symbol.simple_bind(mx.cpu(), grad_req="null", type_dict=dict.fromkeys(inputs, dtype), **shapes)
    saved = {}
    for kind, arrays in (("arg", executor.arg_dict), ("aux", executor.aux_dict)):
        for name, array in arrays.items():
            if name not in inputs and not name.endswith("label"):
                is_variance = name.endswith("_var")
                array[:] = random.uniform(0.01, 2, array.shape) if is_variance else random.normal(0, 0.5, array.shape)
                saved[f"{kind}:{name}"] = array.astype("float32")
    files = folder / "model-symbol.json", folder / "model-0000.params"
    symbol.save(str(files[0]))
    mx.nd.save(str(files[1]), saved)
    outputs = executor.forward(is_train=False, **{name: array.astype(dtype) for name, array in inputs.items()})
    return files, [output.asnumpy() for output in outputs]


def drawn_inputs(symbol, draw, seed):
    """In MXNet's order."""
    random, inputs = np.random.default_rng(seed), {}
    for name in (name for name in symbol.list_arguments() if name in draw.shapes):
        shape, between = draw.shapes[name], draw.ranges[name]
        values = random.integers(*between, shape, endpoint=True) if between else random.normal(size=shape)
        inputs[name] = values.astype(np.float32)
    return inputs


def converted_outputs(files, inputs):
    return torch_outputs(trainbook.from_mxnet(*files), inputs)


def assert_close(found, expected, note=""):
    """To 1e-4 of each output's largest value."""
    assert len(found) == len(expected), note
    for place, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        assert ours.shape == theirs.shape, f"output {place} {note}"
        usual = np.abs(theirs[np.abs(theirs) < 1e30]).max(initial=0)  # not the filler of an empty window
        np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-4 * usual, err_msg=f"output {place} {note}")


def saved_model(name):
    """The two files of a model that generate.py wrote, its inputs, and MXNet's outputs."""
    folder = Path(__file__).with_name("saved") / name
    files = folder / "model-symbol.json", folder / "model-0000.params"
    return files, dict(np.load(folder / "inputs.npz")), list(np.load(folder / "outputs.npz").values())


def write_params(path, arrays, magic=0xF993FAC9):
    """As MXNet's versions wrote it. The oldest had no magic number."""
    content = struct.pack("<QQQ", 0x112, 0, len(arrays))
    for array in arrays.values():
        if magic:
            content += struct.pack("<I", magic) + (b"" if magic == 0xF993FAC8 else struct.pack("<i", 0))
        content += struct.pack(f"<I{array.ndim}{'q' if magic else 'I'}", array.ndim, *array.shape)
        content += struct.pack("<iii", 2, 0, ["float32", "float64", "float16"].index(array.dtype.name))
        content += array.tobytes()
    content += struct.pack("<Q", len(arrays))
    for name in map(str.encode, arrays):
        content += struct.pack("<Q", len(name)) + name
    path.write_bytes(content)
    return path


def add_head(path, operator, attributes):
    """Ends a saved symbol with a loss that MXNet's wheels cannot load."""
    graph = json.loads(path.read_text())
    label = len(graph["nodes"])
    graph["nodes"] += [
        {"op": "null", "name": "label", "inputs": []},
        {"op": operator, "name": "head", "attrs": attributes, "inputs": [graph["heads"][0], [label, 0, 0]]},
    ]
    path.write_text(json.dumps(graph | {"heads": [[label + 1, 0, 0]]}))


def write_chain(folder, *operators):
    """A model without weights, in which each (name, operator, attributes) takes the one before it."""
    nodes = [{"op": "null", "name": "data", "inputs": []}]
    for name, operator, attributes in operators:
        nodes.append({"op": operator, "name": name, "attrs": attributes, "inputs": [[len(nodes) - 1, 0, 0]]})
    (folder / "chain.json").write_text(json.dumps({"nodes": nodes, "heads": [[len(nodes) - 1, 0, 0]]}))
    return folder / "chain.json", write_params(folder / "chain.params", {})
