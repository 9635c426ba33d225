"""Near-copies among texts: those that share most of their runs of letters, as estimated by MinHash."""

import hashlib
import re
import string
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from unicodedata import ucd_3_2_0

import numpy as np
from scipy.sparse import csr_array

from ..copies import Copies, equal_pairs, is_among, linked, mix, near_pairs

NOT_LETTERS = (string.digits + string.punctuation + string.whitespace).encode()
RUN = 8  # bytes, which is eight Latin letters or nearly three Chinese characters
FEWEST_RUNS = 5  # a text with fewer is a copy only if all its letters are the same
LEAST_SHARED = 0.75  # of the runs that either text has
PASSAGE_RUNS = 40  # or so many shared runs,
PASSAGE_SHARE = 0.7  # if they are this much of the shorter text
BOILERPLATE_SHARE = 0.05  # a run in more of the texts than this,
BOILERPLATE_TEXTS = 20  # and in more than so many, is from a signature or a notice
BLANK_RUNS = 28  # fewer runs of a text's own are a name or the like in a form letter,
BLANK_SHARE = 0.15  # if they are less than this much of it
SYMBOLS = 64
BUCKET_BITS = 24
BYTES_AT_ONCE = 200_000
BYTES_SAMPLED = 5_000_000

# These define the saved memory.
PHRASE = 3 * RUN  # bytes
PHRASES = 8  # at most, of a text
TEXTS_OF_A_PHRASE = 4  # so many are compared with a new text that has it


