import numpy as np
import pytest

from ..helpers import chances, exported, parse_csv
from .conftest import module


@pytest.mark.parametrize("settings", [[], ["data.flip=true", "data.size=20x24"]])
def test_onnx_and_its_description_give_what_predict_does(cli, train, folders, settings):
    for path in sorted(folders.glob("point/*"))[:15]:  # uneven classes, whose shares must be in the graph
        path.unlink()
    run = train(folders, "train.epochs=8", *settings)
    answer, described = exported(cli, run)
    predicted = parse_csv(cli("predict", run, folders).out)
    size, names = (described["height"], described["width"]), ("hdu", "layout", "resample", "noise")
    batch = [
        module("cutouts").load_cutout(folders / row["input"], size, *map(described.get, names)).astype(np.float16)
        for row in predicted
    ]
    assert np.ptp(chances(predicted)[:, 0]) > 0.01
    np.testing.assert_allclose(answer(batch), chances(predicted), atol=1e-5)
