"""The report's plots and pictures, each as an address for an <img> that holds the image itself."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .svg import BLUE, GREY, Panel, Series, address, figure, line

POINTS_DRAWN = 5000
SHARES = ("accuracy", "mean_recall", "macro_f1")  # the validation scores that lie between 0 and 1
COLOURS = {"training": GREY, "validation": BLUE}
FAR = (-np.inf, np.inf)  # a guide through these runs from edge to edge
ZERO = line(FAR, [0, 0])

Curve = tuple[np.ndarray, np.ndarray]  # its x and y


def picture_address(pixels: np.ndarray) -> str:
    """For (3, height, width) bytes."""
    from PIL import Image

    picture = io.BytesIO()
    Image.fromarray(pixels.transpose(1, 2, 0)).save(picture, "png")
    return address(picture.getvalue(), "png")


def learning_curves(history: list[dict[str, Any]], best_epoch: int) -> str:
    """The loss, and the validation score if there is one."""
    epochs = [entry["epoch"] for entry in history]
    best = line([best_epoch] * 2, FAR, colour="#2b8a57", dashed=True, label="scored weights")
    panels: dict[str, Panel] = {}
    for key in ["loss", *(key for key in history[0] if key.startswith("validation_"))]:
        title = key.removeprefix("validation_")
        subset = "training" if key == "loss" else "validation"
        panel = panels.setdefault(title, Panel("epoch", title, [], [best], is_share=title in SHARES))
        panel.series.append(
            Series(epochs, [entry[key] for entry in history], COLOURS[subset], joined=True, label=subset)
        )
    return figure(*panels.values())


def compared_curves(histories: dict[str, Path]) -> list[str]:
    """A plot of each kind of score, with a line for each run. The values are the paths of their history.csv."""
    import pandas as pd

    panels: dict[str, Panel] = {}
    for place, (run, path) in enumerate(histories.items()):
        colour = f"hsl({(215 + 137 * place) % 360}, 70%, 42%)"  # by the golden angle, so that no two are alike
        table = pd.read_csv(path, index_col="epoch")
        for name in table.filter(regex="^validation_|^loss$").columns:
            panel = panels.setdefault(name, Panel("epoch", name.replace("_", " "), []))
            panel.series.append(Series(table.index, table[name], colour, joined=True, dashed=place % 10 > 4, label=run))
    return list(map(figure, panels.values()))


def drawn_points(errors: np.ndarray) -> np.ndarray:
    """Few enough places to draw: an even spread, and the largest errors, which a spread would miss."""
    return np.union1d(np.arange(0, len(errors), len(errors) // POINTS_DRAWN + 1), np.argsort(np.abs(errors))[-50:])


def scatter(
    x_label: str,
    y_label: str,
    x: np.ndarray,
    y: np.ndarray,
    curve: Curve | None = None,
    limits: Sequence[Curve] = (),
    names: dict[int, int] | None = None,
) -> Panel:
    """Dots beside the curve that they should follow, or else beside zero.

    `limits` are dashed, and `names` has what to write beside the dots at some places.
    """
    series = [line(*curve), Series(x, y)] if curve else [Series(x, y)]
    if names:
        series.append(Series(x[list(names)], y[list(names)], names=list(names.values())))
    guides = [line(*limit, dashed=True) for limit in limits]
    return Panel(x_label, y_label, series, guides if curve else [ZERO, *guides])


def fit_plot(truth: np.ndarray, predictions: np.ndarray) -> str:
    """Predicted against true, and the residuals against the prediction."""
    points = drawn_points(truth - predictions)
    truth = truth[points]
    predictions = predictions[points]
    ends = np.array([np.nanmin([truth, predictions]), np.nanmax([truth, predictions])])
    return figure(
        scatter("true", "predicted", truth, predictions, curve=(ends, ends)),
        scatter("predicted", "residual: true - predicted", predictions, truth - predictions),
    )