class TextSearch:
    """Searches texts of these lengths. Case, digits, punctuation and boilerplate make no difference.

    The memory has a hash of all of a text's letters, their number, and hashes of a few phrases of 24 bytes. Whoever can
    guess a whole phrase or a whole text, such as a text of one word, can confirm it.
    """

    def __init__(self, texts: Sequence[str], lengths: np.ndarray) -> None:
        self.texts = texts
        self.lengths = lengths

    def copies(self) -> Copies:
        count = len(self.lengths)
        signatures = np.empty((count, SYMBOLS), np.uint16)
        runs = np.empty(count, np.int64)
        wholes = np.empty(count, np.uint64)
        for part, letters in self._chunks(np.arange(count)):
            owners, hashes = _hashed_runs(letters)
            counts = self._telling(owners, hashes, len(letters))[0]
            signatures[part], runs[part] = _min_hash(owners[counts], hashes[counts], len(letters))
            wholes[part] = _hashed_wholes(letters)

        def are_near(first: np.ndarray, second: np.ndarray) -> np.ndarray:
            jaccard = np.count_nonzero(signatures[first] == signatures[second], axis=1) / SYMBOLS
            return _share_enough(jaccard, runs[first], runs[second]) & (wholes[first] != wholes[second])

        return linked(np.concatenate([equal_pairs(wholes), near_pairs(signatures, are_near)]), count)

    def memory(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        wholes = np.empty(len(rows), np.uint64)
        phrases = np.zeros((len(rows), PHRASES), np.uint32)
        runs = np.empty((len(rows), 2), np.uint32)
        for part, letters in self._chunks(rows):
            owners, hashes = _hashed_runs(letters)
            counts, runs[part] = self._telling(owners, hashes, len(letters))
            starts = _phrase_starts(owners)
            starts = starts[counts[starts] & counts[starts + RUN] & counts[starts + 2 * RUN]]
            # They are spread evenly, and few in a short text, so that one phrase does not give away most of the next.
            available = np.bincount(owners[starts], minlength=len(letters))
            taken = np.minimum((available + PHRASE - 2) // (PHRASE // 2), PHRASES) * (available > 1)
            text, place = np.nonzero(np.arange(PHRASES) < taken[:, None])
            chosen = (np.cumsum(available) - available)[text] + place * (available[text] - 1) // (taken[text] - 1)
            phrases[part][text, place] = _hashed_phrases(hashes, starts[chosen])
            wholes[part] = _hashed_wholes(letters)
        wholes, first = np.unique(wholes, return_index=True)
        first = first[wholes != 0]
        return {"wholes": wholes[wholes != 0], "phrases": phrases[first], "runs": runs[first]}

    def recognised(self, memory: dict[str, np.ndarray]) -> np.ndarray:
        """Every phrase of a new text is looked up, so the memory need not say what was boilerplate."""
        phrases, holders = _index(memory["phrases"])
        taken = np.count_nonzero(memory["phrases"], axis=1)
        known = np.zeros(len(self.lengths), bool)
        for part, letters in self._chunks(np.arange(len(known))):
            owners, hashes = _hashed_runs(letters)
            starts = _phrase_starts(owners)
            asked, which = np.unique(_hashed_phrases(hashes, starts), return_inverse=True)
            found = is_among(asked, phrases)[which]
            places = (owners[starts[found]], np.searchsorted(phrases, asked[which[found]]))
            has = csr_array((np.ones(found.sum(), bool), places), (len(letters), len(phrases)))
            hits = (has.astype(np.int8) @ holders).tocoo()
            own, total = memory["runs"][hits.col].astype(np.int64).T
            new_own, new_total = self._telling(owners, hashes, len(letters))[1][hits.row].T
            beyond_boilerplate = new_total - (total - own)
            # A change spoils more phrases than runs, since they are longer.
            share = (hits.data / taken[hits.col]) ** 0.6
            new_own = np.maximum(
                np.where(_is_form(new_own, new_total), beyond_boilerplate, np.minimum(new_own, beyond_boilerplate)), 1
            )
            shared = np.minimum(share * own, new_own)
            is_near = np.where(
                _is_form(own, total),
                _is_form(beyond_boilerplate, new_total) & (share >= LEAST_SHARED),
                _share_enough(shared / (own + new_own - shared), own, new_own),
            )
            known[part] = is_among(_hashed_wholes(letters), memory["wholes"])
            known[part][hits.row[is_near & (hits.data > 1)]] = True
        return known

    def _chunks(self, rows: np.ndarray) -> Iterator[tuple[slice, list[bytes]]]:
        """Stretches of these rows, each with its texts' letters."""
        starts = np.unique(np.cumsum(self.lengths[rows] + SYMBOLS) // BYTES_AT_ONCE, return_index=True)[1].tolist()
        for part in map(slice, starts, [*starts[1:], len(rows)]):
            yield part, [_letters(self.texts[row]) for row in rows[part].tolist()]

    def _telling(self, owners: np.ndarray, hashes: np.ndarray, texts: int) -> tuple[np.ndarray, np.ndarray]:
        """Which runs texts are compared by; and (texts, 2), how many runs are not boilerplate, and how many in all."""
        is_own = ~self._is_boilerplate[_bucket(hashes)]
        own = np.bincount(owners[is_own], minlength=texts)
        total = np.bincount(owners, minlength=texts)
        return is_own | _is_form(own, total)[owners], np.column_stack([own, total])

    @cached_property
    def _is_boilerplate(self) -> np.ndarray:
        """For each bucket, whether its run is in so many different texts that it says nothing about any one."""
        sample = range(0, len(self.lengths), int(self.lengths.sum()) // BYTES_SAMPLED + 1)
        texts = list(dict.fromkeys(_letters(self.texts[row]) for row in sample))
        owners, hashes = _hashed_runs(texts)
        once_a_text = np.unique(owners << BUCKET_BITS | _bucket(hashes)) % 2**BUCKET_BITS
        buckets, counts = np.unique(once_a_text, return_counts=True)
        is_boilerplate = np.zeros(2**BUCKET_BITS, bool)
        is_boilerplate[buckets[counts > max(BOILERPLATE_SHARE * len(texts), BOILERPLATE_TEXTS)]] = True
        return is_boilerplate


def text_copies(texts: Sequence[str], lengths: np.ndarray) -> np.ndarray:
    return TextSearch(texts, lengths).copies().groups


def _share_enough(jaccard: np.ndarray, runs: np.ndarray, other_runs: np.ndarray) -> np.ndarray:
    shared = jaccard / (1 + jaccard) * (runs + other_runs)
    shorter = np.minimum(runs, other_runs)
    # Under a quarter, too few symbols agree to estimate what is shared.
    has_passage = (jaccard >= 0.25) & (shared >= np.maximum(PASSAGE_RUNS, PASSAGE_SHARE * shorter))
    return ((jaccard >= LEAST_SHARED) | has_passage) & (shorter >= FEWEST_RUNS)


def _is_form(own: np.ndarray, total: np.ndarray) -> np.ndarray:
    """Whether a text is nearly all boilerplate. It is then compared as a whole."""
    return own < np.minimum(BLANK_RUNS, BLANK_SHARE * total)


def _letters(text: str) -> bytes:
    text = text.casefold()
    return (text if text.isascii() else _other_marks().sub("", text)).encode().translate(None, NOT_LETTERS)


@cache
def _other_marks() -> re.Pattern[str]:
    """Digits, punctuation and spaces beyond ASCII, by the one version of Unicode that every Python has."""
    kinds = ("N", "P", "Z", "Sc", "Sk", "Sm", "Cf")
    marks = "".join(mark for mark in map(chr, range(128, 2**16)) if ucd_3_2_0.category(mark).startswith(kinds))
    return re.compile(f"[{marks}]")


def _hashed_wholes(texts: list[bytes]) -> np.ndarray:
    """A hash of each text, or 0 if it has no letters."""
    digests = (hashlib.sha256(text).digest()[:8] if text else bytes(8) for text in texts)
    return np.frombuffer(b"".join(digests), "<u8")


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


def _phrase_starts(owners: np.ndarray) -> np.ndarray:
    return np.flatnonzero(owners[: RUN - PHRASE] == owners[PHRASE - RUN :])


def _hashed_phrases(runs: np.ndarray, starts: np.ndarray) -> np.ndarray:
    return mix(mix(mix(runs[starts]) + runs[starts + RUN]) + runs[starts + 2 * RUN]).astype(np.uint32)


def _index(phrases: np.ndarray) -> tuple[np.ndarray, csr_array]:
    """The different phrases of a memory in order, and a (phrases, texts) matrix of the first few texts with each."""
    entries = np.unique(
        (phrases.astype(np.uint64) << np.uint64(32) | np.arange(len(phrases), dtype=np.uint64)[:, None])[phrases != 0]
    )
    different, first, which = np.unique(
        (entries >> np.uint64(32)).astype(np.uint32), return_index=True, return_inverse=True
    )
    kept = np.arange(len(entries)) - first[which] < TEXTS_OF_A_PHRASE
    places = (which[kept], entries[kept].astype(np.uint32))
    return different, csr_array((np.ones(kept.sum(), np.int8), places), (len(different), len(phrases)))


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
