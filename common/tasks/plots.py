"""The report's plots and pictures, each as an address for an <img> that holds the image itself."""

import base64
import io
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

POINTS_DRAWN = 5000
SHARES = ("accuracy", "mean_recall", "macro_f1")  # the validation scores that lie between 0 and 1
COLOURS = {"training": "#8a94a3", "validation": "#1f6fd0"}


def new_figure(panels: int, height: float = 3.2) -> tuple["Figure", list["Axes"]]:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(4.8 * panels, height), layout="constrained")
    all_axes = list(figure.subplots(1, panels, squeeze=False)[0])
    for axes in all_axes:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, all_axes


def png_address(png: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(png).decode()


def picture_address(pixels: np.ndarray) -> str:
    """For (3, height, width) bytes."""
    from matplotlib.image import imsave

    picture = io.BytesIO()
    imsave(picture, np.ascontiguousarray(pixels.transpose(1, 2, 0)), format="png")
    return png_address(picture.getvalue())


def figure_address(figure: "Figure") -> str:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=160, metadata={"Software": None})
    return png_address(picture.getvalue())


def learning_curves(history: list[dict[str, Any]], best_epoch: int) -> str:
    """The loss, and the validation score if there is one."""
    panels = {"loss": {"training": "loss"}}
    for key in history[0]:
        if key.startswith("validation_"):
            panels.setdefault(key.removeprefix("validation_"), {})["validation"] = key
    figure, all_axes = new_figure(len(panels))
    epochs = [entry["epoch"] for entry in history]
    for axes, (title, curves) in zip(all_axes, panels.items(), strict=True):
        for subset, key in curves.items():
            values = [entry[key] for entry in history]
            axes.plot(epochs, values, "o-", color=COLOURS[subset], markersize=3, label=subset, clip_on=False)
        if title in SHARES:  # Matplotlib's margins would pass 0 and 1
            axes.set_ylim(*np.clip(axes.get_ylim(), 0, 1))
        axes.axvline(best_epoch, color="#2b8a57", linestyle=":", label="scored weights")
        axes.set(xlabel="epoch", ylabel=title)
        axes.locator_params(axis="x", integer=True, min_n_ticks=1)
        axes.legend(frameon=False)
    return figure_address(figure)


def compared_curves(histories: dict[str, Path]) -> list[str]:
    """A plot of each kind of score, with a line for each run. The values are the paths of their history.csv."""
    import pandas as pd

    tables = [pd.read_csv(path, index_col="epoch").filter(regex="^validation_|^loss$") for path in histories.values()]
    plots = []
    for column in dict.fromkeys(name for table in tables for name in table):
        figure, (axes,) = new_figure(1)
        for place, (run, table) in enumerate(zip(histories, tables, strict=True)):
            if column in table:
                axes.plot(table[column], color=f"C{place}", marker="os^"[place // 10 % 3], markersize=3, label=run)
        axes.set(xlabel="epoch", ylabel=column.replace("_", " "))
        axes.locator_params(axis="x", integer=True, min_n_ticks=1)
        axes.legend(frameon=False, fontsize="small", ncols=1 + len(tables) // 8)
        plots.append(figure_address(figure))
    return plots


def drawn_points(errors: np.ndarray) -> np.ndarray:
    """Few enough places to draw: an even spread, and the largest errors, which a spread would miss."""
    return np.union1d(np.arange(0, len(errors), len(errors) // POINTS_DRAWN + 1), np.argsort(np.abs(errors))[-50:])


def dots(count: int) -> dict[str, Any]:
    return {"s": 24 if count < 100 else 8, "alpha": 0.8 if count < 500 else 0.35, "linewidths": 0}


def fit_plot(truth: np.ndarray, predictions: np.ndarray) -> str:
    """Predicted against true, and the residuals against the prediction."""
    points = drawn_points(truth - predictions)
    truth = truth[points]
    predictions = predictions[points]
    figure, (fit, residuals) = new_figure(2, height=3.8)
    ends = [min(truth.min(), predictions.min()), max(truth.max(), predictions.max())]
    fit.plot(ends, ends, color=COLOURS["training"], linewidth=1)
    fit.scatter(truth, predictions, color=COLOURS["validation"], **dots(len(truth)))
    fit.set(xlabel="true", ylabel="predicted")
    residuals.axhline(0, color=COLOURS["training"], linewidth=1)
    residuals.scatter(predictions, truth - predictions, color=COLOURS["validation"], **dots(len(truth)))
    residuals.set(xlabel="predicted", ylabel="residual: true - predicted")
    return figure_address(figure)
