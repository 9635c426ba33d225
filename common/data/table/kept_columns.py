"""Columns of the user's table, such as an ID, carried into its predictions."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from ...console import listing
from ...errors import require
from ..settings import TableSettings, listed_names
from .tables import open_table


def with_kept_columns(
    chunks: Iterable[dict[str, Any]], source: Path, settings: TableSettings, keep: str
) -> Iterator[dict[str, Any]]:
    """Each chunk of predictions, with the columns that `keep` lists after its `input`, spelled as in the file."""
    table = open_table(source, settings, listed_names(keep), header_in_doubt=False)
    kept = {table.label(column): column for column in table.columns(keep, "keep")}
    rows = enumerate(table.rows(), 1)
    out_of_step = f"The rows of {source} cannot be matched with their predictions. Set data.header=true or false."
    for chunk in chunks:
        clashes = [name for name in kept if name in chunk]
        require(not clashes, f"The output has its own {listing(clashes)}. Rename that column of {source} to keep it.")
        some = list(islice(rows, len(chunk["input"])))
        require([str(number) for number, _ in some] == list(chunk["input"]), out_of_step)
        cells = {name: [row.cells[column] if row.cells else "" for _, row in some] for name, column in kept.items()}
        yield {"input": chunk["input"]} | cells | chunk
    require(next(rows, None) is None, out_of_step)
