"""Two baselines: the closed-form answer, which the loop must reach, and trees, which show what a line misses."""

import numpy as np

from trainbook.common.data.dataset import Data
from trainbook.common.tasks.baselines import Baseline, baseline_rows
from trainbook.common.tasks.regression import root_mean_square

TREE_ROWS = 100_000  # at most, to bound the time
TREE_CELLS = 3_000_000  # and the memory
TREE_LEVELS = 255  # scikit-learn's limit for a category


def least_squares(data: Data) -> Baseline:
    """The closed-form fit, by SVD on the terms that are not collinear. It uses neither the whitening nor the loop."""
    design = data.spec
    inputs = data.rows.inputs
    rows = baseline_rows(data)
    x = design.terms(inputs[rows])[:, design.whitening.kept]
    y = design.response(data.truth[rows])
    shares = inputs.weights[rows] / inputs.weights[rows].sum()
    x_mean = shares @ x * design.intercept
    y_mean = shares @ y * design.intercept
    x -= x_mean
    x *= np.sqrt(shares[:, None])
    slopes = np.linalg.lstsq(x, (y - y_mean) * np.sqrt(shares), rcond=1e-14)[0]
    test = design.terms(inputs[data.split.test])[:, design.whitening.kept]
    return Baseline("closed-form least squares", len(rows), design.decode((test - x_mean) @ slopes + y_mean))


def boosted_trees(data: Data) -> Baseline:
    """Trees on the plain columns, holes included, with the same target and row weights as the line."""
    from sklearn.ensemble import HistGradientBoostingRegressor

    design = data.spec
    inputs = data.rows.inputs
    rows = np.random.default_rng(data.config.seed).permutation(baseline_rows(data))
    rows = rows[: min(TREE_ROWS, TREE_CELLS // len(design.feature_names))]

    def columns(rows: np.ndarray) -> np.ndarray:
        """A category's levels are numbered from the commonest. The rarest, and any unseen one, count as missing."""
        parts = [inputs.numbers[rows]]
        for category, codes in zip(design.categories, design.codes(inputs[rows]).T, strict=True):
            ranks = np.argsort(np.argsort(category.shares)[::-1])[codes]
            parts.append(np.where((codes >= 0) & (ranks < TREE_LEVELS), ranks, np.nan))
        return np.column_stack(parts)

    x = columns(rows)
    y = design.response(data.truth[rows])
    row_weights = inputs.weights[rows]
    x[:, np.isnan(x).all(axis=0)] = 0  # an empty column cannot be binned
    mean = y.mean()
    scale = root_mean_square(y - mean) or 1  # the trees' gradients are float32
    trees = HistGradientBoostingRegressor(
        max_iter=300 if len(rows) >= 1000 else 100,
        early_stopping=len(rows) >= 1000,  # on a tenth of these rows, which a small table cannot spare
        min_samples_leaf=int(np.clip(len(rows) // 20, 1, 20)),
        categorical_features=np.arange(x.shape[1]) >= len(design.numbers),
        random_state=data.config.seed,
    )
    trees.fit(x, (y - mean) / scale, row_weights / row_weights.mean() if design.weight_column else None)
    return Baseline("boosted trees", len(rows), design.decode(trees.predict(columns(data.split.test)) * scale + mean))
