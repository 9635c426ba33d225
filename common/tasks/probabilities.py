"""A classifier's probabilities: calibrating them, and the curves that judge them."""

from typing import Any

import numpy as np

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
    from scipy.special import logsumexp

    gaps = logits.astype(np.float64) - logits[np.arange(len(truth)), truth][:, None]

    def loss(log_temperature: float) -> float:
        prior = (log_temperature / LOG_TEMPERATURE_SPREAD) ** 2 / 2
        return logsumexp(gaps / np.exp(log_temperature), axis=1).sum() + prior

    return round(float(np.exp(minimize_scalar(loss, bounds=(-4, 4), method="bounded").x)), 3)


def placements(is_second: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """For each row of two classes, the share of the other class's rows that it is ranked rightly against."""
    margins = outputs[:, 1].astype(np.float64) - outputs[:, 0]  # probabilities near 1 would tie
    shares = np.zeros(len(margins))
    for own, signed in ((is_second, margins), (~is_second, -margins)):
        others = np.sort(signed[~own])
        shares[own] = sum(np.searchsorted(others, signed[own], side) for side in ("left", "right")) / (2 * len(others))
    return shares


def calibration_bins(confidence: np.ndarray, is_right: np.ndarray) -> list[tuple[float, float]]:
    """The mean confidence and the share right, for sets of equally many rows from the least sure to the surest."""
    bins = np.array_split(np.argsort(confidence), np.clip(len(confidence) // FEWEST_IN_BIN, 1, BINS))
    return [(float(confidence[rows].mean()), float(is_right[rows].mean())) for rows in bins]


def precision_recall(is_positive: np.ndarray, scores: np.ndarray) -> dict[str, Any]:
    """The curve's (recall, precision) points as the threshold falls, and its average precision."""
    from sklearn.metrics import average_precision_score, precision_recall_curve

    precision, recall, _ = precision_recall_curve(is_positive, scores)
    precision = precision[-2::-1]  # by rising recall, and without the point that has no threshold
    recall = recall[-2::-1]
    # Evenly by recall, or the few rows of a rare class would fall between the points.
    levels = np.linspace(0, 1, POINTS_DRAWN)
    drawn = np.union1d(np.searchsorted(recall, levels), (np.searchsorted(recall, levels, "right") - 1).clip(0))
    return {
        "points": [(0.0, precision[0]), *zip(recall[drawn], precision[drawn], strict=True)],
        "average_precision": float(average_precision_score(is_positive, scores)),
    }
