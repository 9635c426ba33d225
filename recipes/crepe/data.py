"""Texts to batches of character codes. TextSpec reads them, and makes one string of a row's title and body."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from trainbook.common.data.spec import Padding, Preprocessing, TrainingSet
from trainbook.common.data.text import alphabet
from trainbook.common.data.text.spec import TextSpec
from trainbook.common.data.text.stored import code_points
from trainbook.common.errors import require

from .alphabet import choose_alphabet, entropy
from .config import MAX_TABLE
from .ngrams import MixedNgrams

PADDING = 0
UNKNOWN = 1
FIRST_CHARACTER = 2
WIDTH_STEP = 16  # of a batch, since the frameworks prepare and keep a convolution kernel for each shape that they meet


@dataclass(kw_only=True)
class CharacterSpec(TextSpec):
    name: str  # these five are settings under `model`
    filters: int
    embedding: int
    kernel: int
    dropout: float
    characters: str  # the alphabet
    length: int  # these three are settings under `text`
    lowercase: bool
    reverse: bool

    ngram_model = None  # a MixedNgrams, once the second step has fitted one. It is saved with the weights

    @classmethod
    def fit(cls, data: TrainingSet) -> Self:
        """Choose the alphabet, and resolve the settings that depend on the training texts."""
        text = data.config.text
        model = data.config.model
        length = data.config.text_length()
        counts = alphabet.count_characters(data.rows.store, data.split.train, length, text.lowercase)
        characters = choose_alphabet(counts, text)
        data.config.resolve(len(data.split.train), counts.sum(), data.outputs, entropy(counts[code_points(characters)]))
        if data.earlier:  # with --init, or on resuming, the weights are for the alphabet that they began with
            alphabet.check_earlier_alphabet(data.earlier.characters, characters)
            characters = data.earlier.characters
        spec = cls(
            name=model.name,
            filters=model.filters,
            embedding=model.embedding or 0,
            kernel=model.kernel or 0,
            dropout=model.dropout,
            characters=characters,
            length=length,
            lowercase=text.lowercase,
            reverse=text.reverse,
        )
        require(
            spec.codes * spec.kernel * spec.filters <= MAX_TABLE,
            f"Characters x model.kernel x model.filters is at most {MAX_TABLE:,}. Lower one, or text.max_characters.",
        )
        return spec

    @property
    def codes(self) -> int:
        return FIRST_CHARACTER + len(self.characters)

    @cached_property
    def code_of(self) -> np.ndarray:
        """For each code point, its code."""
        table = np.full(alphabet.UNICODE_SIZE, UNKNOWN, np.uint16)
        table[code_points(self.characters)] = np.arange(FIRST_CHARACTER, self.codes)
        return table

    def in_case(self, text: str) -> str:
        """The text in the case that the network reads."""
        return alphabet.lowered(text) if self.lowercase else text

    def encode(self, inputs: list[str]) -> np.ndarray:
        """(batch, time) codes, with padding after each text."""
        texts = [self.in_case(text)[: self.length] for text in inputs]
        width = min(math.ceil(max(map(len, texts)) / WIDTH_STEP) * WIDTH_STEP, self.length)
        batch = np.full((len(texts), width), PADDING, np.int64)
        for row, text in zip(batch, texts, strict=True):
            codes = self.code_of[code_points(text)]
            row[: len(codes)] = codes[::-1] if self.reverse else codes
        return batch

    def padding(self) -> Padding:
        return Padding(PADDING, self.length)

    def stream(self, examples: Any, config: Any) -> Iterator[str | None]:
        return alphabet.with_warnings(super().stream(examples, config), self.characters, self.length, self.lowercase)

    def identity(self, value: str) -> bytes:
        return self.in_case(value).encode()

    def arrays(self) -> dict[str, np.ndarray]:
        return self.ngram_model.arrays() if self.ngram_model else {}

    def load_arrays(self, saved: dict[str, np.ndarray]) -> None:
        self.ngram_model = MixedNgrams.from_arrays(saved)

    def has_learnt_validation_rows(self) -> bool:
        return bool(self.ngram_model)

    def noun(self) -> str:
        return "n-gram model" if self.ngram_model and not self.ngram_model.cnn_weight else "network"

    def probe(self) -> list[list[str]]:
        return alphabet.probe(self.characters)

    def preprocessing(self) -> Preprocessing:
        values = {
            "lowercase": self.lowercase,
            "length": self.length,
            "reverse": self.reverse,
            "columns": self.columns and self.columns.inputs,
            "padding": PADDING,
            "unknown": UNKNOWN,
            "codes": {character: code for code, character in enumerate(self.characters, FIRST_CHARACTER)},
        }
        return Preprocessing("codes", values, free_axes=("batch", "time"), needs_arrays=False)
