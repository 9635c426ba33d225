"""Terms made uncorrelated and of unit size. The loss is then a round bowl, in which one step of size 1 arrives."""

from collections.abc import Iterable

import numpy as np
import scipy  # it loads each of its parts on first use, so `predict` starts sooner

from trainbook.common.console import listing
from trainbook.common.data.dataset import Data
from trainbook.common.errors import Diverged
from trainbook.common.tasks.regression import root_mean_square
from trainbook.common.training.batches import Batches, BatchPlan
from trainbook.common.training.checkpoint import Weights

ROWS_AT_ONCE = 10_000  # in work that would otherwise copy the whole table
COLLINEAR = 1e-9  # what the earlier terms leave unexplained of a term, which runs from -1 to 1
NEARLY_COLLINEAR = 1e-6


class Whitening:
    """The linear map that whitens the training rows' terms. A collinear term becomes 0, so its weight stays 0."""

    def __init__(self, terms: np.ndarray, row_weights: np.ndarray, intercept: bool) -> None:
        self.intercept = intercept
        shares = row_weights / row_weights.sum()
        self.mean = shares @ terms if intercept else np.zeros(terms.shape[1])
        self.steps = np.diag([0, *map(comparable_step, terms.T)])[not intercept :]  # (bias, weights) to effects
        triangle = qr_triangle((terms[part] - self.mean) * np.sqrt(shares[part, None]) for part in chunks(len(terms)))
        self.unexplained = unexplained_parts(triangle)
        self.kept = np.flatnonzero(self.unexplained > COLLINEAR)
        self.triangle = np.linalg.qr(triangle[:, self.kept], mode="r")

    def apply(self, terms: np.ndarray) -> np.ndarray:
        white = np.zeros_like(terms)
        for part in chunks(len(terms)):
            centred = (terms[part] - self.mean)[:, self.kept]
            white[part, self.kept] = scipy.linalg.solve_triangular(self.triangle, centred.T, trans="T").T
        return white

    def orthonormal(self, terms: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """The constant and the whitened terms, for rows with these shares of the total weight.

        Over all training rows, the columns are orthonormal, and a row's sum of squares is its leverage.
        """
        columns = np.full((len(terms), 1 + terms.shape[1]), float(self.intercept))
        for part in chunks(len(terms)):
            columns[part, 1:] = self.apply(terms[part])
        columns *= np.sqrt(shares[:, None])
        return columns

    def to_terms(self) -> np.ndarray:
        """The matrix from (bias, weights) for the whitened terms to those for the terms."""
        matrix = np.zeros((1 + len(self.mean), 1 + len(self.mean)))
        matrix[np.ix_(1 + self.kept, 1 + self.kept)] = scipy.linalg.solve_triangular(
            self.triangle, np.eye(len(self.kept))
        )
        matrix[0] = -self.mean @ matrix[1:]
        matrix[0, 0] = self.intercept
        return matrix

    def map_back(self, weights: Weights, scale: float = 1, mean: float = 0) -> Weights:
        """The same dense layer, for the terms as they were, and for a target of this scale and mean."""
        mapped = np.column_stack([weights["bias"], weights["weight"]]) @ self.to_terms().T * scale
        return {"weight": mapped[:, 1:].copy(), "bias": mapped[:, 0] + mean}

    def notices(self, term_names: list[str], rows: int) -> list[str]:
        """What to say about collinear terms."""
        names = np.array(term_names, object)
        found = []
        if (terms := len(names) + self.intercept) > rows:
            found.append(
                f"There are more terms ({terms:,}) than rows ({rows:,}), so many equations fit "
                "equally well, and this one may predict badly. Choose fewer columns with data.features."
            )
        if len(dropped := np.delete(names, self.kept)):
            found.append(f"Collinear with earlier terms, and so left at 0: {listing(dropped)}.")
        if len(fragile := names[self.kept][self.unexplained[self.kept] < NEARLY_COLLINEAR]):
            found.append(f"Nearly collinear with earlier terms, so the coefficients are fragile: {listing(fragile)}.")
        return found


class WhitenedBatches(Batches):
    """Whitened terms, standardised targets and row weights. An item is a whole batch, which is quicker than rows."""

    def __init__(self, data: Data) -> None:
        super().__init__(data)
        design = data.spec
        rows = data.split.train
        targets = design.response(data.truth[rows])
        row_weights = data.rows.inputs.weights[rows]
        self.whitening = design.whitening
        self.settings = data.config.train
        self.x = self.whitening.apply(design.terms(data.rows.inputs[rows]))
        self.y_mean = float(np.average(targets, weights=row_weights)) if design.intercept else 0.0
        self.y_scale = root_mean_square((targets - self.y_mean) * np.sqrt(row_weights / row_weights.mean()))
        self.y = ((targets - self.y_mean) / self.y_scale)[:, None]
        self.row_weights = (row_weights / row_weights.mean())[:, None]

    def __getitem__(self, plan: BatchPlan) -> tuple[np.ndarray, np.ndarray, np.ndarray]:  # type: ignore[override]
        places = slice(None) if len(self) == 1 else self.data.split.train.searchsorted(plan.rows)  # a slice is no copy
        return self.x[places], self.y[places], self.row_weights[places]

    def learning_rate(self, step: int) -> float:
        """The rate of a step. Minibatches share one step between them, and it decays because they disagree."""
        if len(self) == 1:
            return self.settings.lr
        return self.settings.lr / len(self) * (1 - (step + 0.5) / (self.settings.epochs * len(self)))

    def map_back(self, weights: Weights) -> Weights:
        """The same dense layer, for the terms and the target as they were."""
        residuals = (self.y[:, 0] - self.x @ weights["weight"][0] - weights["bias"]) * self.row_weights[:, 0]
        gradient = np.append(residuals.mean() * self.whitening.intercept, residuals @ self.x / len(residuals))
        # Here its length is the distance to the minimum, which began at 1 or less. Infinity would take many steps.
        if not np.hypot.reduce(gradient) < 1 + 1e-6:
            raise Diverged(f"Training diverged. Try a train.lr below {self.settings.lr:g}; the default of 1 is exact.")
        return self.whitening.map_back(weights, self.y_scale, self.y_mean)


def comparable_step(term: np.ndarray) -> float:
    """From one value to the other, if there are only two. Two standard deviations compare with that (Gelman, 2008)."""
    ends = [term.min(), term.max()]
    return ends[1] - ends[0] if np.isin(term, ends).all() else 2 * term.std()


def chunks(rows: int, size: int = ROWS_AT_ONCE) -> list[slice]:
    return [slice(start, start + size) for start in range(0, rows, size)]


def qr_triangle(blocks: Iterable[np.ndarray]) -> np.ndarray:
    """R in the QR factorisation of the stacked blocks. A covariance matrix would lose half of the digits."""
    triangles: list[np.ndarray] = []
    for block in blocks:
        triangles = [np.asarray(np.linalg.qr(np.vstack([*triangles, block]), mode="r"))]
    return triangles[0]


def unexplained_parts(columns: np.ndarray) -> np.ndarray:
    """Each column's distance from the span of those before it. In order, so that of two copies the first is kept."""
    basis = np.zeros((len(columns), len(columns)))
    rank = 0
    distances = np.zeros(columns.shape[1])
    for index, column in enumerate(columns.T):
        for _ in range(2):  # the second pass removes the rounding of the first
            column = column - (basis[:rank] @ column) @ basis[:rank]
        distances[index] = np.linalg.norm(column)
        if distances[index] > COLLINEAR:
            basis[rank] = column / distances[index]
            rank += 1
    return distances
