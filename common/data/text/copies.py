"""Near-copies among texts: those that share most of their runs of letters, as estimated by MinHash."""

import hashlib
import re
import string
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from unicodedata import ucd_3_2_0

import numpy as np

from ...progress import with_progress
from ..copies import CopySearch, alone_where, find_copies, is_among, join, mix

NOT_LETTERS = (string.digits + string.punctuation + string.whitespace).encode()
RUN = 8  # bytes, which is eight Latin letters or nearly three Chinese characters
FEWEST_RUNS = 5  # a text with fewer is a copy only if all its letters are the same
LEAST_SHARED = 0.75  # of the runs that either text has
PASSAGE_RUNS = 40  # or so many shared runs,
PASSAGE_SHARE = 0.7  # if they are this much of the shorter text
BOILERPLATE_SHARE = 0.05  # a run in more of the texts than this,
BOILERPLATE_TEXTS = 20  # and in more than so many, is from a signature or a notice
BLANK_RUNS = 28  # a shorter stretch amid boilerplate is a name or the like in a form letter,
BLANK_SHARE = 0.15  # if all such blanks are less than this much of the text
SYMBOLS = 64
BUCKET_BITS = 24
BYTES_AT_ONCE = 200_000
BYTES_SAMPLED = 5_000_000

# These define the saved memory.
PHRASE_RUNS = 2 * RUN + 1  # the runs in a phrase, which has 24 bytes
PHRASES = 8  # at most, of a text


