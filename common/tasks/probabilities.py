"""A classifier's probabilities: calibrating them, and the curves that judge them."""

from functools import partial
from typing import Any

import numpy as np

from .resampling import Blocks, Metric, proportion_interval, share_below

LOG_TEMPERATURE_SPREAD = 0.5  # of the prior, which keeps a few rows, or rows without a mistake, from an extreme answer
BINS = 10
FEWEST_IN_BIN = 15
POINTS_DRAWN = 400


def log_softmax(logits: np.ndarray) -> np.ndarray:
    """Of each row. SciPy has this too, and takes longer to import than an exported model takes to start."""
    shifted = logits - logits.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


def fit_temperature(logits: np.ndarray, truth: np.ndarray) -> float:
    """The divisor of the logits that makes the true classes most probable."""
    from scipy.optimize import minimize_scalar

    logits = logits.astype(np.float64)

    def loss(log_temperature: float) -> float:
        prior = (log_temperature / LOG_TEMPERATURE_SPREAD) ** 2 / 2
        return prior - log_softmax(logits / np.exp(log_temperature))[np.arange(len(truth)), truth].sum()

    return round(float(np.exp(minimize_scalar(loss, bounds=(-4, 4), method="bounded").x)), 3)


def margins(outputs: np.ndarray) -> np.ndarray:
    """How far each row leans to the second of two classes. Probabilities near 1 would tie."""
    return outputs[:, 1].astype(np.float64) - outputs[:, 0]


def roc_auc(truth: np.ndarray, outputs: np.ndarray | None, blocks: Blocks) -> Metric:
    """The area under the ROC curve, in DeLong's linear form.

    A row's placement is the share of the other class's rows that it is ranked rightly against. The area is the mean
    placement of either class, and its variance is the sum of those two means' variances.
    """
    placements = np.full(len(truth), np.nan)
    area = np.nan
    if outputs is not None and 0 < truth.sum() < len(truth):
        first, second = (margins(outputs)[truth == label] for label in (0, 1))
        placements[truth == 0] = 1 - share_below(first, second)
        placements[truth == 1] = share_below(second, first)
        area = placements[truth == 1].mean()

    def formula(placed: np.ndarray, sizes: np.ndarray, areas: np.ndarray) -> np.ndarray:
        return (placed / sizes.clip(1)).sum(axis=-1) - areas / sizes.sum(axis=-1)

    sizes = blocks.counts(truth, 2)
    terms = blocks.counts(truth, 2, placements), sizes, area * blocks.sums()
    return Metric(terms, formula, partial(proportion_interval, evidence=sizes.sum(axis=0).min()))


def calibration_bins(confidence: np.ndarray, is_right: np.ndarray) -> list[tuple[float, float]]:
    """The mean confidence and the share right, for sets of equally many rows from the least sure to the surest."""
    bins = np.array_split(np.argsort(confidence), np.clip(len(confidence) // FEWEST_IN_BIN, 1, BINS))
    return [(float(confidence[rows].mean()), float(is_right[rows].mean())) for rows in bins]


def precision_recall(is_positive: np.ndarray, scores: np.ndarray) -> dict[str, Any]:
    """The curve's (recall, precision) points as the threshold falls, and its average precision."""
    order = np.argsort(-scores)
    ends = np.flatnonzero(np.diff(scores[order], append=-np.inf))  # of the runs of equal scores
    found = is_positive[order].cumsum()[ends]
    precision = found / (ends + 1)
    recall = found / found[-1]
    # Evenly by recall, or the few rows of a rare class would fall between the points.
    levels = np.linspace(0, 1, POINTS_DRAWN)
    drawn = np.union1d(np.searchsorted(recall, levels), (np.searchsorted(recall, levels, "right") - 1).clip(0))
    return {
        "points": [(0.0, precision[0]), *zip(recall[drawn], precision[drawn], strict=True)],
        "average_precision": np.diff(recall, prepend=0) @ precision,
    }
