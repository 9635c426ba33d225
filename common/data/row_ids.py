"""An ID for each row, by which `compare` finds the same row in another run."""

import hashlib
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np

from .file_inputs import Files
from .labels import label_key
from .rows import Rows


def row_ids(rows: Rows, chosen: np.ndarray) -> list[str]:
    """A hash of each chosen row's cells and files. Its place, the recipe and the settings make no difference."""
    examples = rows.examples
    ids = dict.fromkeys(chosen.tolist(), "")
    for start, listing in zip(examples.names.starts.tolist(), examples.listings, strict=False):
        has_files = isinstance(examples.kind, Files) or not listing.has_columns
        items = listing.items() if has_files else repeat(())
        for number, (row, item) in enumerate(zip(listing.table.rows(), items, strict=False), start):
            if number in ids:
                cells = ascii(list(map(label_key, row.cells))).encode() if listing.has_columns else b""
                content = cells + b"".join(map(_content, item))
                # A packed record, or an item of a dataset in Python, is known by the hash of its pixels.
                ids[number] = hashlib.sha256(content or bytes(rows.store.keys[number])).hexdigest()[:16]
    return list(ids.values())


def _content(part: Any) -> bytes:
    if isinstance(part, Path):
        return part.read_bytes()
    return part.tobytes() if isinstance(part, np.ndarray) else b""
