"""A text to integer codes. Training and prediction both go through here, so they cannot differ."""

import string
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

PADDING, UNKNOWN, FIRST_CHARACTER = 0, 1, 2
PAPER_CHARACTERS = string.ascii_lowercase + string.digits + string.punctuation + "\n"
UNICODE_SIZE = 0x110000


@dataclass(frozen=True)
class Preparer:
    """A record's parts to the one text that the network reads. Equal results count as the same text."""

    length: int
    lowercase: bool

    def __call__(self, parts: list[str]) -> str:
        text = " | ".join(" ".join(words) for part in parts if (words := part.split()))
        text = unicodedata.normalize("NFC", text.lower() if self.lowercase else text)
        return text[: self.length].encode(errors="replace").decode()  # JSON can hold half of an emoji


class Alphabet:
    def __init__(self, characters: str, reverse: bool) -> None:
        self.step = -1 if reverse else 1
        self.dtype = np.min_scalar_type(FIRST_CHARACTER + len(characters) - 1)
        self.code_of = np.full(UNICODE_SIZE, UNKNOWN, self.dtype)
        self.code_of[code_points(characters)] = FIRST_CHARACTER + np.arange(len(characters))

    def encode(self, prepared: str) -> np.ndarray:
        return self.code_of[code_points(prepared)[:: self.step]]


def code_points(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le"), "<u4")


def count_characters(texts: Iterable[str]) -> np.ndarray:
    """How often each Unicode code point occurs."""
    counts = np.zeros(UNICODE_SIZE, np.int64)
    remaining: Iterator[str] = iter(texts)
    while chunk := "".join(islice(remaining, 2000)):
        counts += np.bincount(code_points(chunk), minlength=UNICODE_SIZE)
    return counts


def commonest_characters(counts: np.ndarray, limit: int) -> str:
    """A character that was seen once is left out, so that the code for unknown characters is trained too."""
    seen = np.flatnonzero(counts > 1)
    return "".join(map(chr, seen[np.argsort(-counts[seen], kind="stable")[:limit]]))


def bits_per_character(counts: np.ndarray) -> float:
    shares = counts[counts > 0] / max(counts.sum(), 1)
    return float(-(shares * np.log2(shares)).sum())


def pad(texts: list[np.ndarray], length: int) -> np.ndarray:
    """Codes to one (batch, time) array, as long as the longest text. `length` is the most that any has."""
    # In steps of 16, since the frameworks prepare and keep a convolution kernel for each shape that they meet.
    batch = np.full((len(texts), min(-(-max(map(len, texts)) // 16) * 16, length)), PADDING, np.int64)
    for row, codes in zip(batch, texts, strict=True):
        row[: len(codes)] = codes
    return batch
