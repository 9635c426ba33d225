"""Earlier runs on single pictures."""

import hashlib
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np

from ...data.listing import TableLayout
from ...data.rows import Rows
from ...data.settings import Resize


def is_its(saved: dict[str, Any]) -> bool:
    return "backbone" in saved or "from_dataset" in saved


def upgraded(saved: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    saved = dict(saved)
    if "shape" in saved:
        saved["channels"], *saved["size"] = saved.pop("shape")
    if column := saved.pop("column", None):
        saved["columns"] = asdict(TableLayout(inputs=[column], targets=[], has_header=not column.isdecimal()))
    return saved


def resize_by_area(saved: dict[str, Any], config: Any) -> None:
    """Set data.resize for a resumed run, since the weights that it has so far learnt from that filter."""
    if "backbone" in saved and "resize" not in saved:
        config.data.resize = Resize.area


def fingerprints(rows: Rows) -> Iterator[str]:
    """A hash of each image was joined to the rows' names, or to a table's groups, and to their labels and sets."""
    from ...data.image.images import as_16_bits

    examples = rows.examples
    labels = [rows.targets[row] for row in range(len(examples))]
    names = list(rows.names)
    if examples.listings[0].has_columns:
        names = _cells(rows, examples.query.settings.group)
    else:  # as the folders were spelled
        labels = [row.cells[0] for each in examples.listings for row in each.table.rows()]

    def with_keys(keys: np.ndarray) -> str:
        return hashlib.sha256(keys.tobytes() + repr((names, labels, rows.given.tolist())).encode()).hexdigest()

    yield with_keys(rows.store.keys)  # of tables and Datasets
    for widened in (as_16_bits, np.asarray):  # of folders and RecordIO, and of IDX files
        images = (np.ascontiguousarray(widened(rows.inputs[row])) for row in range(len(examples)))
        yield with_keys(np.array([hashlib.sha256(image.data).digest()[:16] for image in images], "S16"))


def _cells(rows: Rows, name: str | None) -> list[str]:
    cells = []
    for table in (each.table for each in rows.examples.listings):
        column = table.find(name) if name else None
        cells += [row.cells[column] if row.cells and column is not None else "" for row in table.rows()]
    return cells
