"""The n-grams of a text, found from its character codes. A linear model of them knows the rare names and words."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from trainbook.common.data.text.ngram_model import BUCKETS, NgramModel

GAP, PUNCTUATION, LETTER = range(3)  # the kinds of character. Padding and unknown characters are gaps, like a space
LONGEST = 5  # characters in an n-gram
MARGIN = 5  # padding at each end of a batch. With this much, more of it makes no new n-gram
PRIME = 1_000_000_007  # small enough that a hash's arithmetic fits int64


@dataclass
class MixedNgrams(NgramModel):
    """The fitted model. A prediction's logits are its scores, plus the network's logits times `cnn_weight`."""

    kinds: np.ndarray  # of each character code
    cnn_weight: np.ndarray  # one number


def kind_of(character: str) -> int:
    if character.isspace():
        return GAP
    return LETTER if unicodedata.category(character)[0] in "LMN" else PUNCTUATION  # marks and digits too


def find_ngrams(codes: np.ndarray, kinds: np.ndarray) -> list[np.ndarray]:
    """`ngram_buckets` for a batch in NumPy."""
    codes = np.pad(codes, ((0, 0), (MARGIN, MARGIN)))
    return ngram_buckets(codes, kinds[codes], np, np.sort)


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
