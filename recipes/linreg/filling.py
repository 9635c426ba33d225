"""A missing number's terms take their expected values, given the other terms of the row.

A median would break the relation between correlated features, and can reverse the sign of a coefficient.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from trainbook.common.progress import with_progress
from trainbook.common.training.checkpoint import Weights

MAX_STEPS = 30
ROUNDS_AVERAGED = 15
CELLS_LEARNT = 2_000_000  # about so many are enough to learn from


@dataclass
class Filler:
    """The terms as a multivariate normal distribution. Those of numbers come first, and only they can be missing."""

    mean: np.ndarray
    scale: np.ndarray
    precision: np.ndarray  # (terms, terms of numbers): columns of the inverse covariance of the scaled terms

    @classmethod
    def fit(cls, terms: np.ndarray, targets: np.ndarray, numeric_terms: int) -> "Filler":
        """Learn how the terms vary together. The target helps with that, and has no part in filling a row."""
        known = np.ma.masked_invalid(np.column_stack([terms, targets / (np.abs(targets).max() or 1)]))
        centre = known.mean(axis=0).filled(0)
        scale = known.std(axis=0).filled(0)
        scale[scale < 1e-12] = 1
        mean, covariance = normal_fit(((known - centre) / scale).filled(np.nan), numeric_terms)
        precision = np.linalg.inv(covariance[:-1, :-1])[:, :numeric_terms]
        return cls((centre + mean * scale)[:-1], scale[:-1], precision.copy())

    @classmethod
    def from_arrays(cls, saved: Weights) -> "Filler | None":
        """The saved filler, or None for a model that fills with medians."""
        return cls(saved["fill.mean"], saved["fill.scale"], saved["fill.precision"]) if "fill.mean" in saved else None

    def arrays(self) -> Weights:
        return {f"fill.{name}": array for name, array in vars(self).items()}

    def filled(self, terms: Any, xp: Any) -> Any:
        """The terms with each NaN replaced. `xp` is NumPy or torch."""
        mean, scale, precision = map(xp.asarray, vars(self).values())
        count = precision.shape[1]
        holes = xp.isnan(terms)
        centred = xp.where(holes, 0, (terms - mean) / scale)
        expected = expected_values(centred, holes[:, :count], precision, 1e-14 if xp is np else 0)
        numbers = xp.where(holes[:, :count], expected * scale[:count] + mean[:count], terms[:, :count])
        return xp.concatenate([numbers, terms[:, count:]], 1)


def expected_values(centred: Any, holes: Any, precision: Any, tolerance: float) -> Any:
    """The conditional mean in each hole, and 0 elsewhere. `centred` is 0 in the holes, which are in its first columns.

    Conjugate gradients solve for all rows at once, until every row's residual is within the tolerance. They need only
    arithmetic, so the ONNX export runs this on tensors. A graph cannot stop early, and so it has no tolerance.
    """
    count = holes.shape[1]
    residual = direction = -(centred @ precision) * holes
    solution = 0 * residual
    size = (residual * residual).sum(1)[:, None]
    for _ in range(min(2 * count, MAX_STEPS)):  # one step for each hole would be exact, but for rounding
        if tolerance and size.max() < tolerance**2:
            break
        change = (direction @ precision[:count]) * holes
        step = size / (direction * change).sum(1)[:, None].clip(min=1e-30)  # not 0 / 0, once a row is solved
        solution = solution + step * direction
        residual = residual - step * change
        last_size = size
        size = (residual * residual).sum(1)[:, None]
        direction = residual + size / last_size.clip(min=1e-30) * direction
    return solution


def normal_fit(values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Mean and covariance by stochastic EM: draw values for the holes, estimate again, and average the last rounds.

    The columns are standardised, and the first `count` of them may have holes.
    """
    holes = np.isnan(values)
    values = np.nan_to_num(values)
    # A few rows' worth of independence keeps the matrix invertible, and steadies it where the rows have many holes.
    prior = max(1, holes.sum(axis=1).mean()) * np.eye(values.shape[1])

    def estimate() -> tuple[np.ndarray, np.ndarray]:
        mean = values.mean(axis=0)  # near 0, so that subtracting its square loses no digits
        return mean, (values.T @ values + prior) / len(values) - np.outer(mean, mean)

    mean, covariance = estimate()
    rows = np.flatnonzero(holes.any(axis=1))
    if not len(rows):
        return mean, covariance
    emptiest = holes.mean(axis=0).max()
    rounds = ROUNDS_AVERAGED + int(np.clip(6 / (1.001 - emptiest), 15, 150))  # an emptier column settles more slowly
    rng = np.random.default_rng(0)
    total = np.zeros((1 + len(mean), len(mean)))
    for done in with_progress(range(rounds), rounds, "learning to fill the gaps"):
        factor, precision = np.array([np.linalg.cholesky(covariance).T, np.linalg.inv(covariance)], np.float32)
        for part in np.array_split(rows, len(rows) * count // 100_000 + 1):  # small enough for the processor's cache
            # Draw whole rows, and then move their holes by what the true values of the other cells imply.
            draws = mean + rng.standard_normal((len(part), len(mean)), np.float32) @ factor
            gaps = np.where(holes[part], 0, values[part] - draws).astype(np.float32)  # twice as quick, and exact enough
            draws[:, :count] += expected_values(gaps, holes[part, :count], precision[:, :count], tolerance=0.02)
            values[part] = np.where(holes[part], draws, values[part])
        mean, covariance = estimate()
        if done >= rounds - ROUNDS_AVERAGED:
            total += np.vstack([mean, covariance]) / ROUNDS_AVERAGED
    return total[0], total[1:]
