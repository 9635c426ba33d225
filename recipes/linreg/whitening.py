"""Terms made uncorrelated and of unit size. The loss is then a round bowl, in which one step of size 1 arrives."""

import numpy as np
from scipy.linalg import solve_triangular

from trainbook.common.tasks.scores import root_mean_square
from trainbook.common.training.checkpoint import Weights

from .config import ROWS_AT_ONCE

# What the earlier terms leave unexplained of a term, which runs from -1 to 1.
COLLINEAR = 1e-9
NEARLY_COLLINEAR = 1e-6


class Whitened:
    """A map-style dataset for either framework. An item is a whole batch, so no row is handled alone in Python."""

    def __init__(self, terms: np.ndarray, targets: np.ndarray, intercept: bool) -> None:
        """It overwrites `terms`, which may be most of the memory in use."""
        self.intercept = intercept
        self.mean = terms.mean(axis=0) if intercept else np.zeros(terms.shape[1])
        self.y_mean = float(targets.mean()) if intercept else 0.0
        self.y_scale = root_mean_square(targets - self.y_mean) or 1.0
        self.y = ((targets - self.y_mean) / self.y_scale)[:, None]

        # QR, since the covariance matrix would square the condition number, and so halve the right digits.
        chunks = [slice(start, start + ROWS_AT_ONCE) for start in range(0, len(terms), ROWS_AT_ONCE)]
        triangle = terms[:0]
        for chunk in chunks:
            triangle = np.asarray(np.linalg.qr(np.vstack([triangle, terms[chunk] - self.mean]), mode="r"))
        triangle /= np.sqrt(len(terms))
        self.unexplained = unexplained_parts(triangle)
        self.kept = np.flatnonzero(self.unexplained > COLLINEAR)
        self.triangle = np.linalg.qr(triangle[:, self.kept], mode="r")
        self.x = terms[:, : len(self.kept)]  # x @ triangle gives the kept terms, centred
        for chunk in chunks if len(self.kept) else ():
            self.x[chunk] = solve_triangular(self.triangle, (terms[chunk] - self.mean)[:, self.kept].T, trans="T").T

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: list[int]) -> tuple[np.ndarray, np.ndarray]:
        places = np.array(rows) if len(rows) < len(self) else slice(None)  # all rows need no order, and so no copy
        return self.x[places], self.y[places]

    def residuals(self, weights: Weights) -> np.ndarray:
        """Under the loop's `weights`, in units of `y_scale`."""
        return self.y[:, 0] - self.x @ weights["weight"][0] - weights.get("bias", 0)

    def distance(self, weights: Weights) -> float:
        """How far the fitted values are from the best ones, in units of `y_scale`. Here it is the gradient's length."""
        residuals = self.residuals(weights)
        return float(np.hypot.reduce([*(residuals @ self.x / len(self)), residuals.mean() * self.intercept]))

    def robust_spread(self, weights: Weights) -> np.ndarray:
        """A matrix S for which S @ S.T / rows is White's covariance of the loop's (bias, weights)."""
        residuals, triangle = self.residuals(weights), np.empty((0, 1 + len(self.kept)))
        for start in range(0, len(self), ROWS_AT_ONCE):
            own = residuals[start : start + ROWS_AT_ONCE, None]
            gradients = np.hstack([own, own * self.x[start : start + ROWS_AT_ONCE]])
            triangle = np.asarray(np.linalg.qr(np.vstack([triangle, gradients]), mode="r"))
        return triangle.T / np.sqrt(len(self))

    def to_terms(self) -> np.ndarray:
        """The matrix from the loop's (bias, weights) to those for the terms, before `y_mean` is added to the bias."""
        matrix = np.zeros((1 + len(self.mean), 1 + len(self.kept)))
        matrix[1 + self.kept, 1:] = solve_triangular(self.triangle, np.eye(len(self.kept)))
        matrix[0] = -self.mean @ matrix[1:]
        matrix[0, 0] = self.intercept
        return matrix * self.y_scale

    def map_back(self, weights: Weights) -> Weights:
        """The same dense layer, for the terms and the target as they were. A collinear term gets weight 0."""
        mapped = self.to_terms() @ np.append(weights.get("bias", 0), weights["weight"])
        return {"weight": mapped[None, 1:], "bias": mapped[:1] + self.y_mean}


def unexplained_parts(columns: np.ndarray) -> np.ndarray:
    """Each column's distance from the span of those before it. In order, so that of two copies the first is kept."""
    basis, rank = np.zeros((len(columns), len(columns))), 0
    distances = np.zeros(columns.shape[1])
    for index, column in enumerate(columns.T):
        for _ in range(2):  # the second pass removes the rounding of the first
            column = column - (basis[:rank] @ column) @ basis[:rank]
        distances[index] = np.linalg.norm(column)
        if distances[index] > COLLINEAR:
            basis[rank] = column / distances[index]
            rank += 1
    return distances
