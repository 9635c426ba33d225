"""A linear model of the n-grams in a text, found from its character codes. It knows the rare names and words.

svm.py fits it, and the network adds its scores to the convolution's logits.
"""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

GAP, PUNCTUATION, LETTER = range(3)  # the kinds of character. Padding and unknown characters are gaps, like a space
LONGEST = 5  # characters in an n-gram
MARGIN = 5  # padding at each end of a batch. With this much, more of it makes no new n-gram
BUCKETS = 2**22
PRIME = 1_000_000_007  # small enough that a hash's arithmetic fits int64


def kind_of(character: str) -> int:
    if character.isspace():
        return GAP
    return LETTER if unicodedata.category(character)[0] in "LMN" else PUNCTUATION  # marks and digits too


def extend(hashes: Any, symbols: Any) -> Any:
    """The hashes of n-grams that are one symbol longer."""
    total = hashes + symbols + 123_456_789
    return total * total % PRIME


def ngram_buckets(codes: Any, kinds: Any, xp: Any, sort: Callable[[Any], Any]) -> list[Any]:
    """Two (batch, n-grams) arrays, with repeats: the runs of characters within words, and the words and word pairs.

    `codes` has its margins, and `kinds` has the same shape. `xp` is NumPy or torch, and `sort` sorts each row.
    """
    symbols = xp.where(kinds == GAP, 0, codes)
    runs = [extend(0, symbols)]  # for each length, the run that ends at each place
    for length in range(2, LONGEST + 1):
        # A run may start or end with a gap. One that would cross it starts afresh, and so repeats a shorter run.
        before = runs[-1] if length == 2 else xp.where(kinds == GAP, 0, runs[-1])
        runs.append(extend(xp.roll(before, 1, 1), symbols))

    # A word's hash is the sum of its letters' hashes, each with the two before it. So take a running total at the end
    # of each word, which sorting brings together, and subtract the total at the end of the word before.
    letters = xp.where(kinds == LETTER, codes, 0)
    previous = xp.roll(letters, 1, 1)
    triples = extend(extend(extend(0, letters), previous), xp.where(previous > 0, xp.roll(letters, 2, 1), 0))
    totals = xp.where(letters > 0, triples, 0).cumsum(1)
    ends = sort(xp.where((letters > 0) & (xp.roll(letters, -1, 1) == 0), totals, 0))
    words = (ends[:, 1:] - ends[:, :-1]) % PRIME
    word_pairs = extend(extend(1, words[:, :-1]), words[:, 1:])
    return [xp.concatenate(hashes, 1) % BUCKETS for hashes in (runs, [words, word_pairs])]


def find_ngrams(codes: np.ndarray, kinds: np.ndarray) -> list[sparse.csr_array]:
    """For each of the two sorts of n-gram, (batch, BUCKETS): whether each text has each one."""
    codes, found = np.pad(codes, ((0, 0), (MARGIN, MARGIN))), []
    for buckets in ngram_buckets(codes, kinds[codes], np, np.sort):
        buckets = np.sort(buckets.astype(np.int32))
        is_new = np.diff(buckets, prepend=-1) != 0
        starts = np.append(0, is_new.sum(1).cumsum()).astype(np.int32)
        found.append(sparse.csr_array((np.ones(starts[-1], bool), buckets[is_new], starts), (len(codes), BUCKETS)))
    return found


@dataclass
class NgramModel:
    """Row 0 of `idf` and of `weight` stands for all n-grams that the model lacks, and is zero."""

    kinds: np.ndarray  # of each character code
    buckets: np.ndarray  # of the n-grams in rows 1 and on
    idf: np.ndarray  # inverse document frequency: rare n-grams count for more
    weight: np.ndarray  # (rows, classes)
    bias: np.ndarray
    cnn_weight: np.ndarray  # one number, which multiplies the convolution's logits

    @cached_property
    def row_of(self) -> np.ndarray:
        table = np.zeros(BUCKETS, np.int32)
        table[self.buckets] = 1 + np.arange(len(self.buckets))
        return table

    def features(self, codes: np.ndarray) -> sparse.csr_array:
        """(batch, rows): the IDF of each n-gram that a text has. Each sort of n-gram is scaled to unit length."""
        parts = []
        for found in find_ngrams(codes, self.kinds):
            rows, starts = self.row_of[found.indices], found.indptr
            lengths = np.sqrt(np.add.reduceat(self.idf[rows] ** 2, starts[:-1])).clip(1e-12)
            values = self.idf[rows] / np.repeat(lengths, np.diff(starts))
            parts.append(sparse.csr_array((values, rows, starts), (len(codes), len(self.idf))))
        return parts[0] + parts[1]

    def scores(self, codes: np.ndarray) -> np.ndarray:
        """(batch, classes)"""
        return self.features(codes) @ self.weight + self.bias
