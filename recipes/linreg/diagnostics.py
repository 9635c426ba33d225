"""The residuals and leverage of a least-squares fit, and the report's plots of them."""

import numpy as np

from trainbook.common.data.dataset import Data
from trainbook.common.tasks.plots import ZERO, against, drawn_points
from trainbook.common.tasks.regression import root_mean_square
from trainbook.common.tasks.svg import Panel, Series, figure, line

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

    def plots(self, data: Data, weights: np.ndarray, fitted: np.ndarray) -> tuple[str, str]:
        """The fit and its residuals; then those in the file's order, and against leverage with a few rows numbered."""
        design = data.spec
        drawn = np.union1d(drawn_points(self.residuals), np.argsort(self.leverage)[-50:])
        rows = data.split.train[drawn]
        target = "log of target" if design.log_target else "target"
        fit = against(f"fitted {target}", target, fitted[drawn], design.response(data.truth[rows]))
        if len(design.numbers) == 1 and not design.categories:
            x = design.numbers[0].value_at(np.linspace(-1, 1, 200))
            curve = line(x, design.decode(design.terms_of(x[:, None]) @ weights[1:] + weights[0]))
            fit = Panel("feature", "target", [curve, Series(data.rows.inputs.numbers[rows, 0], data.truth[rows])])

        def residuals_by(label: str, x: np.ndarray) -> Panel:
            points = Series(x, self.residuals[drawn] * np.sqrt(len(fitted)))
            return Panel(label, "weighted residual" if design.weight_column else "residual", [points], [ZERO])

        named = np.argsort(self.cooks_distance)[-ROWS_NAMED:]
        points = [
            Series(self.leverage[drawn], self.standardised[drawn]),
            Series(self.leverage[named], self.standardised[named], names=data.split.train[named] + 1),
        ]
        leverage = np.geomspace(1e-6, 1, 200)
        limit = np.sqrt(LARGE_COOKS_DISTANCE * self.rank * (1 - leverage) / leverage)
        limits = [line(leverage, each, dashed=True) for each in (limit, -limit)]
        return (
            figure(fit, residuals_by(f"fitted {target}", fitted[drawn])),
            figure(residuals_by("row", rows + 1), Panel("leverage", "standardised residual", points, [ZERO, *limits])),
        )
