"""Near-copies among images: those whose thumbnails have the same edges, in some flip or quarter turn."""

from functools import cached_property

import numpy as np
from scipy.fft import dctn

from ..copies import CROWD, Copies, is_among, is_crowded, linked, mix, near_pairs

LOOSE = 0.9  # the correlation of two near-copies
STRICT = 0.98  # the same in a crowd of images that are alike anyway, as centred shirts are
SYMBOLS = 16  # of 16 bits each
IMAGES_AT_ONCE = 500

# These define the saved memory. A hash says which direction fits an image best, in each of a few sets of directions.
HASHES = 32
SETS = 5
DIRECTIONS = 64
JOINED_IN_A_CROWD = 3  # hashes, into one that only a closer copy shares
FEWEST_KNOWN = 2  # of an image's hashes


class ImageSearch:
    """Searches (rows, side, side) thumbnails. Size, compression, brightness and contrast make no difference.

    The memory is one sorted list of all the images' hashes. Trying every value of a hash tells 35 bits about the edges
    of some thumbnail, which is far too little for a picture, and the list does not say which hashes belong together.
    """

    def __init__(self, thumbnails: np.ndarray) -> None:
        self.thumbnails = thumbnails

    def copies(self) -> Copies:
        return self._searched[0]

    def memory(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        kept = [np.empty(0, np.uint64)]
        for part in np.split(rows, range(IMAGES_AT_ONCE, len(rows), IMAGES_AT_ONCE)):
            spectra = _edge_spectra(self.thumbnails[part])
            loose, strict = _hashes(spectra, self._directions)
            kept.append(np.where(self._searched[1][part, None], strict, loose)[spectra.any(axis=1)].ravel())
        return {"hashes": np.unique(np.concatenate(kept))}

    def recognised(self, memory: dict[str, np.ndarray]) -> np.ndarray:
        known = np.zeros(len(self.thumbnails), bool)
        for part in (slice(start, start + IMAGES_AT_ONCE) for start in range(0, len(known), IMAGES_AT_ONCE)):
            spectra = _edge_spectra(self.thumbnails[part])
            for order, signs in _views(self.thumbnails.shape[1]):
                hashes = _hashes(spectra[:, order] * signs, self._directions)
                known[part] |= is_among(hashes, memory["hashes"]).sum(axis=(0, 2)) >= FEWEST_KNOWN
        return known

    @cached_property
    def _searched(self) -> tuple[Copies, np.ndarray]:
        """The copies, and which rows are in a crowd. Close copies count as one image, so they never make a crowd."""
        spectra = _edge_spectra(self.thumbnails)
        views = _views(self.thumbnails.shape[1])
        flips = np.column_stack([signs for _, signs in views[:4]])
        transposed = spectra[:, views[-1][0]]
        # A bit says on which side of a plane an image lies, so the more alike two images are, the more bits agree.
        planes = self._directions[:, : 16 * SYMBOLS]
        sides = (each @ (planes * flip[:, None]) > 0 for each in (spectra, transposed) for flip in flips.T)
        signatures = np.array([np.ascontiguousarray(np.packbits(bits, axis=1)).view("<u2") for bits in sides])

        def pairs_among(rows: np.ndarray, least: float) -> np.ndarray:
            def are_near(first: np.ndarray, second: np.ndarray) -> np.ndarray:
                one = spectra[rows[first]]
                correlations = [(one * each[rows[second]]) @ flips for each in (spectra, transposed)]
                return np.hstack(correlations).max(axis=1) >= least

            return rows[near_pairs(signatures[:, rows], are_near)]

        loose = linked(pairs_among(np.arange(len(spectra)), LOOSE), len(spectra))
        strict = linked(pairs_among(np.flatnonzero(is_crowded(loose.groups)), STRICT), len(spectra))
        different = np.unique(strict.groups, return_index=True)[1]
        crowded = np.bincount(loose.groups[different], minlength=len(spectra))[loose.groups] > CROWD
        pairs = np.concatenate([loose.pairs[~crowded[loose.pairs[:, 0]]], strict.pairs[crowded[strict.pairs[:, 0]]]])
        return linked(pairs, len(spectra)), crowded

    @cached_property
    def _directions(self) -> np.ndarray:
        """Columns of 1 and -1. They come from a hash, since NumPy may change its random numbers."""
        places = np.arange(self.thumbnails.shape[1] ** 2 * HASHES * SETS * DIRECTIONS)
        signs = np.where(mix(places) >> np.uint64(63), np.float32(1), np.float32(-1))
        return signs.reshape(-1, HASHES * SETS * DIRECTIONS)


def image_copies(thumbnails: np.ndarray) -> np.ndarray:
    return ImageSearch(thumbnails).copies().groups


def _edge_spectra(thumbnails: np.ndarray) -> np.ndarray:
    """Cosine transforms as unit rows, weighted towards detail. Plain pixels would make all sunsets one picture."""
    spectra = dctn(thumbnails, axes=(1, 2), norm="ortho") * np.hypot(*np.indices(thumbnails.shape[1:], np.float32))
    lengths = np.linalg.norm(spectra, axis=(1, 2), keepdims=True)
    is_flat = lengths <= 1e-3 * np.abs(thumbnails).max(axis=(1, 2), keepdims=True)
    return (spectra / np.where(is_flat, np.inf, lengths)).reshape(-1, thumbnails.shape[1] ** 2)


def _views(side: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """The order and signs of a spectrum in each view. A flip negates the odd frequencies, and a turn also transposes."""
    places = np.arange(side**2).reshape(side, side)
    down, across = (1 - 2 * (np.indices((side, side)).reshape(2, -1) % 2)).astype(np.float32)
    flips = (np.ones_like(down), down, across, down * across)
    return [(order.ravel(), signs) for order in (places, places.T) for signs in flips]


def _hashes(spectra: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """(2, rows, HASHES): the ordinary hashes, and those for a crowd. This is cross-polytope hashing."""
    # Whole numbers add up exactly, and so alike on every machine.
    fits = (np.rint(4096 * spectra) @ directions).reshape(len(spectra), HASHES, SETS, DIRECTIONS)
    best = np.abs(fits).argmax(axis=3, keepdims=True)
    choices = (2 * best + (np.take_along_axis(fits, best, 3) > 0))[..., 0]
    loose = mix(choices + 2 * DIRECTIONS * np.arange(HASHES * SETS).reshape(HASHES, SETS)).sum(axis=2)
    strict = sum(np.roll(loose, step**2, axis=1) for step in range(JOINED_IN_A_CROWD))
    return mix(np.array([loose, strict]))
