"""Finding the training table's columns in another table, to test on it or to predict it."""

from dataclasses import dataclass
from pathlib import Path

from trainbook.common.console import counted, listing
from trainbook.common.data.table.columns import Columns, read_columns
from trainbook.common.data.table.sentinels import Sentinels
from trainbook.common.data.table.tables import Table, open_table
from trainbook.common.errors import UserError, require

from .config import Data as DataSettings


@dataclass
class Layout:
    """How the training table looked."""

    target: str
    headerless: list[str]  # its columns, if it had no header
    separator: str
    decimal: str

    @classmethod
    def of(cls, table: Table, target: int, decimal: str) -> "Layout":
        names = [] if table.has_header else [table.label(column) for column in range(len(table.names))]
        return cls(table.label(target), names, table.separator, decimal)


def open_like(path: Path, wanted: list[str], trained: Layout, settings: DataSettings) -> Table:
    """The table, with the training table's names if it has none of its own."""
    require(path.is_file(), f"{path} is a folder. Name a table file.")
    table = open_table(path, settings, [*wanted, trained.target], False if trained.headerless else None)
    if not table.has_header or (trained.headerless and not set(wanted) <= set(table.names)):
        table.names, table.has_header = names_by_position(table, wanted, trained, settings), True
    return table


def read_by_name(
    path: Path, numeric: list[str], worded: list[str], trained: Layout, settings: DataSettings, sentinels: Sentinels
) -> Columns:
    wanted = [*numeric, *worded]
    table = open_like(path, wanted, trained, settings)
    found = [table.find(name, by_position=False) for name in wanted]
    # Names match in any case, but one column `D` is not both `d` and `D`.
    absent = [
        name
        for name, column in zip(wanted, found, strict=True)
        if column is None or (found.count(column) > 1 and table.names[column] != name)
    ]
    require(
        not absent,
        f"{path} lacks columns that the model needs: {listing(absent, 30)}. "
        f"Its columns ({table.layout}): {listing(table.names, 30)}.",
    )
    places = [table.column(name, "the model") for name in wanted]
    return read_columns(table, places[: len(numeric)], places[len(numeric) :], settings, sentinels, trained.decimal)


def names_by_position(table: Table, wanted: list[str], trained: Layout, settings: DataSettings) -> list[str]:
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
