"""A large table's labels, groups and dates, kept in the cache so that a later run need not parse its texts again."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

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
        places: dict[str, int] = {}
        words = [places.setdefault(word, len(places)) for word in columns.words.ravel()]
        arrays: dict[str, Any] = vars(columns) | {"words": np.array(words, int), "errors": []}
        np.savez(folder / "columns.npz", **arrays)
        (folder / "words.json").write_text(json.dumps([list(places), list(columns.errors.items())]))

    entry = cached((fingerprint([(str(path), path)]), key), write)  # the errors name the path
    spellings, errors = json.loads((entry / "words.json").read_text())
    with np.load(entry / "columns.npz") as saved:
        return Columns(
            numbers=saved["numbers"],
            words=np.array(spellings, object)[saved["words"]].reshape(len(saved["lines"]), -1),
            lines=saved["lines"],
            errors={row: list(map(tuple, found)) for row, found in errors},
            decimal=str(saved["decimal"]),
            keys=saved["keys"],
            identities=saved["identities"],
        )
