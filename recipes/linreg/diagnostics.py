"""The residuals and leverage of a least-squares fit, and the report's plots of them."""

import numpy as np

from trainbook.common.data.dataset import Data
from trainbook.common.tasks.plots import drawn_points, figure, scatter
from trainbook.common.tasks.regression import root_mean_square

from .whitening import Whitening

FULL_LEVERAGE = 1 - 1e-9  # the fit passes through such a row whatever its target, as with a category's only row
LARGE_COOKS_DISTANCE = 0.5
ROWS_NAMED = 3


class Diagnostics:
    """Each array has a value for each row. The residuals are weighted, so that all should be alike in size."""

    def __init__(self, terms: np.ndarray, y: np.ndarray, row_weights: np.ndarray, whitening: Whitening) -> None:
        self.whitening = whitening
        self.row_weights = row_weights
        self.shares = row_weights / row_weights.sum()
        self.x = whitening.orthonormal(terms, self.shares)
        self.leverage = np.einsum("ij,ij->i", self.x, self.x)
        self.rank = len(whitening.kept) + whitening.intercept
        self.freedom = len(y) - self.rank

        self.residuals = np.sqrt(self.shares) * (y - self.shares @ y * whitening.intercept)
        rounding = 1e-15 * root_mean_square(self.residuals)
        for _ in range(2):  # take away all that the terms can explain, and then the rounding of that
            self.residuals -= self.x @ (self.residuals @ self.x)
        if root_mean_square(self.residuals) < rounding:  # an exact fit, whose t and p would describe the rounding
            self.residuals[:] = 0
        self.sigma = root_mean_square(self.residuals) * np.sqrt(len(y) / max(self.freedom, 1))

        room = np.where(self.leverage < FULL_LEVERAGE, 1 - self.leverage, np.inf)
        self.standardised = self.residuals / (self.sigma or 1) / np.sqrt(room)
        self.cooks_distance = self.standardised**2 * self.leverage / room / self.rank

    def residual_plot(self, data: Data, weights: np.ndarray, fitted: np.ndarray) -> str:
        """The fit over its own rows, as a curve if there is one feature; and the residuals against the fit."""
        design = data.spec
        drawn = drawn_points(self.residuals)
        rows = data.split.train[drawn]
        fitted = fitted[drawn]
        target = "log of target" if design.log_target else "target"
        if len(design.numbers) == 1 and not design.categories:
            x = design.numbers[0].value_at(np.linspace(-1, 1, 200))
            y = design.decode(design.terms_of(x[:, None]) @ weights[1:] + weights[0])
            fit = scatter("feature", "target", data.rows.inputs.numbers[rows, 0], data.truth[rows], curve=(x, y))
        else:
            ends = np.array([fitted.min(), fitted.max()])
            fit = scatter(f"fitted {target}", target, fitted, design.response(data.truth[rows]), curve=(ends, ends))
        return figure(fit, scatter(f"fitted {target}", residual_label(data), fitted, self.in_target_units(drawn)))

    def leverage_plot(self, data: Data) -> str:
        """The residuals in the file's order, and against leverage with the most influential rows numbered."""
        influential = np.argsort(self.cooks_distance)[-ROWS_NAMED:]
        drawn = np.unique([*drawn_points(self.residuals), *np.argsort(self.leverage)[-50:], *influential])
        row_numbers = data.split.train[drawn] + 1
        leverage = np.geomspace(1e-6, 1, 200)
        limit = np.sqrt(LARGE_COOKS_DISTANCE * self.rank * (1 - leverage) / leverage)
        by_leverage = scatter(
            "leverage",
            "standardised residual",
            self.leverage[drawn],
            self.standardised[drawn],
            limits=[(leverage, limit), (leverage, -limit)],
            names={place: row_numbers[place] for place in np.searchsorted(drawn, influential)},
        )
        return figure(scatter("row", residual_label(data), row_numbers, self.in_target_units(drawn)), by_leverage)

    def in_target_units(self, places: np.ndarray) -> np.ndarray:
        """These residuals, for row weights whose mean is 1."""
        return self.residuals[places] * np.sqrt(len(self.residuals))


def residual_label(data: Data) -> str:
    return "weighted residual" if data.spec.weight_column else "residual"
