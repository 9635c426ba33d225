import cv2
import numpy as np
import pytest
from PIL import Image

from ..helpers import column, exported, parse_csv, write_csv


def as_described(images):
    """The planes of model.name=flow, written a second time, for two RGB images of 12x20."""
    sums = np.array([image.astype(int).sum(axis=2) for image in images])
    greys = ((sums - sums.min()) * 255 // (sums.max() - sums.min())).astype(np.uint8)
    search, planes = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST), []
    search.setFinestScale(0)
    search.setPatchSize(4)
    search.setPatchStride(2)
    search.setVariationalRefinementIterations(0)
    for image, both in zip(images, (greys, greys[::-1]), strict=True):
        padded = [cv2.copyMakeBorder(grey, 0, 4, 0, 0, cv2.BORDER_REPLICATE) for grey in both]
        flow = search.calc(*padded, None)
        for size, gain, method in (((10, 8), 0.5, cv2.INTER_AREA), ((20, 16), 2, cv2.INTER_LINEAR)):
            resized = [cv2.resize(grey, size, interpolation=cv2.INTER_AREA) for grey in padded]
            start = np.round(cv2.resize(flow, size, interpolation=method) * gain * 32) / 32
            flow = cv2.VariationalRefinement.create().calc(*resized, start)
        flow = flow[:12]
        grey, other = both.astype(np.float32)
        places = flow + np.dstack(np.meshgrid(range(20), range(12))).astype(np.float32)
        warped = cv2.remap(other, np.round(places * 32) / 32, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        texture = np.hypot(cv2.Sobel(grey, -1, 1, 0), cv2.Sobel(grey, -1, 0, 1))
        planes.append(np.dstack([image / 255, flow, np.log(1 + abs(warped - grey)), np.log(1 + texture / 8)]))
    return np.dstack(planes).reshape(6, 2, 10, 2, 14).mean(axis=(1, 3))


@pytest.mark.parametrize(
    ("name", "prepare", "shape"),
    [("flow", as_described, [14, 6, 10]), ("correlation", lambda images: np.dstack(images) / 255, [6, 12, 20])],
)
def test_onnx_and_its_description_give_what_predict_does(cli, train, rows, pairs, name, prepare, shape):
    write_csv(pairs, [[*row[:2], (row[2] + row[5]) / 100] for row in rows])  # a target that a swap leaves as it is
    run = train(pairs, "data.symmetries=hflip,swap,rot180", "train.epochs=3", f"model.name={name}")
    answer, described = exported(cli, run)
    predicted = column(parse_csv(cli("predict", run, pairs).out), "prediction")
    batch = [prepare([np.array(Image.open(pairs.parent / path)) for path in row[:2]]) for row in rows]
    assert described["input"]["shape"] == ["batch", *shape] and np.ptp(predicted) > 1e-3
    np.testing.assert_allclose(answer(np.transpose(batch, (0, 3, 1, 2))), predicted, atol=1e-5)
