"""The groups and the dates in a text table's other columns, gathered in the one pass that reads the texts."""

import sys
from array import array
from pathlib import Path
from typing import Any

import numpy as np

from ..labels import NEVER_A_NAME, label_key
from ..settings import Order
from ..splits import Arrangement, Subset
from ..table.sentinels import Sentinels
from .texts import Record, TextSource, TextTable

FILE = "arrangement.npz"


class Arranger:
    """Give it every record in turn, and then save what it found."""

    def __init__(self, training: TextSource) -> None:
        self.settings, self.tables = training.settings, training.tables
        self.groups, self.numbers, self.training_rows = array("q"), dict[str, int](), array("q")
        self.dates: dict[str, list[str]] = {name: [] for name in self._date_columns()}
        self.places = {each.prefix: [each.table.find(name) for name in self.dates] for each in self.tables}

    def _date_columns(self) -> list[str]:
        if self.settings.split == Order.shuffled or not (self.tables and self.tables[0].other_columns()):
            return []
        from ..table.dates import date_columns  # pandas is slow to import

        table = self.tables[0].table
        found = date_columns(table, self.tables[0].other_columns(), Sentinels.parse(self.settings.missing))
        return [table.names[column] for column in found if table.names.count(table.names[column]) == 1]

    def add(self, table: TextTable | None, record: Record, subset: Subset) -> None:
        row = len(self.groups)
        name = _cell(record, table.group if table else None).strip()
        is_named = name and not NEVER_A_NAME.fullmatch(name)
        self.groups.append(self.numbers.setdefault(label_key(name), row) if is_named else row)
        if self.dates and table and subset == Subset.train:
            self.training_rows.append(row)
            for cells, column in zip(self.dates.values(), self.places[table.prefix], strict=True):
                cells.append(sys.intern(_cell(record, column)))  # equal dates then share their memory

    def save(self, folder: Path) -> None:
        found: dict[str, Any] = {"groups": self.groups} if self.settings.group else {}
        if self.dates:
            from ..table.dates import date_order

            cells = {name: np.array(column, object) for name, column in self.dates.items()}
            if dated := date_order(cells, np.arange(len(self.training_rows))):
                times = np.zeros(len(self.groups), np.int64)
                times[np.array(self.training_rows)[dated.rows]] = np.arange(len(dated.rows))
                found |= {"times": times, "date_column": dated.column}
        np.savez(folder / FILE, **found)


def load_arrangement(folder: Path) -> Arrangement:
    with np.load(folder / FILE) as found:
        return Arrangement(found.get("groups"), found.get("times"), str(found.get("date_column", "")))


def _cell(record: Record, column: int | None) -> str:
    return record.cells[column] if record.cells and column is not None else ""
