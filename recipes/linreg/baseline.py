"""Two baselines: the closed-form answer, which the loop must reach, and trees, which show what a line misses."""

import numpy as np

from trainbook.common.data.dataset import Data
from trainbook.common.tasks.baselines import Baseline, baseline_rows
from trainbook.common.tasks.regression import root_mean_square

TREE_ROWS, TREE_CELLS = 100_000, 3_000_000  # at most, to bound the time and the memory
TREE_LEVELS = 255  # scikit-learn's limit for a category


def least_squares(data: Data) -> Baseline:
    """By SVD, on the terms that are not collinear, without the whitening or the loop."""
    design, inputs, rows, kept = data.spec, data.rows.inputs, baseline_rows(data), data.spec.whitening.kept
    x, y = design.terms(inputs[rows])[:, kept], design.response(data.truth[rows])
    shares = inputs.weights[rows] / inputs.weights[rows].sum()
    x_mean, y_mean = (shares @ x, shares @ y) if design.intercept else (0, 0)
    x -= x_mean
    x *= np.sqrt(shares[:, None])
    slopes = np.linalg.lstsq(x, (y - y_mean) * np.sqrt(shares), rcond=1e-14)[0]
    test = design.terms(inputs[data.split.test])[:, kept]
    return Baseline("closed-form least squares", len(rows), design.decode((test - x_mean) @ slopes + y_mean))


def boosted_trees(data: Data) -> Baseline:
    """On the plain columns, holes included, with the same target and row weights as the line."""
    from sklearn.ensemble import HistGradientBoostingRegressor

    design, inputs, seed = data.spec, data.rows.inputs, data.config.seed
    rows = np.random.default_rng(seed).permutation(baseline_rows(data))
    rows = rows[: min(TREE_ROWS, TREE_CELLS // len(design.columns))]

    def columns(rows: np.ndarray) -> np.ndarray:
        """A category's levels are numbered from the commonest. The rarest, and any unseen one, count as missing."""
        parts = [inputs.numbers[rows]]
        for category, cells in zip(design.categories, inputs.words[rows].T, strict=True):
            codes = category.codes(cells)
            ranks = np.argsort(np.argsort(category.shares)[::-1])[codes]
            parts.append(np.where((codes >= 0) & (ranks < TREE_LEVELS), ranks, np.nan))
        return np.column_stack(parts)

    x, y, row_weights = columns(rows), design.response(data.truth[rows]), inputs.weights[rows]
    x[:, np.isnan(x).all(axis=0)] = 0  # an empty column cannot be binned
    mean, scale = y.mean(), root_mean_square(y - y.mean()) or 1  # the trees' gradients are float32
    trees = HistGradientBoostingRegressor(
        max_iter=300 if len(rows) >= 1000 else 100,
        early_stopping=len(rows) >= 1000,  # on a tenth of these rows, which a small table cannot spare
        min_samples_leaf=int(np.clip(len(rows) // 20, 1, 20)),
        categorical_features=np.arange(x.shape[1]) >= len(design.numbers),
        random_state=seed,
    )
    trees.fit(x, (y - mean) / scale, row_weights / row_weights.mean() if design.weight_column else None)
    return Baseline("boosted trees", len(rows), design.decode(trees.predict(columns(data.split.test)) * scale + mean))
