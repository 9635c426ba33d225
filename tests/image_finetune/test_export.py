import cv2
import numpy as np
import pytest
from PIL import Image

from trainbook.common.data.image.images import resized_rgb

from ..helpers import chances, exported, parse_csv


def test_a_program_that_resizes_with_pillow_gets_the_same_answers_from_opencv(cli, train, folders, tmp_path):
    run = train(folders, "train.epochs=1")
    answer, described = exported(cli, run)
    large = tmp_path / "large"
    large.mkdir()
    for number, pixels in enumerate(np.random.default_rng(0).integers(256, size=(4, 37, 50, 3), dtype=np.uint8)):
        Image.fromarray(pixels).save(large / f"{number}.png")
    expected = chances(parse_csv(cli("predict", run, large).out))

    assert described["resize"] == "bilinear"  # as in the test network's config
    size = described["width"], described["height"]
    images = [Image.open(path).resize(size, Image.Resampling.BILINEAR) for path in sorted(large.iterdir())]
    batch = np.array(images, np.float32).transpose(0, 3, 1, 2) / 255
    np.testing.assert_allclose(answer(batch), expected, atol=1e-5)
    network = cv2.dnn.readNetFromONNX(str(run.with_name("exported.onnx")))
    network.setInput(batch)
    np.testing.assert_allclose(network.forward(), expected, atol=1e-4)


@pytest.mark.parametrize("channels", [1, 3])
def test_sixteen_bits_are_resized_as_eight_are(channels):
    pixels = np.random.default_rng(0).choice(np.array([0, 255], np.uint8), (9, 30, channels))
    narrow = resized_rgb(pixels, 12, 20, "bicubic")
    wide = resized_rgb(pixels * np.uint16(257), 12, 20, "bicubic")
    assert wide.dtype == np.uint16 and wide.shape == (3, 12, 20)
    np.testing.assert_allclose(wide / 257, narrow, atol=1.5)
