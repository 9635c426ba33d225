"""The classical model for images: kernel ridge regression on histograms of gradients, and coarse colour."""

from collections.abc import Iterator

import numpy as np

from ..data.copies import in_batches
from ..data.dataset import Data
from ..data.image.images import cv2, shrunk
from ..data.spec import as_tuple
from ..progress import with_progress
from .baselines import Baseline, baseline_rows, fitted_baseline

SIDE = 32
CELLS = 8  # along a side
DIRECTIONS = 12
MOST_CHANNELS = 8
LANDMARKS = 2500  # each image is compared with this many training images
ROWS_AT_ONCE = 2000
GAMMA = 0.25
PENALTY = 0.03
# (CELLS, SIDE): each cell's weights for a line of pixels. Cells overlap, so that a small shift changes little.
POOL = (1 - np.abs((np.arange(SIDE) + 0.5) * CELLS / SIDE - 0.5 - np.arange(CELLS)[:, None])).clip(0).astype(np.float32)


def image_baseline(data: Data) -> Baseline:
    """For inputs that are (channels, height, width) images, of any size and on any scale.

    This is Nyström's approximation, summed over chunks of rows, so that its memory does not grow with them.
    """
    from scipy.linalg import solve
    from sklearn.metrics.pairwise import rbf_kernel

    def described(some: np.ndarray) -> list[np.ndarray]:
        images = (as_tuple(data.rows.inputs[row])[0] for row in some)
        return [np.array(part) for part in zip(*map(describe, images), strict=True)]

    rows = baseline_rows(data)
    parts = described(np.random.default_rng(data.config.seed).permutation(rows)[:LANDMARKS])
    # One scale for each kind of feature, since a cell that hardly varies should not be magnified.
    spreads = [np.sqrt(part.var(axis=0, dtype=float).sum()) or 1 for part in parts]

    def scaled(parts: list[np.ndarray]) -> np.ndarray:
        return np.hstack(list(map(np.divide, parts, spreads)))

    landmarks = scaled(parts)

    def kernel(features: np.ndarray) -> np.ndarray:
        return rbf_kernel(features, landmarks, gamma=GAMMA).astype(np.float64)

    def chunks(some: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        batches = in_batches(some, ROWS_AT_ONCE)
        for chunk in with_progress(batches, len(batches), "The classical baseline"):
            yield chunk, kernel(scaled(described(chunk)))

    gram = PENALTY * (kernel(landmarks) + 1e-3 * np.eye(len(landmarks)))  # copies would make it singular
    moments = 0
    for chunk, similarities in chunks(rows):
        gram += similarities.T @ similarities
        moments += similarities.T @ data.task.as_numbers(data.truth[chunk])
    weights = solve(gram, moments, assume_a="pos")

    def outputs_of(some: np.ndarray) -> np.ndarray:
        return np.concatenate([similarities @ weights for _, similarities in chunks(some)])

    return fitted_baseline(
        "kernel ridge on gradient histograms and colour", len(rows), data, outputs_of, "KernelRidge on such features"
    )


def describe(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The strength of the edges in each direction and cell, and each cell's colour."""
    bands = np.array_split(image, min(len(image), MOST_CHANNELS))
    small = shrunk(np.array([band.mean(axis=0, dtype=np.float32) for band in bands]), SIDE, SIDE)
    grey = small.mean(axis=0)
    strength, angle = cv2.cartToPolar(cv2.Sobel(grey, -1, 1, 0, ksize=1), cv2.Sobel(grey, -1, 0, 1, ksize=1))
    strength[strength < 1e-6 * np.abs(grey).max()] = 0  # in a flat image, rounding would pass for edges
    # Each pixel's edge is shared between the two nearest directions.
    place = angle.ravel() * (DIRECTIONS / (2 * np.pi))
    lower = place.astype(int)
    pixels = np.arange(SIDE * SIDE)
    edges = np.zeros((SIDE * SIDE, DIRECTIONS), np.float32)
    edges[pixels, lower % DIRECTIONS] = strength.ravel() * (lower + 1 - place)
    edges[pixels, (lower + 1) % DIRECTIONS] = strength.ravel() * (place - lower)
    cells = POOL @ (POOL @ edges.reshape(SIDE, -1)).reshape(CELLS, SIDE, DIRECTIONS)
    # Relative to the image's own contrast, and under a root, so that a few strong edges do not decide.
    return np.sqrt(cells.clip(0) / (cells.mean() or 1)).ravel(), (POOL @ small @ POOL.T).ravel()