class TextSearch(CopySearch):
    """Searches texts of these lengths. Case, digits, punctuation and boilerplate make no difference.

    The memory has a hash of all of a text's letters, and hashes of a few of its phrases. A text is known again by the
    first, or by most of the second. Whoever can guess a whole phrase or a whole text can confirm it.
    """

    def __init__(self, texts: Sequence[str], lengths: np.ndarray) -> None:
        self.texts = texts
        self.lengths = lengths

    def copies(self) -> np.ndarray:
        count = len(self.lengths)
        signatures = np.empty((count, SYMBOLS), np.uint16)
        runs = np.empty(count, np.int64)
        wholes = np.empty(count, np.uint64)
        for part, letters in self._chunks(np.arange(count)):
            owners, hashes = _hashed_runs(letters)
            is_compared, _ = self._compared_runs(owners, hashes, len(letters))
            signatures[part], runs[part] = _min_hash(owners[is_compared], hashes[is_compared], len(letters))
            wholes[part] = _hashed_wholes(letters)

        def are_near(first: np.ndarray, second: np.ndarray) -> np.ndarray:
            jaccard = np.count_nonzero(signatures[first] == signatures[second], axis=1) / SYMBOLS
            shared = jaccard / (1 + jaccard) * (runs[first] + runs[second])
            shorter = np.minimum(runs[first], runs[second])
            # Under a quarter, too few symbols agree to estimate what is shared.
            has_passage = (jaccard >= 0.25) & (shared >= np.maximum(PASSAGE_RUNS, PASSAGE_SHARE * shorter))
            return ((jaccard >= LEAST_SHARED) | has_passage) & (shorter >= FEWEST_RUNS)

        same_letters = alone_where(wholes == 0, np.unique(wholes, return_inverse=True)[1])
        return join(find_copies(signatures, are_near), same_letters)

    def memory(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        wholes = np.empty(len(rows), np.uint64)
        phrases = np.zeros((len(rows), PHRASES), np.uint32)
        longest_copy = np.empty(len(rows), np.uint32)
        for part, letters in self._chunks(rows):
            owners, hashes = _hashed_runs(letters)
            is_compared, is_form = self._compared_runs(owners, hashes, len(letters))
            starts = _stretches(owners, is_compared, PHRASE_RUNS)
            # A text's phrases are spread evenly over it, at least half a run apart.
            texts = owners[starts]
            step = np.maximum(np.bincount(texts) // PHRASES + 1, RUN // 2)[texts]
            place, offset = np.divmod(np.arange(len(texts)) - np.searchsorted(texts, texts), step)
            chosen = offset == 0
            phrases[part][texts[chosen], place[chosen]] = _hashed_phrases(hashes, starts[chosen])
            wholes[part] = _hashed_wholes(letters)
            # A form letter's phrases are boilerplate, which a longer text may have beside a message of its own.
            form_limit = np.array([len(text) for text in letters]) + BLANK_RUNS
            longest_copy[part] = np.where(is_form, form_limit, np.iinfo(np.uint32).max)
        first = np.unique(wholes, return_index=True)[1]
        kept = first[wholes[first] != 0]
        return {"wholes": wholes[kept], "phrases": phrases[kept], "longest_copy": longest_copy[kept]}

    def recognised(self, memory: dict[str, np.ndarray]) -> np.ndarray:
        # A phrase that several learnt texts have counts for the first of them, which keeps the time linear.
        slots = np.flatnonzero(memory["phrases"])
        phrases, first = np.unique(memory["phrases"].ravel()[slots], return_index=True)
        learnt_text = slots[first] // PHRASES
        needed = np.maximum(np.bincount(learnt_text) // 2 + 1, 2)
        is_known = np.zeros(len(self.lengths), bool)
        for part, letters in self._chunks(np.arange(len(is_known))):
            owners, hashes = _hashed_runs(letters)
            starts = _stretches(owners, np.ones(len(owners), bool), PHRASE_RUNS)
            asked = _hashed_phrases(hashes, starts)
            is_hit = is_among(asked, phrases)
            new, phrase, _ = _count_pairs(owners[starts[is_hit]], np.searchsorted(phrases, asked[is_hit]))
            new, learnt, shared = _count_pairs(new, learnt_text[phrase])
            lengths = np.array([len(text) for text in letters])
            is_near = (shared >= needed[learnt]) & (lengths[new] <= memory["longest_copy"][learnt])
            is_known[part] = is_among(_hashed_wholes(letters), memory["wholes"])
            is_known[part][new[is_near]] = True
        return is_known

    def _chunks(self, rows: np.ndarray) -> Iterator[tuple[slice, list[bytes]]]:
        """Stretches of these rows, each with its texts' letters."""
        starts = np.unique(np.cumsum(self.lengths[rows] + SYMBOLS) // BYTES_AT_ONCE, return_index=True)[1].tolist()
        for part in with_progress(map(slice, starts, [*starts[1:], len(rows)]), len(starts), "Hashing the texts"):
            yield part, [_letters(self.texts[row]) for row in rows[part].tolist()]

    def _compared_runs(self, owners: np.ndarray, hashes: np.ndarray, texts: int) -> tuple[np.ndarray, np.ndarray]:
        """Which runs count, and which texts are form letters. Boilerplate counts only in form letters."""
        is_own = ~self._is_boilerplate[_bucket(hashes)]
        is_form = np.bincount(owners[is_own], minlength=texts) < BLANK_SHARE * np.bincount(owners, minlength=texts)
        is_form[owners[_stretches(owners, is_own, BLANK_RUNS)]] = False
        return is_own | is_form[owners], is_form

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


def _stretches(owners: np.ndarray, is_wanted: np.ndarray, length: int) -> np.ndarray:
    """The places at which so many wanted runs of one text follow each other."""
    wanted = np.flatnonzero(is_wanted)
    first = wanted[: 1 - length]
    last = wanted[length - 1 :]
    return first[(last - first == length - 1) & (owners[first] == owners[last])]


def _hashed_phrases(runs: np.ndarray, starts: np.ndarray) -> np.ndarray:
    return mix(mix(mix(runs[starts]) + runs[starts + RUN]) + runs[starts + 2 * RUN]).astype(np.uint32)


def _count_pairs(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The different pairs of these numbers, as two arrays, and how often each occurs."""
    pairs, counts = np.unique(first << 32 | second, return_counts=True)
    return pairs >> 32, pairs % 2**32, counts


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
