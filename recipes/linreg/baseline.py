"""The closed-form answer, which the loop must reach."""

import numpy as np

from trainbook.common.data.dataset import Data
from trainbook.common.tasks.baselines import Baseline, baseline_rows


def least_squares(data: Data) -> Baseline:
    """By SVD, on the terms that are not collinear, without the whitening or the loop."""
    design, rows, kept = data.spec, baseline_rows(data), data.spec.whitening.kept
    x, y = design.terms(data.rows.inputs[rows])[:, kept], data.truth[rows]
    x_mean, y_mean = (x.mean(axis=0), y.mean()) if design.intercept else (0, 0)
    x -= x_mean
    slopes = np.linalg.lstsq(x, y - y_mean, rcond=1e-14)[0]
    test = design.terms(data.rows.inputs[data.split.test])[:, kept]
    return Baseline("closed-form least squares", len(rows), (test - x_mean) @ slopes + y_mean)
