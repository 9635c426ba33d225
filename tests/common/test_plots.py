import base64
from xml.etree import ElementTree

import numpy as np
import pytest

from trainbook.common.tasks import plots, svg


def parsed(address):
    return ElementTree.fromstring(base64.b64decode(address.partition(",")[2]))


def ticks(image, anchor, axis):
    """The last panel's ticks, as (value, place)."""
    texts = image.findall(f".//*[@text-anchor='{anchor}']")[-1]
    return np.array(
        [(float(text.text.replace(",", "")), float(text.get(axis))) for text in texts if text.text[-1].isdigit()]
    )


def score_ticks(metric, scores):
    history = [{"epoch": epoch, "loss": 2.0, f"validation_{metric}": score} for epoch, score in enumerate(scores, 1)]
    return ticks(parsed(plots.learning_curves(history, 1)), "end", "y")[:, 0]


@pytest.mark.parametrize("metric", ["accuracy", "mean_recall"])
@pytest.mark.parametrize("scores", [[1.0], [0.99], [0.0, 0.0], [0.0, 0.6, 1.0], [None, np.nan]])
def test_the_axis_of_a_share_stays_between_0_and_1(metric, scores):
    found = score_ticks(metric, scores)
    assert 0 <= found.min() <= found.max() <= 1


def test_the_axis_of_an_error_is_not_limited():
    assert score_ticks("rmse", [7.0, 0.5]).max() == 7


@pytest.mark.parametrize(("middle", "spread"), [(0, 1), (1.7e9, 3600), (0, 1e-170), (-5e170, 1e170)])
def test_a_dot_lies_where_the_ticks_say(middle, spread):
    x, y = middle + spread * np.random.default_rng(0).normal(size=(2, 30))
    image = parsed(svg.figure(svg.Panel("x", "y", [svg.Series(x, y)], [plots.ZERO])))
    for values, anchor, axis, shift in ((x, "middle", "x", 0), (y, "end", "y", 4)):
        (low, start), *_, (high, end) = ticks(image, anchor, axis)
        places = [float(dot.get(f"c{axis}")) + shift for dot in image.findall(".//{*}circle")]
        np.testing.assert_allclose(places, start + (values - low) / (high - low) * (end - start), atol=0.3)


def test_a_name_stays_text(tmp_path):
    (tmp_path / "history.csv").write_text("epoch,loss\n1,0.5\n2,inf\n")
    (address,) = plots.compared_curves({"<b>&": tmp_path / "history.csv"})
    assert "<b>&" in parsed(address).itertext()
    points = svg.Series([np.nan, 1], [0, 1], names=["left out", "<i>"], label="a\x1bb\uffff\udc80")
    texts = set(parsed(svg.figure(svg.Panel("x\0", "y", [points]))).itertext())
    assert {"<i>", "a?b??", "x?"} <= texts and "left out" not in texts
