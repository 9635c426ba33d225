"""A large table's labels, groups and dates, kept in the cache so that a later run need not parse its texts again."""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ..cache import cached
from ..files import fingerprint
from .columns import Columns

LEAST_BYTES = 5_000_000  # a smaller file is parsed in a moment


def cached_words(path: Path, read: Callable[[], Columns], key: object) -> Columns:
    """What `read` gives, for columns of words alone. `key` holds all that they depend on beside the file."""
    if not path.is_file() or path.stat().st_size < LEAST_BYTES:
        return read()

    def write(folder: Path) -> None:
        columns = read()
        spellings = {word: place for place, word in enumerate(set(columns.words.flat))}
        places = np.vectorize(spellings.get, [int])(columns.words)
        np.savez(folder / "columns.npz", **vars(columns) | {"words": places, "errors": []})
        (folder / "words.json").write_text(json.dumps([list(spellings), list(columns.errors.items())]))

    entry = cached((fingerprint([(str(path), path)]), key), write)  # the errors name the path
    spellings, errors = json.loads((entry / "words.json").read_text())
    with np.load(entry / "columns.npz") as saved:
        columns = Columns(**saved)
    columns.words = np.array(spellings, object)[columns.words]
    columns.errors = {row: list(map(tuple, found)) for row, found in errors}
    columns.decimal = str(columns.decimal)
    return columns
