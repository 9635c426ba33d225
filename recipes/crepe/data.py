"""The user's texts to batches of character codes. Training and prediction go through the same two steps."""

import math
import random
import string
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from trainbook.common.console import say, warn
from trainbook.common.data.dataset import Input, Padding, Preprocessing, Spec
from trainbook.common.data.splits import Split
from trainbook.common.data.text.columns import TextLayout
from trainbook.common.data.text.corpus import UNICODE_SIZE, Corpus, code_points, read_corpus
from trainbook.common.data.text.texts import unlabelled_texts
from trainbook.common.errors import require

from .config import MAX_TABLE, Characters, Config
from .ngrams import NgramModel

PADDING, UNKNOWN, FIRST_CHARACTER = 0, 1, 2
PAPER_CHARACTERS = string.ascii_lowercase + string.digits + string.punctuation + "\n"
SHORTEST_CROP = 64
WIDTH_STEP = 16  # of a batch, since the frameworks prepare and keep a convolution kernel for each shape that they meet


def clean(parts: list[str], lowercase: bool) -> str:
    """The first step: a row's title and body, say, as one text."""
    text = " | ".join(" ".join(words) for part in parts if (words := part.split()))
    text = unicodedata.normalize("NFC", text.lower() if lowercase else text)
    return text.encode(errors="replace").decode()  # JSON can hold half of an emoji


@dataclass
class TextSpec(Spec):
    name: str  # these six are the settings under `model`
    filters: int
    embedding: int
    kernel: int
    buckets: int
    dropout: float
    characters: str  # the alphabet
    length: int  # these three are settings under `text`
    lowercase: bool
    reverse: bool
    columns: TextLayout | None

    def __post_init__(self) -> None:
        self.ngram_model: NgramModel | None = None  # until it is fitted, after the loop

    def arrays(self) -> dict[str, np.ndarray]:
        model = self.ngram_model
        return {f"ngrams.{field.name}": getattr(model, field.name) for field in fields(model)} if model else {}

    def load_arrays(self, saved: dict[str, np.ndarray]) -> None:
        if "ngrams.weight" in saved:
            self.ngram_model = NgramModel(*(saved[f"ngrams.{field.name}"] for field in fields(NgramModel)))

    def has_learnt_validation_rows(self) -> bool:
        return self.ngram_model is not None

    @property
    def codes(self) -> int:
        return FIRST_CHARACTER + len(self.characters)

    @cached_property
    def code_of(self) -> np.ndarray:
        table = np.full(UNICODE_SIZE, UNKNOWN, np.uint16)
        table[code_points(self.characters)] = FIRST_CHARACTER + np.arange(len(self.characters))
        return table

    def encode(self, inputs: list[str]) -> np.ndarray:
        """The second step: (batch, time) codes, with padding after each text."""
        width = min(math.ceil(max(map(len, inputs)) / WIDTH_STEP) * WIDTH_STEP, self.length)
        batch = np.full((len(inputs), width), PADDING, np.int64)
        for row, text in zip(batch, inputs, strict=True):
            codes = self.code_of[code_points(text[: self.length])]
            row[: len(codes)] = codes[::-1] if self.reverse else codes
        return batch

    def padding(self) -> Padding:
        return Padding(PADDING, self.length)

    def continued_from(self, earlier: Self) -> Self:
        unknown = [character for character in self.characters if character not in earlier.characters]
        require(
            len(set(unknown) & set(self.characters[:20])) < 10,  # the commonest come first
            "The earlier run's alphabet lacks the commonest characters of these texts. Train without --init.",
        )
        if unknown:
            warn(f"The earlier run's alphabet is kept, and lacks {len(unknown):,} of these: {''.join(unknown[:20])}")
        spec = super().continued_from(earlier)
        spec.ngram_model = None  # the convolution goes on training, and the n-gram model is fitted afresh
        return spec

    def probe(self) -> list[list[str]]:
        """Titles and bodies that meet each step: the join, case, spacing and an unknown character."""
        rng = random.Random(0)
        noise = ["".join(rng.choices(self.characters[:200], k=count)) for count in (3, 3, 12, 20, 20, 2028)]
        return [noise[:2], [noise[2].upper(), f"{noise[3]} \t \u2603{noise[4]}"], ["", noise[5]]]

    def probe_inputs(self, probe: list[list[str]]) -> list[str]:
        return [clean(parts, self.lowercase) for parts in probe]

    def preprocessing(self) -> Preprocessing:
        steps = [
            "In each of a text's `columns`, turn runs of white space into one space, and trim the ends.",
            "Join those that are not empty with ' | '.",
            "If `lowercase`, make it lower case. Compose accents (Unicode NFC). Keep the first `length` code points.",
            "If `reverse`, reverse those.",
            "Replace each by its number in `codes`, or by `unknown`.",
            "Fill each row with `padding`, up to the batch's longest text or any greater width to `length`.",
        ]
        values: dict[str, Any] = {"lowercase": self.lowercase, "length": self.length, "reverse": self.reverse}
        values |= {"columns": self.columns and self.columns.text, "padding": PADDING, "unknown": UNKNOWN}
        values["codes"] = {character: code for code, character in enumerate(self.characters, FIRST_CHARACTER)}
        return Preprocessing("codes", steps, values, free_axes=("batch", "time"))


