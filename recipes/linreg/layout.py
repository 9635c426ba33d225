"""Finding the training table's columns in another table, to test on it or to predict it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trainbook.common.console import counted, listing
from trainbook.common.data.settings import TableSettings
from trainbook.common.data.table.delimited import Row
from trainbook.common.data.table.tables import Table, open_table
from trainbook.common.errors import UserError, require


@dataclass
class Layout:
    """How the training table looked."""

    target: str
    headerless: list[str]  # its columns, if it had no header
    separator: str
    decimal: str
    features: list[str] = field(default_factory=list)  # in the table's order. Format 1 did not record it

    @classmethod
    def of(cls, table: Table, target: int, features: list[int], decimal: str) -> "Layout":
        names = [] if table.has_header else [table.label(column) for column in range(len(table.names))]
        return cls(table.label(target), names, table.separator, decimal, list(map(table.label, sorted(features))))


def open_like(path: Path, wanted: list[str], trained: Layout, settings: TableSettings) -> Table:
    """The table, with the training table's names if it has none of its own."""
    require(path.is_file(), f"{path} is a folder. Name a table file.")
    table = open_table(path, settings, [*wanted, trained.target], False if trained.headerless else None)
    if not table.has_header or (trained.headerless and not set(wanted) <= set(table.names)):
        table.names, table.has_header = names_by_position(table, wanted, trained, settings), True
    return table


def table_of(rows: Sequence[Any], wanted: list[str], trained: Layout) -> Table:
    """Rows from Python, as the cells that a file would hold. Each is a dict, or the features in the table's order."""
    order = trained.features or (wanted if len(wanted) == 1 else [])
    records = []
    for number, row in enumerate(rows, 1):
        if not isinstance(row, Mapping | pd.Series):
            values = list(row) if isinstance(row, list | tuple) or np.ndim(row) else [row]
            in_order = f", or the values of these in order: {listing(order, 30)}" if order else ""
            require(
                order and len(values) == len(order),
                f"Row {number} has {counted(len(values), 'value')}. A row is a dict by column name{in_order}.",
            )
            row = dict(zip(order, values, strict=True))
        records.append({str(name): "" if pd.isna(cell) is True else str(cell).strip() for name, cell in row.items()})
    require(records, "The input holds nothing to predict.")
    names = list(dict.fromkeys(name for record in records for name in record))
    cells = [Row(number, [record.get(name, "") for name in names]) for number, record in enumerate(records, 1)]
    return Table(Path("The list"), names, True, cells.__iter__, "from Python")


def find_columns(table: Table, wanted: list[str]) -> list[int]:
    found = [table.find(name, by_position=False) for name in wanted]
    # Names match in any case, but one column `D` is not both `d` and `D`.
    absent = [
        name
        for name, column in zip(wanted, found, strict=True)
        if column is None or (found.count(column) > 1 and table.names[column] != name)
    ]
    require(
        not absent,
        f"{table.path} lacks columns that the model needs: {listing(absent, 30)}. "
        f"Its columns ({table.layout}): {listing(table.names, 30)}.",
    )
    return [table.column(name, "the model") for name in wanted]


def names_by_position(table: Table, wanted: list[str], trained: Layout, settings: TableSettings) -> list[str]:
    """Only where position can mean just one thing."""
    width = len(table.names)
    require(
        (len(wanted), width, table.separator) != (1, 2, ",") or trained.separator == "," or settings.separator,
        f"{table.path} may be two columns, or one with decimal commas. "
        "Set data.separator=comma for the first or data.separator=semicolon for the second.",
    )
    without_target = [name for name in trained.headerless if name != trained.target]
    for names in (trained.headerless, without_target, wanted if len(wanted) == 1 else []):
        if len(names) == width and set(wanted) <= set(names) and (width == 1 or not table.has_header):
            return names
    raise UserError(
        f"{table.path} ({table.layout}, {counted(width, 'column')} with values): cannot tell which column is which. "
        f"Give it a header that names these: {listing(wanted, 30)}."
    )
