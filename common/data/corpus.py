"""Labelled texts, read once into the cache: prepared, keyed for the split, and never all in memory."""

import hashlib
import json
from array import array
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .cache import cached
from .copies import join
from .files import fingerprint
from .folders import given_sides
from .labels import number_classes
from .ragged import Ragged, RaggedWriter
from .settings import TextSettings
from .splits import ClassSplit, Side, split_by_class
from .text_columns import TextLayout
from .text_copies import text_copies
from .texts import TEXT_EXTENSIONS, TextSource, labelled_texts


@dataclass
class Corpus:
    """One entry for every row that was read, usable or not."""

    texts: Ragged
    inputs: Ragged  # where each row came from
    keys: np.ndarray  # equal exactly where the prepared texts are, letter case aside
    body_keys: np.ndarray  # the same for the body alone: a review is often posted again under a new title
    spellings: list[str]  # the different labels
    spelled: np.ndarray  # each row's place in `spellings`
    given: np.ndarray  # each row's Side
    unusable: dict[int, str]
    layout: TextLayout | None
    fingerprint: str
    cache_key: str


def read_corpus(
    data: Path, test_data: Path | None, settings: TextSettings, prepare: Callable[[list[str]], str], code: Path
) -> Corpus:
    """`prepare` makes one text of a record's parts. Its repr and the source in `code` must say all that it does."""
    sources: dict[Side, TextSource] = {}
    layout = None
    for side, path in given_sides(data, test_data, TEXT_EXTENSIONS).items():
        sources[side] = labelled_texts(path, path if path == test_data else data, settings, layout)
        if side == Side.train and sources[side].tables:
            layout = sources[side].tables[0].layout()
    content = fingerprint(
        (f"{side.name}/{name}", path) for side in sources for name, path in sources[side].named_files()
    )
    key = (content, settings, prepare, data.is_dir(), test_data and test_data.is_dir())
    entry = cached(key, lambda folder: _write(folder, sources, prepare), code)
    notes = json.loads((entry / "notes.json").read_text())
    keys = np.fromfile(entry / "keys", "S16")
    return Corpus(
        texts=Ragged(entry / "texts"),
        inputs=Ragged(entry / "inputs"),
        keys=keys[0::2],
        body_keys=keys[1::2],
        spellings=notes["spellings"],
        spelled=np.load(entry / "spelled.npy"),
        given=np.repeat(np.array(list(sources), np.int8), notes["side_sizes"]),
        unusable=dict(notes["unusable"]),
        layout=layout,
        fingerprint=content,
        cache_key=entry.name,
    )


def split_corpus(corpus: Corpus, settings: TextSettings, seed: int) -> ClassSplit:
    """Through the cache, since millions of rows take seconds."""
    classes, labels = number_classes(corpus.spellings, corpus.spelled, settings.exact_labels)

    def write(folder: Path) -> None:
        keys, given, unusable = corpus.keys, corpus.given, corpus.unusable
        parts = vars(split_by_class(keys, labels, classes, given, unusable, settings, seed, _copies(corpus)))
        np.savez(folder / "rows.npz", **{name: parts.pop(name) for name in ("train", "validation", "test", "labels")})
        (folder / "notes.json").write_text(json.dumps(parts | {"skipped": list(parts["skipped"].items())}))

    entry = cached(("split", corpus.cache_key, settings, seed), write)
    notes = json.loads((entry / "notes.json").read_text())
    with np.load(entry / "rows.npz") as rows:
        return ClassSplit(**rows, **notes | {"skipped": dict(notes["skipped"])})


def _copies(corpus: Corpus) -> np.ndarray:
    """Near-copies, and training rows with one body under several titles, unless that body is boilerplate."""
    _, body, counts = np.unique(corpus.body_keys, return_inverse=True, return_counts=True)
    is_own = (counts[body] <= max(5, 0.02 * len(body))) & (corpus.given == Side.train)
    return join(text_copies(corpus.texts.text, corpus.texts.lengths), np.where(is_own, body, -1 - np.arange(len(body))))


def _key(text: str) -> bytes:
    return hashlib.sha256(text.lower().encode()).digest()[:16]


def _write(folder: Path, sources: dict[Side, TextSource], prepare: Callable[[list[str]], str]) -> None:
    spellings: dict[str, int] = {}
    spelled, side_sizes, unusable = array("q"), [], []
    with (
        RaggedWriter(folder / "texts") as texts,
        RaggedWriter(folder / "inputs") as inputs,
        (folder / "keys").open("wb") as keys,
    ):
        for source in sources.values():
            start = len(spelled)
            for record in source.records():
                text = prepare(record.parts)
                if not text:
                    unusable.append((len(spelled), record.fault or "empty text"))
                texts.append(text.encode())
                inputs.append(record.input.encode(errors="backslashreplace"))
                key, body = _key(text), record.body and prepare([record.body])
                keys.write(key + (_key(body) if body else key))
                spelled.append(spellings.setdefault(record.label if text else "", len(spellings)))
            side_sizes.append(len(spelled) - start)
    np.save(folder / "spelled.npy", spelled)
    notes = {"spellings": list(spellings), "side_sizes": side_sizes, "unusable": unusable}
    (folder / "notes.json").write_text(json.dumps(notes))
