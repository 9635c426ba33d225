"""How sure a fit is: standard errors, t and p, confidence intervals and prediction intervals.

On orthonormal columns, the textbook's (X'X)^-1 is the identity, so each formula is short. A covariance matrix is kept
as a factor S, whose S @ S.T it is, since squares would lose digits or overflow.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy  # it loads each of its parts on first use, so `predict` starts sooner

from trainbook.common.data.dataset import Data
from trainbook.common.tasks.regression import root_mean_square
from trainbook.common.training.checkpoint import Weights

from .autocorrelation import Autoregression, cosine_factor
from .config import Config, Errors
from .diagnostics import FULL_LEVERAGE, Diagnostics
from .whitening import chunks, qr_triangle

FEW_CLUSTERS = 30
NORMAL = 10**12  # with so many degrees of freedom, t is the normal distribution


class Dependence(NamedTuple):
    """What the standard errors allow for."""

    kind: Errors
    clusters: np.ndarray  # each training row's, numbered from 0
    order: np.ndarray | None  # of those rows in time, if autocorrelation is allowed for

    @classmethod
    def of(cls, store: Any, rows: np.ndarray, config: Config) -> "Dependence":
        is_series = bool(store.series) and config.model.errors == Errors.auto
        return cls(
            kind=config.kind_of_errors(is_series),
            clusters=np.unique(store.clusters[rows], return_inverse=True)[1],
            order=np.argsort(store.times[rows]) if is_series else None,
        )

    def is_one_cluster(self) -> bool:
        return self.kind == Errors.clustered and not self.clusters.any()


@dataclass
class Uncertainty:
    factor: np.ndarray  # of the covariance of (bias, weights)
    noise: float  # the standard deviation of the error of a complete row of weight 1
    freedom: int  # the degrees of freedom of t
    noise_freedom: int  # those of the noise, which autocorrelation leaves far better known than the coefficients
    lags: int = 0  # of the autoregression that was allowed for. It is only reported, and not saved
    cosines: np.ndarray | None = None  # a second factor, if there are lags. Only coefficients.csv needs it

    @classmethod
    def of_least_squares(cls, fit: Diagnostics, dependence: Dependence, is_filled: np.ndarray) -> "Uncertainty | None":
        """None if the rows are too few to tell. It overwrites the fit's arrays."""
        if fit.freedom < 1 or dependence.is_one_cluster():
            return None
        residuals = errors = fit.residuals
        room = 1 - fit.leverage
        complete = ~is_filled if room[~is_filled].sum() >= 1 else slice(None)
        noise = root_mean_square(residuals[complete]) * np.sqrt(fit.row_weights.sum() / room[complete].mean())
        bread = fit.whitening.to_terms()
        if dependence.kind == Errors.ordinary:
            return cls(bread * fit.sigma, noise, fit.freedom, noise_freedom=fit.freedom)
        if dependence.kind == Errors.hc3:
            # Each row's error in a fit without it. Where there is no such fit, the typical error stands in.
            errors = np.divide(residuals, room, out=np.full(len(room), fit.sigma), where=fit.leverage < FULL_LEVERAGE)
        return cls.sandwich(bread, fit.x, errors[None], residuals[None], dependence, fit.freedom, noise)

    @classmethod
    def sandwich(
        cls,
        bread: np.ndarray,
        x: np.ndarray,
        errors: np.ndarray,
        residuals: np.ndarray,
        dependence: Dependence,
        freedom: int,
        noise: float = 0.0,
    ) -> "Uncertainty":
        """Robust or clustered errors, for a fit that is off by `bread @ x.T @ errors`. It overwrites x and errors.

        `errors` and `residuals` have a row for each equation, and x has a block of columns for each.
        """
        rows = len(x)
        order = dependence.order
        found_series = []
        for block, own_errors, own_residuals in zip(np.hsplit(x, len(errors)), errors, residuals, strict=True):
            if order is not None and (series := Autoregression.fit(own_residuals[order])):
                series.prewhiten(block, own_errors, order)
                found_series.append(series)
            block *= own_errors[:, None]  # x is now each row's gradient, or score

        sums = x
        correction = 1.0
        if dependence.kind == Errors.clustered:
            sums = scipy.sparse.csr_array((np.ones(rows), (dependence.clusters, np.arange(rows)))) @ x
            correction = len(sums) / (len(sums) - 1) * (rows - 1) / freedom  # for small samples, as in Stata
            freedom = len(sums) - 1
        factor = qr_triangle(sums[part] for part in chunks(len(sums))).T * np.sqrt(correction)
        found = cls(bread @ factor, noise, freedom, noise_freedom=freedom)
        if order is not None and found_series:
            found.lags = max(len(series.coefficients) for series in found_series)
            found.cosines = bread @ cosine_factor(x, order)
            found.freedom = min(freedom, found.cosines.shape[1], *(series.freedom(rows) for series in found_series))
        return found

    @classmethod
    def from_arrays(cls, saved: Weights) -> "Uncertainty | None":
        if "errors.factor" not in saved:
            return None
        freedoms = saved["errors.freedom"].tolist()  # earlier runs have one for both
        return cls(saved["errors.factor"], saved["errors.noise"].item(), freedoms[0], noise_freedom=freedoms[-1])

    def arrays(self) -> Weights:
        freedoms = np.array([self.freedom, self.noise_freedom])
        return {"errors.factor": self.factor, "errors.noise": np.array([self.noise]), "errors.freedom": freedoms}

    def standard_errors(self, combinations: np.ndarray) -> np.ndarray:
        """Of `combinations @ (bias, weights)`. Of two estimates the larger counts, since each misses something.

        The cosines miss a term that lasts only a short while, and `factor` a dependence that is no autoregression.
        """
        factors = [factor for factor in (self.factor, self.cosines) if factor is not None]
        return np.max([np.hypot.reduce(np.abs(combinations @ factor), axis=1) for factor in factors], axis=0)

    def prediction_margin(self, terms: np.ndarray, row_weights: np.ndarray, level: float) -> np.ndarray:
        """Half the width of each row's interval: the doubt about the fit, and the row's own error."""
        of_fit = self.standard_errors(np.column_stack([np.ones(len(terms)), terms]))
        of_row = self.noise / np.sqrt(np.where(row_weights > 0, row_weights, np.nan))
        t_of_fit, t_of_row = scipy.special.stdtrit([self.freedom, self.noise_freedom], (1 + level) / 2)
        return np.hypot(t_of_fit * of_fit, t_of_row * of_row)


