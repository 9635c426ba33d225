"""Counting the characters of stored texts, and noticing texts that an alphabet does not fit."""

import random
import unicodedata
from collections.abc import Iterable, Iterator

import numpy as np

from ...console import warn
from ...errors import require
from .store import TextStore
from .stored import code_points

UNICODE_SIZE = 0x110000
CHARACTERS_COUNTED = 20_000_000


def lowered(text: str) -> str:
    """In lower case, with its accents composed, since some compose with a small letter and not with its capital."""
    return unicodedata.normalize("NFC", text.lower())


def count_characters(store: TextStore, rows: np.ndarray, length: int, lowercase: bool) -> np.ndarray:
    """For each code point, how often it occurs in the first `length` characters of these texts, or of a sample."""
    if cut := np.count_nonzero(store.lengths > length):
        warn(f"{cut:,} texts ({cut / len(store.lengths):.0%}) are cut at text.length={length:,} for the network.")
    shuffled = np.random.default_rng(0).permutation(rows)
    ends = store.lengths[shuffled].clip(max=length).cumsum()
    texts = (store.inputs[row] for row in shuffled[ends <= CHARACTERS_COUNTED])
    joined = "".join((lowered(text) if lowercase else text)[:length] for text in texts)
    return np.bincount(code_points(joined), minlength=UNICODE_SIZE)


def commonest(counts: np.ndarray, least: int, most: int) -> np.ndarray:
    """The places of the `most` largest counts that are at least `least`, with the largest first."""
    places = np.flatnonzero(counts >= least)
    return places[np.argsort(-counts[places], kind="stable")[:most]]


def check_earlier_alphabet(earlier: str, alphabet: str) -> None:
    """For a run that keeps an earlier alphabet. `alphabet` is that of its own texts, with the commonest first."""
    unknown = [character for character in alphabet if character not in earlier]
    require(
        len(set(unknown) & set(alphabet[:20])) < 10,
        "The earlier run's alphabet lacks the commonest characters of these texts. Train without --init.",
    )
    if unknown:
        warn(f"The earlier run's alphabet is kept, and lacks {len(unknown):,} of these: {''.join(unknown[:20])}")


def with_warnings(texts: Iterable[str | None], alphabet: str, length: int, lowercase: bool) -> Iterator[str | None]:
    """The same texts. After the last, it warns of those that are too long, or mostly outside the alphabet."""
    is_known = np.zeros(UNICODE_SIZE, bool)
    is_known[code_points(alphabet)] = True
    cut = foreign = 0
    for text in texts:
        if text:
            cut += len(text) > length
            foreign += is_known[code_points(lowered(text) if lowercase else text)].mean() < 0.5
        yield text
    if cut:
        warn(f"{cut:,} texts were cut at {length:,} characters, the text.length of this run.")
    if foreign:
        warn(f"Do not trust {foreign:,} of the predictions: most of their characters are not in the model's alphabet.")


def probe(alphabet: str) -> list[list[str]]:
    """Titles and bodies in this alphabet, which meet each step: the join, case, spacing and an unknown character."""
    rng = random.Random(0)
    noise = ["".join(rng.choices(alphabet[:200], k=count)) for count in (3, 3, 12, 20, 20, 2028)]
    return [noise[:2], [noise[2].upper(), f"{noise[3]} \t \u2603{noise[4]}"], ["", noise[5]]]
