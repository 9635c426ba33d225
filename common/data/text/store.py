"""The cleaned texts of a source, which are read once into the cache and are never all in memory."""

import hashlib
import json
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import UserError, require
from ...progress import with_progress
from ..cache import cached
from ..copies import alone_where, join
from ..examples import Examples
from ..files import MAX_LINE, fingerprint, lines
from ..rows import Store
from ..settings import TABLE_READING
from .cleaning import clean
from .columns import longest_column
from .copies import TextSearch
from .stored import StoredTexts, TextWriter

BOILERPLATE_SHARE = 0.02  # a body in more of the rows than this,
BOILERPLATE_ROWS = 5  # and in more than so many, is a stock phrase


@dataclass(kw_only=True)
class TextStore(Store):
    """Its inputs are whole, cleaned texts."""

    lengths: np.ndarray  # in characters


class RepostSearch(TextSearch):
    """Also takes texts with one body for near-copies, since a review is often posted again under a new title."""

    def __init__(self, texts: Sequence[str], lengths: np.ndarray, bodies: np.ndarray) -> None:
        super().__init__(texts, lengths)
        self.bodies = bodies  # equal where the bodies are

    def copies(self) -> np.ndarray:
        most = max(BOILERPLATE_ROWS, BOILERPLATE_SHARE * len(self.bodies))
        return join(super().copies(), alone_where(np.bincount(self.bodies)[self.bodies] > most, self.bodies))


def store_texts(examples: Examples) -> TextStore:
    documents = [
        (name, item[0])
        for each in examples.listings
        if not each.has_columns
        for name, item in zip(each.names or (), each.items(), strict=True)
    ]
    content = fingerprint(documents) if documents else ""
    reading = [getattr(examples.query.settings, name.removeprefix("data.")) for name in TABLE_READING]
    columns = [(each.inputs, each.table.names, each.table.layout) for each in examples.listings]
    entry = cached((examples.fingerprint, content, documents[:1], reading, columns), partial(_write, examples))
    for row, message in json.loads((entry / "errors.json").read_text()):
        examples.add_error(row, "unreadable", message)
    texts = StoredTexts(entry / "texts")
    with np.load(entry / "rows.npz") as rows:
        lengths = rows["lengths"]
        return TextStore(
            inputs=texts,
            keys=rows["keys"],
            search=RepostSearch(texts, lengths, rows["bodies"]),
            fingerprint=content,
            entry=entry,
            unusable=dict.fromkeys(np.flatnonzero(lengths == 0).tolist(), "empty text"),
            lengths=lengths,
        )


def read_text(item: tuple[Any, ...], encoding: str) -> str:
    """The cleaned text of one of the items that `Texts` lists."""
    if not (item and isinstance(item[0], Path)):
        return clean(item)
    text = ""
    for line in lines(item[0], encoding):
        text += line
        require(len(text) <= MAX_LINE, f"{item[0]} is longer than the limit of {MAX_LINE:,} characters.")
    return clean([text])


def _write(examples: Examples, folder: Path) -> None:
    lengths = array("q")
    keys = bytearray()
    bodies = bytearray()
    errors = []
    with TextWriter(folder / "texts") as texts:
        for each in examples.listings:
            longest = longest_column(each.table, each.inputs[::-1]) if len(each.inputs) > 1 else None
            for item in with_progress(each.items(), None, f"Reading {each.table.path.name}"):
                try:
                    text = read_text(item, examples.query.settings.encoding)
                except UserError as error:
                    errors.append((len(lengths), str(error)))
                    text = ""
                body = clean([item[each.inputs.index(longest)]]) if text and longest is not None else ""
                key = _key(text)
                texts.append(text)
                lengths.append(len(text))
                keys += key
                bodies += _key(body) if body else key
    np.savez(folder / "rows.npz", lengths=lengths, keys=_numbered(keys), bodies=_numbered(bodies))
    (folder / "errors.json").write_text(json.dumps(errors))


def _key(text: str) -> bytes:
    return hashlib.sha256(text.lower().encode()).digest()[:16]


def _numbered(keys: bytearray) -> np.ndarray:
    return np.unique(np.frombuffer(keys, "S16"), return_inverse=True)[1]
