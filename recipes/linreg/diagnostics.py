"""The saved fit's residuals and leverage, and the report's plots of them."""

from typing import Any

import numpy as np

from trainbook.common.data.dataset import Data
from trainbook.common.data.table.encoding import FeatureRows
from trainbook.common.tasks import plots
from trainbook.common.tasks.regression import root_mean_square
from trainbook.common.training.checkpoint import Weights

from .uncertainty import FULL_LEVERAGE
from .whitening import chunks

LINES = plots.COLOURS["training"]
DOTS = plots.COLOURS["validation"]
LARGE_COOKS_DISTANCE = 0.5
ROWS_NAMED = 3


class Diagnostics:
    """Each array has a value for each training row. With a logged target, residuals are those of the logarithm."""

    def __init__(self, data: Data, weights: Weights) -> None:
        self.data = data
        self.weights = weights
        self.rows = data.split.train
        design = data.spec
        inputs = data.rows.inputs
        y = design.response(data.truth[self.rows])
        shares = inputs.weights[self.rows] / inputs.weights[self.rows].sum()
        self.fitted = np.empty(len(y))
        self.leverage = np.empty(len(y))
        gradient = np.zeros(1 + len(design.term_names))
        for part in chunks(len(y)):
            terms = design.terms(inputs[self.rows[part]])
            x = design.whitening.orthonormal(terms, shares[part])
            self.fitted[part] = self.line(terms)
            self.leverage[part] = (x * x).sum(axis=1)
            gradient += (np.sqrt(shares[part]) * (y[part] - self.fitted[part])) @ x
        self.distance = np.hypot.reduce(gradient)  # from the fitted values of least squares, as a root mean square

        self.residuals = (y - self.fitted) * np.sqrt(shares * len(y))  # weighted, so that all should be alike in size
        self.rank = len(design.whitening.kept) + design.intercept
        sigma = root_mean_square(self.residuals) * np.sqrt(len(y) / max(len(y) - self.rank, 1))
        room = np.where(self.leverage < FULL_LEVERAGE, 1 - self.leverage, np.inf)
        self.standardised = self.residuals / (sigma or 1) / np.sqrt(room)
        self.cooks_distance = self.standardised**2 * self.leverage / room / self.rank
        self.drawn = np.union1d(plots.drawn_points(self.residuals), np.argsort(self.leverage)[-50:])
        self.style = {"color": DOTS, **plots.dots(len(self.drawn))}
        self.residual_label = "weighted residual" if design.weight_column else "residual"

    def line(self, terms: np.ndarray) -> np.ndarray:
        return terms @ self.weights["weight"][0] + self.weights["bias"]

    def scatter(self, axes: Any, x: np.ndarray, residuals: np.ndarray, **labels: str) -> None:
        axes.axhline(0, color=LINES, linewidth=1)
        axes.scatter(x[self.drawn], residuals[self.drawn], **self.style)
        axes.set(**labels)

    def residual_plot(self) -> str:
        """The fit over its own rows, as a curve if there is one feature; and the residuals against the fit."""
        design = self.data.spec
        rows = self.rows[self.drawn]
        fitted = self.fitted[self.drawn]
        figure, (fit, residuals) = plots.new_figure(2, height=3.8)
        target = "log of target" if design.log_target else "target"
        if len(design.numbers) == 1 and not design.categories:
            x = design.numbers[0].value_at(np.linspace(-1, 1, 200))
            terms = design.terms(FeatureRows(x[:, None], words=np.empty((200, 0), object), weights=np.ones(200)))
            fit.plot(x, design.decode(self.line(terms)), color=LINES)
            fit.scatter(self.data.rows.inputs.numbers[rows, 0], self.data.truth[rows], **self.style)
            fit.set(xlabel="feature", ylabel="target")
        else:
            ends = [fitted.min(), fitted.max()]
            fit.plot(ends, ends, color=LINES)
            fit.scatter(fitted, design.response(self.data.truth[rows]), **self.style)
            fit.set(xlabel=f"fitted {target}", ylabel=target)
        self.scatter(residuals, self.fitted, self.residuals, xlabel=f"fitted {target}", ylabel=self.residual_label)
        return plots.figure_address(figure)

    def leverage_plot(self) -> str:
        """The residuals in the file's order, and against leverage with the most influential rows numbered."""
        figure, (by_row, by_leverage) = plots.new_figure(2, height=3.8)
        self.scatter(by_row, self.rows + 1, self.residuals, xlabel="row", ylabel=self.residual_label)
        self.scatter(by_leverage, self.leverage, self.standardised, xlabel="leverage", ylabel="standardised residual")
        named = np.argsort(self.cooks_distance)[-ROWS_NAMED:]
        by_leverage.scatter(self.leverage[named], self.standardised[named], color=DOTS, s=24)
        for place in named:
            point = self.leverage[place], self.standardised[place]
            by_leverage.annotate(str(self.rows[place] + 1), point, (4, 3), textcoords="offset points", fontsize=8)
        by_leverage.set(xlim=(0, None), ylim=by_leverage.get_ylim())
        leverage = np.geomspace(1e-6, 1, 400)
        limit = np.sqrt(LARGE_COOKS_DISTANCE * self.rank * (1 - leverage) / leverage)
        by_leverage.plot(leverage, limit, leverage, -limit, color=LINES, linestyle="--", linewidth=1)
        return plots.figure_address(figure)
