"""Whether the label depends on which way a cutout is turned. Training on rotations would erase such a label."""

from itertools import compress

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.stats import rankdata

from trainbook.common.console import say
from trainbook.common.data.image.images import rotated
from trainbook.common.data.spec import TrainingSet

MAX_ROWS = 1000
FOLDS = 5
MIN_LOSS = 0.1  # of R², for a number or for one class against the others
MIN_STANDARD_ERRORS = 4


def may_rotate(data: TrainingSet) -> bool:
    """Whether every class or target can still be told from turned cutouts, going by a sample of the training rows."""
    rng = np.random.default_rng(data.config.seed)
    chosen = rng.permutation(data.split.train)
    names = data.task.classes or data.task.names
    answers = data.task.as_numbers(data.truth)
    if data.task.classes:  # equally many rows of each, and of those that have no label
        kinds = np.column_stack([answers > 0, (answers <= 0).all(axis=1)])[chosen].T
        each = max(MAX_ROWS // len(names), FOLDS)
        chosen = rng.permutation(list(dict.fromkeys(row for has in kinds for row in chosen[has][:each])))
        answers = answers[chosen].clip(0).astype(float)
    else:
        chosen = chosen[:MAX_ROWS]
        answers = rankdata(answers[chosen], axis=0) / len(chosen)  # so that a few extreme values do not decide
    if len(chosen) < 2 * FOLDS:
        return True
    is_oriented = depend_on_orientation(data.rows.inputs.pixels, chosen, answers, rng)
    if oriented := list(compress(names, is_oriented)):
        some = ", ".join(oriented[:5]) + (" and more" if oriented[5:] else "")
        say(f"Orientation helps to predict {some}, so cutouts are not rotated (see data.rotate).")
    return not oriented


def depend_on_orientation(
    pixels: np.ndarray, rows: np.ndarray, answers: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Which columns of `answers`, from 0 to 1, a quick linear model fits clearly worse once the cutouts are turned."""
    from sklearn.linear_model import RidgeCV
    from sklearn.model_selection import cross_val_predict

    filters = rng.normal(size=(25, 64)).astype(np.float32)

    def squared_errors(angles: np.ndarray) -> np.ndarray:
        x = np.array([features(pixels[row], angle, filters) for row, angle in zip(rows, angles, strict=True)], float)
        x /= x.std(axis=0).clip(1e-6)
        predictions = cross_val_predict(RidgeCV(np.logspace(0, 5, 6)), x, answers, cv=FOLDS)
        return (predictions.reshape(answers.shape).clip(0, 1) - answers) ** 2

    loss = squared_errors(rng.uniform(0, 360, len(rows))) - squared_errors(np.zeros(len(rows)))
    is_large = loss.mean(axis=0) > MIN_LOSS * answers.var(axis=0)
    is_sure = loss.mean(axis=0) > MIN_STANDARD_ERRORS * loss.std(axis=0) / np.sqrt(len(rows))
    return is_large & is_sure


def features(cutout: np.ndarray, angle: float, filters: np.ndarray) -> np.ndarray:
    """Coarse pixels say where the flux is. The peak responses to random 5x5 filters say what shapes it has."""
    (image,) = rotated(cutout.astype(np.float32).mean(axis=0, keepdims=True), angle)
    parts = [cv2.resize(image, (8, 8), interpolation=cv2.INTER_AREA).ravel()]
    for side in (16, 48):
        smaller = cv2.resize(image, np.clip(image.shape[::-1], 5, side).tolist(), interpolation=cv2.INTER_AREA)
        parts.append((sliding_window_view(smaller, (5, 5)).reshape(-1, 25) @ filters).max(axis=0))
    # Each part has length 1, so that a source's brightness does not hide its shape.
    return np.concatenate([part / (np.linalg.norm(part) or 1) for part in parts])
