"""Two baselines: the usual solver's answer, which the loop must reach, and trees, which show what a line misses."""

from typing import Any

import numpy as np

from trainbook.common.data.dataset import Data
from trainbook.common.tasks.baselines import Baseline, baseline_rows
from trainbook.common.tasks.regression import root_mean_square

TREE_ROWS = 100_000  # at most, to bound the time
TREE_CELLS = 3_000_000  # and the memory
TREE_BINS = 25_000  # of all columns together, to bound the time on a wide table


def usual_solver(data: Data) -> Baseline:
    """scikit-learn's logistic regression with next to no penalty, or least squares by SVD. Neither uses the loop."""
    design = data.spec
    rows = baseline_rows(data)
    x, test = (design.terms(data.rows.inputs[each]) for each in (rows, data.split.test))
    y = design.response(data.truth[rows])
    row_weights = data.rows.inputs.weights[rows]
    if design.is_logistic:
        from sklearn.linear_model import LogisticRegression

        model = LogisticRegression(C=1e12, fit_intercept=design.intercept, tol=1e-10, max_iter=1000)
        model.fit(design.whitening.apply(x), y, row_weights)
        return of_classifier("LogisticRegression", len(rows), model, design.whitening.apply(test), data)
    x, test = (np.insert(each[:, design.whitening.kept], 0, design.intercept, axis=1) for each in (x, test))
    x *= np.sqrt(row_weights[:, None])
    weights = np.linalg.lstsq(x, y * np.sqrt(row_weights), rcond=1e-14)[0]
    return Baseline("closed-form least squares", len(rows), design.decode(test @ weights))


def of_classifier(name: str, rows: int, model: Any, test: np.ndarray, data: Data) -> Baseline:
    probabilities = np.zeros((len(test), data.task.outputs))
    probabilities[:, model.classes_] = model.predict_proba(test)[:, : len(model.classes_)]
    return Baseline(name, rows, probabilities.argmax(axis=1), probabilities)


def boosted_trees(data: Data) -> Baseline:
    """Trees on the plain columns, holes included, with the same target and row weights as the line."""
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    design = data.spec
    width = len(design.feature_names)
    bins = min(TREE_BINS // width, 255)
    rows = np.random.default_rng(data.config.seed).permutation(baseline_rows(data))
    rows = rows[: min(TREE_ROWS, TREE_CELLS // width)]
    x, test = (design.values(data.rows.inputs[each]) for each in (rows, data.split.test))
    for place, category in enumerate(design.categories, len(design.numbers)):
        # The levels are numbered from the commonest. The rarest, and any unseen one, count as missing.
        ranks = np.argsort(np.argsort([*category.shares, 0])[::-1])
        numbers = np.where(ranks < min(bins, len(category.levels)), ranks, np.nan)
        for values in (x, test):
            values[:, place] = numbers[values[:, place].astype(int)]
    x[:, np.isnan(x).all(axis=0)] = 0  # an empty column cannot be binned
    y = design.response(data.truth[rows])
    row_weights = data.rows.inputs.weights[rows]
    row_weights = row_weights / row_weights.mean() if design.weight_column else None

    # It stops early by a tenth of these rows, which neither a small table nor a class of one row can spare.
    can_spare = len(rows) >= 1000 and not (design.is_logistic and 1 in np.bincount(y))
    kind = HistGradientBoostingClassifier if design.is_logistic else HistGradientBoostingRegressor
    trees = kind(
        max_iter=300 if can_spare else 100,
        max_bins=bins,
        early_stopping=can_spare,
        min_samples_leaf=int(np.clip(len(rows) // 20, 1, 20)),
        categorical_features=np.arange(width) >= len(design.numbers),
        random_state=data.config.seed,
    )
    if design.is_logistic:
        found = of_classifier("boosted trees", len(rows), trees.fit(x, y, row_weights), test, data)
    else:
        scale = root_mean_square(y - y.mean()) or 1  # the trees' gradients are float32
        trees.fit(x, (y - y.mean()) / scale, row_weights)
        found = Baseline("boosted trees", len(rows), design.decode(trees.predict(test) * scale + y.mean()))
    advice = (
        "To keep an equation, try model.log, model.degree or model.products. "
        f"If only the predictions matter, use scikit-learn's {kind.__name__}."
    )
    if data.task.outputs == 2:
        advice += " Compare ROC AUC first, since F1 favours whichever model names a rare class more often."
    return found._replace(advice=advice)