def read(config: Config, data: Path, test_data: Path | None) -> Corpus:
    return read_corpus(data, test_data, config.data, partial(clean, lowercase=config.text.lowercase))


def prepare(corpus: Corpus, split: Split, outputs: int, config: Config) -> TextSpec:
    """Choose the alphabet, and resolve the settings that depend on the training texts."""
    text, model = config.text, config.model
    counts = corpus.character_counts(split.train, config.text_length())
    # A character that was seen once is left out, so that the code for unknown characters is trained too.
    seen = np.flatnonzero(counts > 1)
    commonest = "".join(map(chr, seen[np.argsort(-counts[seen], kind="stable")[: text.max_characters]]))
    characters = PAPER_CHARACTERS if text.alphabet == Characters.paper else commonest
    known = counts[code_points(characters)]
    require(
        known.sum() > counts.sum() / 2,
        f"The alphabet covers only {known.sum() / counts.sum():.0%} of the training characters, so the network could "
        "not read the texts. Use text.alphabet=data, with more texts or a larger text.max_characters.",
    )
    shares = known[known > 0] / known.sum()
    config.resolve(len(split.train), outputs, float(-shares @ np.log2(shares)))
    sizes = model.filters or 0, model.embedding or 0, model.kernel or 0, model.buckets or 0, model.dropout or 0.0
    spec = TextSpec(model.name, *sizes, characters, config.text_length(), text.lowercase, text.reverse, corpus.layout)
    require(
        spec.codes * spec.kernel * spec.filters <= MAX_TABLE,
        f"Characters x model.kernel x model.filters is at most {MAX_TABLE:,}. Lower one, or text.max_characters.",
    )
    say(f"Alphabet: {len(characters):,} characters, covering {known.sum() / counts.sum():.1%} of the training text.")
    if cut := np.count_nonzero(corpus.lengths > spec.length):
        warn(f"{cut:,} texts ({cut / len(corpus.lengths):.0%}) are cut at text.length={spec.length:,} for the network.")
    return spec


def crop(text: str, rng: np.random.Generator, share: float, length: int) -> str:
    """A random stretch of a training text, so that the network cannot get by on one memorised phrase."""
    whole = min(len(text), length)
    kept = max(int(whole * share), min(whole, SHORTEST_CROP))
    start = int(rng.random() * (whole - kept + 1))
    return text[start : start + kept]


def read_inputs(source: Path | Sequence[Any], spec: TextSpec, task: Any, config: Config) -> Iterator[Input]:
    cut = foreign = 0
    for record in unlabelled_texts(source, config.data, spec.columns, getattr(task, "classes", [])):
        text = clean(record.parts, spec.lowercase)
        cut += len(text) > spec.length
        foreign += 2 * np.count_nonzero(spec.code_of[code_points(text)] == UNKNOWN) > len(text)
        yield Input(record.input, text or None)
    if cut:
        warn(f"{cut:,} texts were cut at {spec.length:,} characters, the text.length of this run.")
    if foreign:
        warn(f"Do not trust {foreign:,} of the predictions: most of their characters are not in the model's alphabet.")
