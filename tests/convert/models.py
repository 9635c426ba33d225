"""Saves symbols with random weights, as MXNet does, and gets MXNet's outputs for them."""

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
