"""Earlier runs on texts."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from ...data.draws import Subset
from ...data.files import fingerprint
from ...data.listing import TableLayout
from ...data.rows import Rows


def is_its(saved: dict[str, Any]) -> bool:
    return "characters" in saved or "tokenizer" in saved


def upgraded(saved: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """The label's column was not saved. With no targets, it is found by data.label or by its name, as it was then."""
    if "characters" in saved:  # votes.py serves a character network that had `buckets`
        saved = {name: value for name, value in saved.items() if name != "buckets"}
    if old := saved["columns"]:
        layout = TableLayout(inputs=old["text"], targets=[], has_header=old["has_header"], width=old["width"])
        saved = saved | {"columns": asdict(layout)}
    return saved


def fingerprints(rows: Rows) -> Iterator[str]:
    """Each file was hashed under its set's name and its path within the data."""
    examples = rows.examples
    files = []
    for each, names, start in zip(examples.listings, examples.names.tables, examples.names.starts, strict=False):
        subset = Subset(examples.given[start]).name
        if isinstance(names, str):  # what comes before a table's row numbers
            files.append((f"{subset}/{names.removesuffix(':') or each.table.path.name}", each.table.path))
        else:
            files += [(f"{subset}/{name}", path) for name, (path,) in zip(names, each.items(), strict=True)]
    yield fingerprint(files)
