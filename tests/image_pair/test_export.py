import numpy as np
from PIL import Image

from ..helpers import column, exported, parse_csv, write_csv


def test_onnx_and_its_description_give_what_predict_does(cli, train, rows, pairs):
    write_csv(pairs, [[*row[:2], (row[2] + row[5]) / 100] for row in rows])  # a target that a swap leaves as it is
    run = train(pairs, "data.symmetries=hflip,swap,rot180", "train.epochs=8")
    answer, described = exported(cli, run)
    predicted = column(parse_csv(cli("predict", run, pairs).out), "prediction")
    batch = [np.dstack([Image.open(pairs.parent / name) for name in row[:2]]).transpose(2, 0, 1) / 255 for row in rows]
    assert described["input"]["shape"] == ["batch", 6, 12, 20] and np.ptp(predicted) > 1e-3
    np.testing.assert_allclose(answer(batch), predicted, atol=1e-5)
