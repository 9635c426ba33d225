"""Autocorrelated errors as an autoregression, so that standard errors can be built from its independent shocks.

If errors = L @ shocks, the fit's error x.T @ errors is (L.T @ x).T @ shocks. That is again a sum of independent terms,
to which the formulas for unequal variance or for clusters apply unchanged.
Whatever dependence the autoregression misses, as in a panel, shows in the slow waves of those terms.
The errors stay too small for random walks, which look related about one time in four.
"""

from dataclasses import dataclass

import numpy as np
import scipy  # it loads each of its parts on first use, so `predict` starts sooner

from trainbook.common.tasks.resampling import autocorrelations

MOST_LAGS = 200  # enough to reach a member's previous row in a panel of this many
ROWS_FOR_EACH_LAG = 4
FEWEST_COSINES = 8


@dataclass
class Autoregression:
    coefficients: np.ndarray  # of the previous error, the one before it, and so on
    unexplained: float  # the shocks' share of the errors' variance

    @classmethod
    def fit(cls, errors: np.ndarray) -> "Autoregression | None":
        """Yule and Walker's estimate for errors in order of time, with the lags that AIC prefers. None for no lags."""
        if not errors.any():
            return None
        correlations = autocorrelations(errors)
        coefficients = np.empty(0)
        unexplained = 1.0
        best = None
        best_aic = 0.0
        for lags in range(1, min(len(errors) // ROWS_FOR_EACH_LAG, MOST_LAGS) + 1):  # Levinson and Durbin's recursion
            partial = (correlations[lags] - coefficients @ correlations[lags - 1 : 0 : -1]) / unexplained
            coefficients = np.append(coefficients - partial * coefficients[::-1], partial)
            unexplained *= 1 - partial**2
            aic = len(errors) * np.log(unexplained) + 2 * lags
            # Fitting alone makes residuals correlate negatively, which is no reason to shrink the standard errors.
            if aic < best_aic and coefficients.sum() > 0:
                best = cls(coefficients, unexplained)
                best_aic = aic
        return best

    def freedom(self, rows: int) -> int:
        """The degrees of freedom of t. They fall with each lag, and with the time for which an error lasts."""
        autocorrelation_time = self.unexplained / (1 - self.coefficients.sum()) ** 2
        return max(round(rows / (autocorrelation_time + len(self.coefficients))), 1)

    def prewhiten(self, x: np.ndarray, errors: np.ndarray, order: np.ndarray) -> None:
        """In place, turn each error into its shock, and each row of x into the sum of all that this shock reaches."""
        polynomial = np.append(1, -self.coefficients)
        errors[order] = scipy.signal.lfilter(polynomial, [1], errors[order])
        for column in x.T:
            column[order[::-1]] = scipy.signal.lfilter([1], polynomial, column[order[::-1]])


def cosine_factor(scores: np.ndarray, order: np.ndarray) -> np.ndarray:
    """(columns, cosines): a factor of the covariance of the scores' sums, from their slowest cosines in time.

    This is the equal-weighted cosine estimate of Lazarus, Lewis, Stock and Watson (2018), with their number of cosines.
    """
    rows = len(scores)
    count = min(max(int(0.4 * rows ** (2 / 3)), FEWEST_COSINES), rows - 1)
    waves = [scipy.fft.dct(column[order], norm="ortho")[1 : count + 1].copy() for column in scores.T]
    return np.array(waves) * np.sqrt(rows / count)
