"""Two baselines: the usual solver's answer, which the loop must reach, and trees, which show what a line misses."""

from typing import Any

import numpy as np

from trainbook.common.data.dataset import Data
from trainbook.common.tasks.baselines import Baseline, baseline_rows
from trainbook.common.tasks.regression import root_mean_square

TREE_ROWS = 100_000  # at most, to bound the time
TREE_CELLS = 3_000_000  # and the memory
TREE_LEVELS = 255  # scikit-learn's limit for a category


def usual_solver(data: Data) -> Baseline:
    return maximum_likelihood(data) if data.task.classes else least_squares(data)


def maximum_likelihood(data: Data) -> Baseline:
    """scikit-learn's logistic regression on the whitened terms, with next to no penalty. It does not use the loop."""
    from sklearn.linear_model import LogisticRegression

    design = data.spec
    rows = baseline_rows(data)
    x, test = (design.whitening.apply(design.terms(data.rows.inputs[each])) for each in (rows, data.split.test))
    model = LogisticRegression(C=1e12, fit_intercept=design.intercept, tol=1e-10, max_iter=1000)
    model.fit(x, data.truth[rows], data.rows.inputs.weights[rows])
    return of_classifier("LogisticRegression", len(rows), model, test, data)


def of_classifier(name: str, rows: int, model: Any, test: np.ndarray, data: Data) -> Baseline:
    probabilities = np.zeros((len(test), data.task.outputs))
    probabilities[:, model.classes_] = model.predict_proba(test)[:, : len(model.classes_)]
    return Baseline(name, rows, probabilities.argmax(axis=1), probabilities)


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
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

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
    row_weights = inputs.weights[rows] / inputs.weights[rows].mean() if design.weight_column else None
    x[:, np.isnan(x).all(axis=0)] = 0  # an empty column cannot be binned
    # It stops early by a tenth of these rows, which neither a small table nor a class of one row can spare.
    can_spare = len(rows) >= 1000 and not (design.is_logistic and 1 in np.bincount(y))
    kind = HistGradientBoostingClassifier if design.is_logistic else HistGradientBoostingRegressor
    trees = kind(
        max_iter=300 if can_spare else 100,
        early_stopping=can_spare,
        min_samples_leaf=int(np.clip(len(rows) // 20, 1, 20)),
        categorical_features=np.arange(x.shape[1]) >= len(design.numbers),
        random_state=data.config.seed,
    )
    test = columns(data.split.test)
    if design.is_logistic:
        found = of_classifier("boosted trees", len(rows), trees.fit(x, y, row_weights), test, data)
    else:
        mean = y.mean()
        scale = root_mean_square(y - mean) or 1  # the trees' gradients are float32
        trees.fit(x, (y - mean) / scale, row_weights)
        found = Baseline("boosted trees", len(rows), design.decode(trees.predict(test) * scale + mean))
    advice = (
        "To keep an equation, try model.log, model.degree or model.products. "
        f"If only the predictions matter, use scikit-learn's {kind.__name__}."
    )
    return found._replace(advice=advice)