class Coefficient(NamedTuple):
    """A row of coefficients.csv."""

    term: str
    coefficient: float
    standard_error: float | None = None
    t: float | None = None
    p: float | None = None  # two-sided
    low: float | None = None  # of the 95% confidence interval
    high: float | None = None

    def with_error(self, error: float, uncertainty: Uncertainty) -> "Coefficient":
        """The whole row, given the standard error. An exact fit has no t or p."""
        margin = float(scipy.special.stdtrit(uncertainty.freedom, 0.975)) * error
        row = self._replace(standard_error=error, low=self.coefficient - margin, high=self.coefficient + margin)
        if not error:
            return row
        t = self.coefficient / error
        return row._replace(t=t, p=2 * float(scipy.special.stdtr(uncertainty.freedom, -abs(t))))


def coefficient_table(
    names: list[str], combinations: np.ndarray, weights: np.ndarray, uncertainty: Uncertainty | None, fitted: np.ndarray
) -> list[Coefficient]:
    """A row for each of `combinations @ weights`. Only the `fitted` ones, which are not collinear, have an error."""
    table = list(map(Coefficient, names, (combinations @ weights).tolist()))
    if uncertainty:
        errors = uncertainty.standard_errors(combinations).tolist()
        for place in np.flatnonzero(fitted):
            table[place] = table[place].with_error(errors[place], uncertainty)
    return table


def describe_errors(data: Data, uncertainty: Uncertainty | None) -> str:
    if not uncertainty:
        return "There are too few rows or groups for standard errors."
    is_filled = np.isnan(data.rows.inputs.numbers).any(axis=1)[data.split.train]
    kind = data.config.kind_of_errors(bool(data.rows.store.series))
    names = {
        Errors.ordinary: "ordinary",
        Errors.hc3: f"robust to unequal variance ({'HC0' if data.spec.is_logistic else 'HC3'})",
        Errors.clustered: f"clustered by {data.config.data.group}",
    }
    freedom = f", with {uncertainty.freedom:,} degrees of freedom" if uncertainty.freedom < NORMAL else ""
    text = f"The standard errors in coefficients.csv are {names[kind]}{freedom}."
    if data.config.model.errors == Errors.auto and kind != Errors.ordinary:
        if series := data.rows.store.series:
            found = f"with lags up to {uncertainty.lags}" if uncertainty.lags else "though none was found"
            text += f" They allow for autocorrelation in the order of {series}, {found}."
        text += " For R's table, set model.errors=ordinary."
    if kind == Errors.clustered and (groups := uncertainty.noise_freedom + 1) < FEW_CLUSTERS:
        text += f" With only {groups} groups, the errors may be too small."
    if is_filled.any():
        text += f" Rows with a number filled in: {is_filled.sum():,}. data.incomplete=drop leaves them out, as R does."
    return text
