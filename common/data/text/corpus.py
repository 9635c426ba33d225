"""Labelled texts, read once into the cache, and never all in memory."""

import hashlib
import inspect
import json
from array import array
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from ..cache import cached
from ..copies import join
from ..dataset import Rows
from ..files import fingerprint, replacing
from ..folders import given_subsets
from ..labels import Labels
from ..settings import TextSettings
from ..splits import Subset
from .arrangement import Arranger, load_arrangement
from .columns import TextLayout
from .copies import text_copies
from .stored import StoredTexts, TextWriter
from .texts import TEXT_EXTENSIONS, TextSource, labelled_texts

UNICODE_SIZE = 0x110000
CHARACTERS_AT_ONCE = 2_000_000


@dataclass(kw_only=True)
class Corpus(Rows):
    """Rows whose inputs are whole, cleaned texts."""

    lengths: np.ndarray  # in characters
    layout: TextLayout | None  # of the training table, if the texts came from one
    cache_key: str

    def character_counts(self, rows: np.ndarray, length: int) -> np.ndarray:
        """How often each Unicode code point occurs in the first `length` characters of these texts."""

        def write(folder: Path) -> None:
            counts = np.zeros(UNICODE_SIZE, np.int64)
            for some in np.array_split(rows, self.lengths[rows].sum() // CHARACTERS_AT_ONCE + 1):
                joined = "".join(self.inputs[row][:length] for row in some)
                counts += np.bincount(code_points(joined), minlength=UNICODE_SIZE)
            np.save(folder / "counts.npy", [np.flatnonzero(counts), counts[counts > 0]])

        entry = cached((self.cache_key, hashlib.sha256(rows.tobytes()).digest(), length), write)
        seen, counts = np.load(entry / "counts.npy")
        return np.bincount(seen, counts, UNICODE_SIZE).astype(np.int64)


def code_points(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le"), "<u4")


def read_corpus(data: Path, test_data: Path | None, settings: TextSettings, clean: "partial[str]") -> Corpus:
    """`clean` makes one text of a row's parts, such as its title and body.

    It is a `partial`, so that the cache can be keyed by its arguments, and by the source in its function's folder.
    """
    sources: dict[Subset, TextSource] = {}
    layout, target_name = None, "label"
    for subset, path in given_subsets(data, test_data, TEXT_EXTENSIONS).items():
        sources[subset] = labelled_texts(path, path if path == test_data else data, settings, layout)
        for table in sources[subset].tables[:1] if subset == Subset.train else ():
            layout = table.layout()
            target_name = target_name if table.label is None else table.table.label(table.label)
    files = ((f"{subset.name}/{name}", path) for subset in sources for name, path in sources[subset].named_files())
    content = fingerprint(files)
    key = (
        content,
        replace(settings, split_seed=None, folds=None),
        clean.func.__name__,
        clean.args,
        clean.keywords,
        data.is_dir(),
        test_data and test_data.is_dir(),
    )
    entry = cached(key, partial(_write, sources, clean), Path(inspect.getfile(clean.func)).parent)
    notes, texts = json.loads((entry / "notes.json").read_text()), StoredTexts(entry / "codes")
    with np.load(entry / "rows.npz") as rows:
        return Corpus(
            inputs=texts,
            names=StoredTexts(entry / "names"),
            targets=Labels(notes["spellings"], rows["labels"], settings.exact_labels),
            given=rows["given"],
            unusable=dict(notes["unusable"]),
            fingerprint=content,
            keys=rows["keys"],
            copies=rows["copies"],
            arrangement=load_arrangement(entry),
            target_name=target_name,
            write_examples=partial(_write_examples, texts),
            lengths=rows["lengths"],
            layout=layout,
            cache_key=entry.name,
        )


def _write(sources: dict[Subset, TextSource], clean: Callable[[list[str]], str], folder: Path) -> None:
    spellings: dict[str, int] = {}
    labels, lengths, given, keys, unusable = array("q"), array("q"), array("b"), bytearray(), []
    arranger = Arranger(sources[Subset.train])
    with TextWriter(folder / "codes") as texts, TextWriter(folder / "names") as names:
        for subset, source in sources.items():
            for table, record in source.records_by_table():
                arranger.add(table, record, subset)
                text = clean(record.parts)
                if not text:
                    unusable.append((len(labels), record.error or "empty text"))
                texts.append(text)
                names.append(record.input)
                key, body = _key(text), record.body and clean([record.body])
                keys += key + (_key(body) if body else key)
                labels.append(spellings.setdefault(record.label if text else "", len(spellings)))
                lengths.append(len(text))
                given.append(subset)
    arranger.save(folder)
    same_text, same_body = (
        np.unique(each, return_inverse=True)[1] for each in np.frombuffer(keys, "S16").reshape(-1, 2).T
    )
    # A review is often posted again under a new title. A body in over 2% of the rows is boilerplate, and links nothing.
    is_own = (np.bincount(same_body)[same_body] <= max(5, 0.02 * len(labels))) & np.equal(given, Subset.train)
    near = text_copies(StoredTexts(folder / "codes"), np.array(lengths))
    copies = join(near, np.where(is_own, same_body, -1 - np.arange(len(labels))))
    np.savez(folder / "rows.npz", labels=labels, lengths=lengths, given=given, keys=same_text, copies=copies)
    (folder / "notes.json").write_text(json.dumps({"spellings": list(spellings), "unusable": unusable}))


def _key(text: str) -> bytes:
    return hashlib.sha256(text.lower().encode()).digest()[:16]


def _write_examples(texts: StoredTexts, folder: Path, rows: np.ndarray) -> Path:
    with replacing(folder / "examples.txt") as file:
        file.writelines(f"{texts[row]}\n" for row in rows)
    return folder / "examples.txt"
