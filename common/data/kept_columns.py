"""Columns of the user's table, such as an ID, carried into its predictions."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from ..console import listing
from ..errors import require
from .examples import Examples


def with_kept_columns(chunks: Iterable[dict[str, Any]], examples: Examples) -> Iterator[dict[str, Any]]:
    """Each chunk of predictions, with the columns that `keep` lists after its `input`, spelled as in the file."""
    first, *others = examples.listings
    require(
        first.has_columns and not others,
        "Columns can be kept only from one table. Otherwise, the column `input` names each row.",
    )
    table = first.table
    kept = {table.label(column): column for column in table.columns(examples.query.keep, "keep")}
    rows = table.rows()
    for chunk in chunks:
        clashes = [name for name in kept if name in chunk]
        require(
            not clashes, f"The output has its own {listing(clashes)}. Rename that column of {table.path} to keep it."
        )
        some = list(islice(rows, len(chunk["input"])))
        cells = {name: [row.cells[column] if row.cells else "" for row in some] for name, column in kept.items()}
        yield {"input": chunk["input"]} | cells | chunk
