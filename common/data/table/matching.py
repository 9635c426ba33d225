"""Finding the training table's features in another table, or in rows from Python."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...console import counted, listing
from ...errors import UserError, require
from ..listing import TableLayout
from ..settings import TableSettings
from .delimited import Row
from .tables import Table


def labels(trained: TableLayout, names: Sequence[str]) -> list[str]:
    """What results call these columns of the training table. See `Table.label`."""
    return [name if trained.has_header else f"column {name}" for name in names]


def with_names(table: Table, wanted: list[str], trained: TableLayout, settings: TableSettings) -> Table:
    """The table, with training's names if it has none of its own and a position can mean only one thing."""
    if table.has_header and (trained.has_header or set(wanted) <= set(table.names)):
        return table
    width = len(table.names)
    require(
        (len(wanted), width, table.separator) != (1, 2, ",") or trained.separator == "," or settings.separator,
        f"{table.path} may be two columns, or one with decimal commas. "
        "Set data.separator=comma for the first or data.separator=semicolon for the second.",
    )
    whole = [] if trained.has_header else labels(trained, [str(place + 1) for place in range(trained.width)])
    without_target = [name for name in whole if name not in labels(trained, trained.targets)]
    for names in (whole, without_target, wanted if len(wanted) == 1 else []):
        if len(names) == width and set(wanted) <= set(names) and (width == 1 or not table.has_header):
            return replace(table, names=names, has_header=True)
    raise UserError(
        f"{table.path} ({table.layout}, {counted(width, 'column')} with values): cannot tell which column is which. "
        f"Give it a header that names these: {listing(wanted, 30)}."
    )


def find_columns(table: Table, wanted: list[str]) -> dict[str, int]:
    """The place of each of these names that the table has. Case does not count, but `D` is not both `d` and `D`."""
    found = [table.find(name, by_position=not table.has_header) for name in wanted]
    return {
        name: column
        for name, column in zip(wanted, found, strict=True)
        if column is not None and (found.count(column) == 1 or table.names[column] == name)
    }


def require_columns(table: Table, wanted: list[str]) -> None:
    found = find_columns(table, wanted)
    absent = [name for name in wanted if name not in found]
    require(
        not absent,
        f"{table.path} lacks columns that the model needs: {listing(absent, 30)}. "
        f"Its columns ({table.layout}): {listing(table.names, 30)}.",
    )


def table_of(rows: Sequence[Any], features: list[str], trained: TableLayout) -> Table:
    """Rows from Python, as the cells that a file would hold. Each is a dict, or the features in the table's order."""
    order = features if len(features) == 1 else [name for name in labels(trained, trained.inputs) if name in features]
    records = []
    for number, row in enumerate(rows, 1):
        if not hasattr(row, "items"):  # as a dict and a Series have
            values = list(row) if isinstance(row, list | tuple) or np.ndim(row) else [row]
            in_order = f", or the values of these in order: {listing(order, 30)}" if order else ""
            require(
                order and len(values) == len(order),
                f"Row {number} has {counted(len(values), 'value')}. A row is a dict by column name{in_order}.",
            )
            row = dict(zip(order, values, strict=True))
        records.append({str(name): _as_cell(cell) for name, cell in row.items()})
    require(records, "The input holds nothing to predict.")
    names = list(dict.fromkeys(name for record in records for name in record))
    cells = [Row(number, [record.get(name, "") for name in names]) for number, record in enumerate(records, 1)]
    return Table(
        path=Path("The list"),
        names=names,
        has_header=True,
        rows=cells.__iter__,
        layout="from Python",
        numeric=frozenset(names),  # Python writes decimal points
    )


def _as_cell(value: Any) -> str:
    """A value as text. A missing one is known by its spelling, so that predicting needs no pandas."""
    is_missing = not isinstance(value, str) and str(value) in ("None", "nan", "NaN", "NaT", "<NA>")
    return "" if is_missing else str(value).strip()
