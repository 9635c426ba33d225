"""Near-copies among images: those whose thumbnails have the same edges, in some flip or quarter turn."""

import hashlib
from collections.abc import Iterator
from functools import cached_property
from itertools import product

import numpy as np

from ...progress import with_progress
from ..cache import cached
from ..copies import CROWD, CopySearch, find_copies, in_batches, is_among, join, mix

LOOSE = 0.9  # the correlation of two near-copies
STRICT = 0.98  # the same in a crowd of images that are alike anyway, as centred shirts are
SYMBOLS = 16  # of 16 bits each
IMAGES_AT_ONCE = 500

# These define the saved memory. A hash says which direction fits an image best, in each of a few sets of directions.
HASHES = 32
SETS = 4
DIRECTIONS = 64
JOINED_IN_A_CROWD = 4  # hashes, into one that only a closer copy shares
FEWEST_KNOWN = 2  # of an image's hashes


class ImageSearch(CopySearch):
    """Searches (rows, side, side) thumbnails. Size, compression, brightness and contrast make no difference.

    The memory is one sorted list of all the images' hashes. Trying every value of a hash tells 28 bits about the edges
    of some thumbnail, which is far too little for a picture, and the list does not say which hashes belong together.
    """

    def __init__(self, thumbnails: np.ndarray) -> None:
        self.thumbnails = thumbnails
        # A flip negates the odd frequencies along its axis, and a quarter turn is a flip of the transpose.
        side = thumbnails.shape[1]
        down, across = (-1) ** np.indices((side, side)).reshape(2, -1)
        self._flips = np.array([np.ones_like(down), down, across, down * across], np.float32)
        self._transpose = np.arange(side**2).reshape(side, side).T.ravel()

    def copies(self) -> np.ndarray:
        return self._groups_and_crowds[0]

    def memory(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        is_crowded = self._groups_and_crowds[1]
        kept = []
        for batch, spectra in self._spectra(rows):
            loose, strict = _hashes(spectra, self._directions)
            has_edges = spectra.any(axis=1)
            kept.append(np.where(is_crowded[batch, None], strict, loose)[has_edges])
        return {"hashes": np.unique(np.concatenate(kept))}

    def recognised(self, memory: dict[str, np.ndarray]) -> np.ndarray:
        is_known = np.zeros(len(self.thumbnails), bool)
        for batch, spectra in self._spectra(np.arange(len(is_known))):
            for each, flip in product((spectra, spectra[:, self._transpose]), self._flips):
                hashes = _hashes(each * flip, self._directions)
                is_known[batch] |= is_among(hashes, memory["hashes"]).sum(axis=(0, 2)) >= FEWEST_KNOWN
        return is_known

    def _spectra(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        batches = in_batches(rows, IMAGES_AT_ONCE)
        for batch in with_progress(batches, len(batches), "Hashing the images"):
            yield batch, _edge_spectra(self.thumbnails[batch])

    @cached_property
    def _groups_and_crowds(self) -> np.ndarray:
        key = "copies", hashlib.sha256(self.thumbnails.tobytes()).digest()
        entry = cached(key, lambda folder: np.save(folder / "found.npy", self._find_groups_and_crowds()))
        return np.load(entry / "found.npy")

    def _find_groups_and_crowds(self) -> np.ndarray:
        """(2, rows): each row's group, and whether it is in a crowd. Close copies count as one, and make no crowd."""
        groups = self._search(self.thumbnails, LOOSE)
        large = np.flatnonzero(np.bincount(groups)[groups] > CROWD)
        close = self._search(self.thumbnails[large], STRICT)
        different = large[np.unique(close, return_index=True)[1]]
        is_crowded = np.bincount(groups[different], minlength=len(groups))[groups] > CROWD
        groups[is_crowded] = len(groups) + close[is_crowded[large]]
        return np.array([join(groups), is_crowded])

    def _search(self, thumbnails: np.ndarray, least_correlation: float) -> np.ndarray:
        straight = _edge_spectra(thumbnails)
        both = (straight, straight[:, self._transpose])
        # A bit says on which side of a plane an image lies, so the more alike two images are, the more bits agree.
        planes = self._directions[:, : 16 * SYMBOLS]
        sides = (each @ (planes * flip[:, None]) > 0 for each, flip in product(both, self._flips))
        signatures = np.array([np.ascontiguousarray(np.packbits(bits, axis=1)).view("<u2") for bits in sides])

        def are_near(first: np.ndarray, second: np.ndarray) -> np.ndarray:
            correlations = [(straight[first] * each[second]) @ self._flips.T for each in both]
            return np.hstack(correlations).max(axis=1) >= least_correlation

        return find_copies(signatures, are_near)

    @cached_property
    def _directions(self) -> np.ndarray:
        """Columns of 1 and -1. They come from a hash, since NumPy may change its random numbers."""
        places = np.arange(self.thumbnails.shape[1] ** 2 * HASHES * SETS * DIRECTIONS)
        signs = np.where(mix(places) >> np.uint64(63), np.float32(1), np.float32(-1))
        return signs.reshape(-1, HASHES * SETS * DIRECTIONS)


def _edge_spectra(thumbnails: np.ndarray) -> np.ndarray:
    """Cosine transforms as unit rows, weighted towards detail. Plain pixels would make all sunsets one picture."""
    from scipy.fft import dctn  # late, since predicting needs no SciPy

    spectra = dctn(thumbnails, axes=(1, 2), norm="ortho") * np.hypot(*np.indices(thumbnails.shape[1:], np.float32))
    lengths = np.linalg.norm(spectra, axis=(1, 2), keepdims=True)
    is_flat = lengths <= 1e-3 * np.abs(thumbnails).max(axis=(1, 2), keepdims=True)
    return (spectra / np.where(is_flat, np.inf, lengths)).reshape(-1, thumbnails.shape[1] ** 2)


def _hashes(spectra: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """(2, rows, HASHES): the ordinary hashes, and those for a crowd. This is cross-polytope hashing."""
    # Whole numbers add up exactly, and so alike on every machine.
    fits = (np.rint(4096 * spectra) @ directions).reshape(len(spectra), HASHES, SETS, DIRECTIONS)
    best = np.abs(fits).argmax(axis=3, keepdims=True)
    choices = (2 * best + (np.take_along_axis(fits, best, 3) > 0))[..., 0]
    loose = mix(choices + 2 * DIRECTIONS * np.arange(HASHES * SETS).reshape(HASHES, SETS)).sum(axis=2)
    strict = sum(np.roll(loose, step**2, axis=1) for step in range(JOINED_IN_A_CROWD))
    return mix(np.array([loose, strict]))
