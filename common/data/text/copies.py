"""Near-copies among texts: those that share most of their runs of letters, as estimated by MinHash."""

import string
from collections.abc import Iterator, Sequence

import numpy as np

from ..copies import find_copies

NOT_LETTERS = (string.digits + string.punctuation + string.whitespace).encode()
RUN = 8  # bytes, which is eight Latin letters or nearly three Chinese characters
FEWEST_RUNS = 5  # a text with fewer is too short to tell
LEAST_SHARED = 0.75  # of the runs that either text has
PASSAGE_RUNS, PASSAGE_SHARE = 40, 0.7  # or so many shared runs, if they are this much of the shorter text
BOILERPLATE_SHARE, BOILERPLATE_TEXTS = 0.05, 20  # a run in more texts than both is from a signature or a notice
SYMBOLS, BUCKET_BITS = 64, 24
BYTES_AT_ONCE, BYTES_SAMPLED = 200_000, 5_000_000


def text_copies(texts: Sequence[str], lengths: np.ndarray) -> np.ndarray:
    """A group number for each text. Case, digits, punctuation and boilerplate make no difference."""

    def letters(row: int) -> bytes:
        return texts[row].lower().encode().translate(None, NOT_LETTERS)

    sample = range(0, len(lengths), int(lengths.sum()) // BYTES_SAMPLED + 1)
    is_boilerplate = _boilerplate(list(dict.fromkeys(map(letters, sample))))
    signatures, runs = np.empty((len(lengths), SYMBOLS), np.uint16), np.empty(len(lengths), np.int64)
    for rows in _chunks(lengths):
        owners, hashes = _hashed_runs([letters(row) for row in rows])
        own = ~is_boilerplate[_bucket(hashes)]
        signatures[rows], runs[rows] = _min_hash(owners[own], hashes[own], len(rows))

    def are_near(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        shared = np.count_nonzero(signatures[first] == signatures[second], axis=1) / SYMBOLS  # the Jaccard index
        count, shorter = shared / (1 + shared) * (runs[first] + runs[second]), np.minimum(runs[first], runs[second])
        # Under a quarter, too few symbols agree to estimate the count.
        has_passage = (shared >= 0.25) & (count >= np.maximum(PASSAGE_RUNS, PASSAGE_SHARE * shorter))
        return ((shared >= LEAST_SHARED) | has_passage) & (shorter >= FEWEST_RUNS)

    return find_copies(signatures, are_near)


def _chunks(lengths: np.ndarray) -> Iterator[range]:
    starts = np.unique(np.cumsum(lengths + SYMBOLS) // BYTES_AT_ONCE, return_index=True)[1].tolist()
    return map(range, starts, [*starts[1:], len(lengths)])


def _hashed_runs(texts: list[bytes]) -> tuple[np.ndarray, np.ndarray]:
    """For every run in the texts: its text's place in the list, and its hash."""
    lengths = np.array([len(text) for text in texts], np.int64)
    owners = np.repeat(np.arange(len(texts)), lengths)
    # Eight bytes are one 64-bit number, so a view with a stride of one byte reads every run without a copy.
    runs: np.ndarray = np.ndarray(len(owners), "<u8", b"".join(texts) + bytes(RUN), strides=(1,))
    within_a_text = np.flatnonzero(owners[: 1 - RUN] == owners[RUN - 1 :])
    hashes = runs[within_a_text] * np.uint64(0x9E3779B97F4A7C15)
    return owners[within_a_text], (hashes ^ (hashes >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)


def _bucket(hashes: np.ndarray) -> np.ndarray:
    return (hashes >> np.uint64(64 - BUCKET_BITS)).view(np.int64)


def _boilerplate(texts: list[bytes]) -> np.ndarray:
    """For each bucket, whether its run is in so many of these different texts that it says nothing about any one."""
    owners, hashes = _hashed_runs(texts)
    once_a_text = np.unique(owners << BUCKET_BITS | _bucket(hashes)) % 2**BUCKET_BITS
    buckets, counts = np.unique(once_a_text, return_counts=True)
    is_boilerplate = np.zeros(2**BUCKET_BITS, bool)
    is_boilerplate[buckets[counts > max(BOILERPLATE_SHARE * len(texts), BOILERPLATE_TEXTS)]] = True
    return is_boilerplate


def _min_hash(owners: np.ndarray, hashes: np.ndarray, texts: int) -> tuple[np.ndarray, np.ndarray]:
    """Each text's signature, and its count of runs. The hashes fall into bins, and a symbol is a bin's least hash."""
    empty = np.iinfo(np.uint32).max
    least = np.full(texts * SYMBOLS, empty, np.uint32)
    np.minimum.at(least, owners * SYMBOLS + _bucket(hashes) % SYMBOLS, (hashes >> np.uint64(8)).astype(np.uint32))
    least = least.reshape(texts, SYMBOLS)
    # An empty bin takes the symbol of the nearest filled one before it, going round from the last.
    filled = np.maximum.accumulate(np.where(least != empty, np.arange(SYMBOLS), -1), axis=1)
    filled = np.where(filled < 0, filled[:, -1:], filled)
    return np.take_along_axis(least, filled, 1).astype(np.uint16), np.bincount(owners, minlength=texts)
