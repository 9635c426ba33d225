"""A finished run in PyTorch and ONNX, and RecordIO as its data."""

import numpy as np
import onnxruntime
import pytest

from ..helpers import chances, parse_csv, read_json
from .conftest import stripes

CLASSES = ["0", "1", "2"]


@pytest.fixture
def packed(mx, tmp_path):
    writer = mx.recordio.MXRecordIO(str(tmp_path / "stripes.rec"), "w")
    for image, label in zip(*stripes(), strict=True):
        writer.write(mx.recordio.pack_img(mx.recordio.IRHeader(0, int(label), 0, 0), image, 3, ".png"))
    writer.close()
    return tmp_path / "stripes.rec"


def probabilities(printed):
    return np.array([[float(row[f"p_{name}"]) for name in CLASSES] for row in parse_csv(printed)])


def test_a_run_on_recordio_predicts_alike_in_torch_and_onnx(train, cli, packed, tmp_path):
    run, (images, labels) = train(packed), stripes()
    assert read_json(run / "model.json")["classes"] == CLASSES
    expected = probabilities(cli("predict", run, packed, "backend=mxnet").out)
    assert np.mean(expected.argmax(1) == labels) > 0.9
    in_torch = cli("predict", run, packed, "backend=torch")
    assert "Backend: torch" in in_torch.err
    np.testing.assert_allclose(probabilities(in_torch.out), expected, atol=1e-4)

    cli("evaluate", run, packed, "--out", "scored", "backend=torch")
    accuracy = read_json(tmp_path / "scored/metrics.json")["test"]["accuracy"]
    assert accuracy == pytest.approx(np.mean(expected.argmax(1) == labels))

    cli("export", run, "--onnx", "model.onnx")
    pixels = np.repeat(images[:, None], 3, axis=1).astype(np.float32)
    (found,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"images": pixels})
    np.testing.assert_allclose(found, expected, atol=1e-4)

    symbol = run / "model-symbol.json"
    symbol.write_text(symbol.read_text().replace('"relu"', '"tanh"'))
    assert "no longer gives the answer" in cli("predict", run, packed, "backend=torch", status=2).err


def test_the_saved_symbol_gives_the_probabilities_of_a_balanced_run(mx, train, cli, folders):
    for path in sorted(min(folders.iterdir()).iterdir())[8:]:
        path.unlink()
    run = train(folders, "train.balance=true")
    predicted = parse_csv(cli("predict", run, folders, "backend=mxnet").out)
    in_torch = parse_csv(cli("predict", run, folders, "backend=torch").out)
    np.testing.assert_allclose(chances(in_torch), chances(predicted), atol=1e-4)
    saved = mx.gluon.SymbolBlock.imports(str(run / "model-symbol.json"), ["data"], str(run / "model-0000.params"))
    images = [mx.image.imread(str(folders / row["input"])).transpose((2, 0, 1)) for row in predicted]
    found = saved(mx.nd.stack(*images).astype("float32")).softmax().asnumpy()
    np.testing.assert_allclose(found, chances(predicted), atol=1e-4)
