"""A missing number's terms take their expected values, given the other terms of the row.

A median would break the relation between correlated features, and can reverse the sign of a coefficient.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from trainbook.common.training.checkpoint import Weights

MAX_STEPS = 30


@dataclass
class Filler:
    """The terms as a multivariate normal distribution. Those of numbers come first, and only they can be missing."""

    mean: np.ndarray
    scale: np.ndarray
    precision: np.ndarray  # (terms, terms of numbers): columns of the inverse covariance of the scaled terms

    @staticmethod
    def rows_to_learn_from(rows: int, terms: int) -> np.ndarray:
        """A sample of about two million cells, with enough rows for a covariance matrix."""
        most = max(2_000_000 // terms, 4 * terms)
        return np.arange(rows) if rows <= most else np.random.default_rng(0).choice(rows, most, replace=False)

    @classmethod
    def fit(cls, terms: np.ndarray, targets: np.ndarray, numeric_terms: int) -> "Filler":
        """Learn how the terms vary together. The target helps with that, and has no part in filling a row."""
        known = np.ma.masked_invalid(np.column_stack([terms, targets / (np.abs(targets).max() or 1)]))
        centre = known.mean(axis=0).filled(0)
        scale = known.std(axis=0).filled(0)
        scale[scale < 1e-12] = 1
        mean, covariance = normal_fit(((known - centre) / scale).filled(0), np.isnan(terms[:, :numeric_terms]))
        precision = np.linalg.inv(covariance[:-1, :-1])[:, :numeric_terms]
        return cls((centre + mean * scale)[:-1], scale[:-1], np.ascontiguousarray(precision))

    @classmethod
    def from_arrays(cls, saved: Weights) -> "Filler | None":
        """The saved filler, or None for a model that fills with medians."""
        return cls(saved["fill.mean"], saved["fill.scale"], saved["fill.precision"]) if "fill.mean" in saved else None

    def arrays(self) -> Weights:
        return {"fill.mean": self.mean, "fill.scale": self.scale, "fill.precision": self.precision}

    def steps(self) -> int:
        """How many steps of conjugate gradients to take. One for each hole would be exact, but for rounding."""
        return min(2 * self.precision.shape[1], MAX_STEPS)

    def fill(self, terms: np.ndarray) -> None:
        """Replace each NaN, in place."""
        rows = np.flatnonzero(np.isnan(terms).any(axis=1))
        if not len(rows):
            return
        count = self.precision.shape[1]
        holes = np.isnan(terms[rows, :count])
        scaled = np.nan_to_num((terms[rows] - self.mean) / self.scale)
        expected = expected_values(scaled, holes, self.precision, self.steps()) * self.scale[:count] + self.mean[:count]
        terms[rows, :count] = np.where(holes, expected, terms[rows, :count])


def expected_values(centred: Any, holes: Any, precision: Any, steps: int) -> Any:
    """The conditional mean in each hole, and 0 elsewhere. `centred` is 0 in the holes, which are in its first columns.

    Conjugate gradients solve for all rows at once. They need only arithmetic, so the ONNX export runs this on tensors.
    """
    among_holes = precision[: holes.shape[1]]
    residual = direction = -(centred @ precision) * holes
    solution = 0 * residual
    size = (residual * residual).sum(1)[:, None]
    for _ in range(steps):
        change = (direction @ among_holes) * holes
        step = size / (direction * change).sum(1)[:, None].clip(min=1e-30)  # not 0 / 0, once a row is solved
        solution = solution + step * direction
        residual = residual - step * change
        last_size = size
        size = (residual * residual).sum(1)[:, None]
        direction = residual + size / last_size.clip(min=1e-30) * direction
    return solution


def expected_from_few(centred: np.ndarray, holes: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """The same conditional means, by a direct solve over each row's known cells. It is quicker when those are few."""
    known = ~np.pad(holes, [(0, 0), (0, len(covariance) - holes.shape[1])])
    counts = known.sum(axis=1)
    solved = np.zeros_like(centred)
    for count in np.unique(counts):
        alike = np.flatnonzero(counts == count)
        for rows in np.array_split(alike, min(len(alike) * count**2 // 2_000_000 + 1, len(alike))):
            cells = np.nonzero(known[rows])[1].reshape(len(rows), count)
            among_known = covariance.take(cells[:, :, None] * len(covariance) + cells[:, None, :])
            solved[rows[:, None], cells] = np.linalg.solve(among_known, centred[rows[:, None], cells, None])[..., 0]
    return solved @ covariance[:, : holes.shape[1]] * holes


def normal_fit(values: np.ndarray, holes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mean and covariance by stochastic EM: draw values for the holes, estimate again, and average the later rounds.

    It overwrites the holes of `values`, whose columns are standardised.
    """

    # A few rows' worth of independence keeps the matrix invertible, and steadies it where the rows have many holes.
    prior = max(1, holes.sum(axis=1).mean()) * np.eye(values.shape[1])

    def estimate() -> tuple[np.ndarray, np.ndarray]:
        mean = values.mean(axis=0)  # near 0, so that subtracting its square loses no digits
        return mean, (values.T @ values + prior) / len(values) - np.outer(mean, mean)

    mean, covariance = estimate()
    if not holes.any():
        return mean, covariance
    rounds = int(np.clip(6 / (1.001 - holes.mean(axis=0).max()), 15, 150))  # an emptier column settles more slowly
    rows = np.flatnonzero(holes.any(axis=1))
    holes = holes[rows]
    count = holes.shape[1]
    steps = min(holes.sum(axis=1).max(), MAX_STEPS)
    known = values[rows]
    is_known = ~np.pad(holes, [(0, 0), (0, len(mean) - count)])
    rng = np.random.default_rng(0)
    averaged = max(15, rounds // 4)
    mean_sum = np.zeros_like(mean)
    covariance_sum = np.zeros_like(covariance)
    for done in range(rounds + averaged):
        # Draw whole rows, and then move their holes by what the true values of the other cells imply.
        noise = rng.standard_normal((len(rows), len(mean)), np.float32)  # twice as quick, and exact enough for a draw
        draws = mean + noise @ np.linalg.cholesky(covariance).T.astype(np.float32)
        gaps = np.where(is_known, known - draws, 0)
        if holes.sum() > 0.7 * gaps.size:
            shifts = expected_from_few(gaps.astype(np.float32), holes, covariance.astype(np.float32))
        else:
            shifts = expected_values(gaps, holes, np.linalg.inv(covariance)[:, :count], steps)
        values[rows, :count] = np.where(holes, draws[:, :count] + shifts, known[:, :count])
        mean, covariance = estimate()
        if done >= rounds:
            mean_sum += mean
            covariance_sum += covariance
    return mean_sum / averaged, covariance_sum / averaged
