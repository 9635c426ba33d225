"""Near-copies among images: those whose thumbnails have the same edges, in some flip or quarter turn."""

from functools import partial

import numpy as np
from scipy.fft import dctn

from ..copies import find_copies

# The correlation of two near-copies. Where many images are alike anyway, as centred shirts are, the loose one chains
# them into large groups, and the strict one is used instead.
LOOSE, STRICT = 0.9, 0.98
SYMBOLS = 16  # of 16 bits each


def image_copies(thumbnails: np.ndarray) -> np.ndarray:
    """A group number for each (side, side) thumbnail. Size, compression, brightness and contrast make no difference."""
    spectra = _edge_spectra(thumbnails)
    straight, transposed = (each.reshape(len(spectra), -1) for each in (spectra, spectra.swapaxes(1, 2)))
    # A flip changes the sign of the odd frequencies along its axis, and a turn is a flip of the transpose.
    down, across = (1 - 2 * (np.indices(spectra.shape[1:]).reshape(2, -1) % 2)).astype(np.float32)
    flips = np.column_stack([np.ones_like(down), down, across, down * across])
    # A bit says on which side of a random plane an image lies, so the more alike two images are, the more bits agree.
    planes = np.random.default_rng(0).normal(size=(len(flips), 16 * SYMBOLS)).astype(np.float32)
    sides = (each @ (planes * flip[:, None]) > 0 for each in (straight, transposed) for flip in flips.T)
    signatures = np.array([np.packbits(bits, axis=1).view("<u2") for bits in sides])

    def are_near(least: float, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        one = straight[first]
        return np.hstack([(one * each[second]) @ flips for each in (straight, transposed)]).max(axis=1) >= least

    groups = find_copies(signatures, partial(are_near, LOOSE))
    large = max(len(groups) / 50, np.clip(len(groups) / 4, 8, 50))  # 2% of many images, and a quarter of a few
    if np.bincount(groups).max() > large:
        return find_copies(signatures, partial(are_near, STRICT))
    return groups


def _edge_spectra(thumbnails: np.ndarray) -> np.ndarray:
    """Cosine transforms of unit length, weighted towards detail. Plain pixels would make all sunsets one picture."""
    spectra = dctn(thumbnails, axes=(1, 2), norm="ortho") * np.hypot(*np.indices(thumbnails.shape[1:], np.float32))
    lengths = np.linalg.norm(spectra, axis=(1, 2), keepdims=True)
    is_flat = lengths <= 1e-3 * np.abs(thumbnails).max(axis=(1, 2), keepdims=True)
    return spectra / np.where(is_flat, np.inf, lengths)
