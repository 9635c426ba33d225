"""Linear models of sparse features: an SVM for each class or label, or a ridge regression for each number."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import sparse

from ..data.dataset import Data
from ..progress import with_progress

SAMPLED_ROWS = 500_000  # for all the classes together, where there are too many rows and classes to fit each to all


def fit_outputs(
    data: Data,
    rows: np.ndarray,
    features: sparse.csr_array,
    title: str,
    cost: float = 1,
    row_weights: np.ndarray | None = None,
    class_weight: str | None = None,
    scale_for: Callable[[np.ndarray], np.ndarray] | None = None,
) -> Iterator[tuple[int, np.ndarray, float]]:
    """The number, the weights and the bias of each output that varies among these rows, which have these features.

    `cost` is an SVM's C, for rows of length 1, and `class_weight` is scikit-learn's, within each SVM. `scale_for`
    gives a factor for each feature, from an output's targets.
    """
    from sklearn.linear_model import Ridge
    from sklearn.svm import LinearSVC

    features.sort_indices()  # or scikit-learn would, for each fit
    task = data.task
    rng = np.random.default_rng(data.config.seed)
    squares = np.ravel(features.power(2).sum(0)) / len(rows)

    def fit(chosen: np.ndarray) -> tuple[np.ndarray, float]:
        scaled = features[chosen]
        scaled.data *= scale[scaled.indices]
        svm = LinearSVC(C=cost / size, tol=0.03, dual=True, class_weight=class_weight, random_state=data.config.seed)
        model = svm if task.classes else Ridge(0.5 * size / cost)
        model.fit(scaled, targets[chosen], None if row_weights is None else row_weights[chosen])
        return model.coef_.ravel().astype(np.float32) * scale, model.intercept_.item()

    for output, targets in enumerate(with_progress(task.as_numbers(data.truth[rows]).T, task.outputs, title)):
        if not np.ptp(targets):
            continue
        scale = (scale_for(targets) if scale_for else np.ones(len(squares))).astype(np.float32)
        size = float(squares @ scale**2) or 1  # a row's squared length, on average
        others = max(SAMPLED_ROWS // task.outputs, 4 * np.count_nonzero(targets))
        chosen = np.ones(len(rows), bool)
        if task.classes and len(rows) > 4 * others:
            # Only the rows near its margin shape an SVM. A fit to the class and a sample of the rest finds those.
            chosen = (targets > 0) | (rng.random(len(rows)) < others / len(rows))
            scores = np.where(chosen, -np.inf, features @ fit(chosen)[0])
            chosen[np.argpartition(scores, -others)[-others:]] = True
        yield output, *fit(chosen)


def unfitted_biases(data: Data, rows: np.ndarray) -> np.ndarray:
    """For the outputs that do not vary. A class or label that no row has, or all have, is well outside the margin."""
    first = data.task.as_numbers(data.truth[rows[:1]])[0]
    return np.where(first > 0, 2.0, -2.0) if data.task.classes else first
