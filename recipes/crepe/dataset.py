"""The user's files to checked, split rows of integer codes."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from common.console import counted, listing, say
from common.data.batches import batches_by_length
from common.data.cache import cached
from common.data.corpus import Corpus, split_corpus
from common.data.corpus import read_corpus as read_prepared
from common.data.ragged import Ragged, RaggedWriter
from common.data.splits import ClassSplit
from common.errors import require

from . import alphabet as letters
from .config import MAX_TABLE, Characters, Config
from .spec import Spec

HERE = Path(__file__).parent
SHORTEST_CROP = 64


class Examples:
    """One epoch's map-style dataset, for either framework. A text stays as its codes until `collate`."""

    def __init__(self, data: "Data", config: Config, epoch: int) -> None:
        self.codes, self.labels = data.codes, data.split.labels
        # A random stretch of each text, so that the network cannot get by on one memorised phrase. It is drawn
        # here, since loader workers would all share one random state.
        lengths = self.codes.lengths
        kept = np.maximum(lengths * config.train.crop, np.minimum(lengths, SHORTEST_CROP)).astype(np.int64)
        self.start = np.random.default_rng([config.seed, epoch, 1]).integers(lengths - kept + 1)
        self.end = self.start + kept

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, row: int) -> tuple[np.ndarray, int]:
        return self.codes[row][self.start[row] : self.end[row]], self.labels[row]


def collate(examples: list[tuple[np.ndarray, int]], length: int) -> tuple[np.ndarray, np.ndarray]:
    codes, labels = zip(*examples, strict=True)
    return letters.pad(list(codes), length), np.array(labels, np.int64)


def logits_of(
    forward: Callable[[np.ndarray], np.ndarray], texts: Sequence[np.ndarray], spec: Spec, batch_size: int
) -> np.ndarray:
    """One row of logits for each text, in order. `forward` takes a padded batch."""
    logits = np.empty((len(texts), len(spec.classes)), np.float32)
    for batch in batches_by_length(np.array([len(codes) for codes in texts]), batch_size):
        logits[batch] = forward(letters.pad([texts[index] for index in batch], spec.length))
    return logits


@dataclass
class Data:
    corpus: Corpus
    split: ClassSplit
    spec: Spec
    codes: Ragged

    def logits(self, forward: Callable[[np.ndarray], np.ndarray], rows: np.ndarray, batch_size: int) -> np.ndarray:
        return logits_of(forward, [self.codes[row] for row in rows], self.spec, batch_size)


def read_corpus(config: Config, data: Path, test_data: Path | None) -> Corpus:
    prepare = letters.Preparer(config.text.length, config.text.lowercase)
    return read_prepared(data, test_data, config.data, prepare, HERE)


def load(config: Config, corpus: Corpus) -> Data:
    """Split and encode, say what was found, and resolve the settings that depend on it."""
    split = split_corpus(corpus, config.data, config.seed)
    split.describe()
    if split.conflicts:
        say(
            f"{counted(len(split.conflicts), 'row')} have a text that also occurs with another label "
            f"({listing(map(corpus.inputs.text, split.conflicts), 4)}). "
            "Each such text stays on one side of the split. A run lists them in conflicts.csv."
        )

    counts = character_counts(corpus, split.train)
    characters = letters.PAPER_CHARACTERS
    if config.text.alphabet == Characters.data:
        characters = letters.commonest_characters(counts, config.text.max_characters)
    known = counts[letters.code_points(characters)]
    coverage = known.sum() / counts.sum()
    require(
        coverage > 0.5,
        f"The alphabet covers only {coverage:.0%} of the training characters, so the network could not read the "
        "texts. Use text.alphabet=data, with more texts or a larger text.max_characters.",
    )
    config.resolve(len(split.train), len(split.classes), letters.bits_per_character(known))
    model, text = config.model, config.text
    spec = Spec(
        name=model.name,
        filters=model.filters or 0,
        embedding=model.embedding or 0,
        kernel=model.kernel or 0,
        buckets=model.buckets or 0,
        dropout=model.dropout or 0.0,
        classes=split.classes,
        characters=characters,
        length=text.length,
        lowercase=text.lowercase,
        reverse=text.reverse,
        columns=corpus.layout,
    )

    require(
        spec.codes * spec.kernel * spec.filters <= MAX_TABLE,
        f"Characters x model.kernel x model.filters is at most {MAX_TABLE:,}. Lower one, or text.max_characters.",
    )
    codes = encode(corpus, spec)
    lengths = codes.lengths[split.train]
    say(
        f"Alphabet: {len(characters):,} characters, covering {coverage:.1%} of the training text. Median length "
        f"{np.median(lengths):,.0f}; {np.mean(lengths == text.length):.0%} reach text.length={text.length} and are cut."
    )
    return Data(corpus, split, spec, codes)


def character_counts(corpus: Corpus, rows: np.ndarray) -> np.ndarray:
    def write(folder: Path) -> None:
        counts = letters.count_characters(map(corpus.texts.text, rows))
        np.save(folder / "counts.npy", [np.flatnonzero(counts), counts[counts > 0]])

    entry = cached((corpus.cache_key, hashlib.sha256(rows.tobytes()).digest()), write, HERE)
    seen, counts = np.load(entry / "counts.npy")
    return np.bincount(seen, counts, letters.UNICODE_SIZE).astype(np.int64)


def encode(corpus: Corpus, spec: Spec) -> Ragged:
    alphabet = letters.Alphabet(spec.characters, spec.reverse)

    def write(folder: Path) -> None:
        with RaggedWriter(folder / "codes") as codes:
            for row in range(len(corpus.texts)):
                codes.append(alphabet.encode(corpus.texts.text(row)).tobytes())

    return Ragged(cached((corpus.cache_key, spec.characters, spec.reverse), write, HERE) / "codes", alphabet.dtype)
