"""A table with a row for each image: its label, its group and its date."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ...console import listing
from ...errors import require
from ..labels import NEVER_A_NAME, label_key
from ..row_errors import RowErrors
from ..settings import ImageListSettings, Order
from ..splits import Arrangement, Subset
from .dates import date_columns, date_order
from .sentinels import Sentinels
from .tables import Table, plain

LABEL_NAMES = ("label", "labels", "class", "category", "target", "y", "ans")


@dataclass
class ImageList:
    """The rows of a training table, and then those of a test table. Each list has an item for every row."""

    settings: ImageListSettings
    has_test_table: bool
    places: list[str] = field(default_factory=list)  # for messages
    names: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)
    given: list[Subset] = field(default_factory=list)
    errors: RowErrors = field(default_factory=dict)
    dates: dict[str, np.ndarray] = field(default_factory=dict)  # the training table's columns of dates
    label_name: str | None = None  # the training table's, which the test table must use too

    def group_column(self, table: Table, subset: Subset) -> int | None:
        """A test table need not have it."""
        name = self.settings.group
        is_wanted = name and (subset == Subset.train or table.find(name) is not None)
        return table.column(name or "", "data.group") if is_wanted else None

    def label_column(self, table: Table, taken: list[int | None]) -> int:
        if name := self.label_name or self.settings.label:
            label = table.column(name, "data.label")
        else:
            others = [index for index in range(len(table.names)) if index not in taken]
            usual = [index for index in others if plain(table.names[index]) in LABEL_NAMES]
            or_target = ", or of numbers with data.target" if hasattr(self.settings, "target") else ""
            label = only(usual or others, table, "labels", f"data.label{or_target}")
        self.label_name = table.names[label] if table.has_header else name
        return label

    def add(self, table: Table, subset: Subset, image: int | None, label: int, group: int | None) -> list[str]:
        """Take in the table's rows, and return the cells of its column `image`."""
        if subset == Subset.train:
            self.dates = self._find_dates(table, [image, label, group])
        images = []
        for number, row in enumerate(table.rows(), 1):
            place, cells = f"{table.path}, line {row.line}", row.cells or [""] * len(table.names)
            if row.error:
                self.errors[len(self.names)] = [("unreadable", f"{place}: {row.error}.")]
            has_prefix = self.has_test_table and subset == Subset.train
            self.names.append(f"{table.path.name}:{number}" if has_prefix else str(number))
            self.places.append(place)
            self.labels.append(cells[label])
            self.groups.append("" if group is None else cells[group])
            self.given.append(subset)
            images.append("" if image is None else cells[image])
        return images

    def arrangement(self) -> Arrangement:
        """A row with an empty group is a group of its own."""
        first_row: dict[str, int] = {}
        numbers = None
        if self.settings.group:
            keys = ["" if NEVER_A_NAME.fullmatch(group) else label_key(group) for group in self.groups]
            numbers = np.array([first_row.setdefault(key, row) if key else row for row, key in enumerate(keys)])
        dated = self.dates and date_order(self.dates, np.arange(self.given.count(Subset.train)))
        return dated.arrangement(len(self.names))._replace(groups=numbers) if dated else Arrangement(numbers)

    def _find_dates(self, table: Table, taken: list[int | None]) -> dict[str, np.ndarray]:
        if self.settings.split == Order.shuffled:
            return {}
        others = [index for index in range(len(table.names)) if index not in taken]
        return {
            table.label(index): np.array([row.cells[index] if row.cells else "" for row in table.rows()], object)
            for index in date_columns(table, others, Sentinels.parse(self.settings.missing))
        }


def only(columns: list[int], table: Table, what: str, setting: str) -> int:
    require(
        len(columns) == 1,
        f"{table.path}: name the column of {what} with {setting}. Its columns ({table.layout}): "
        f"{listing(table.names, 30)}.",
    )
    return columns[0]


def locate(name: str, file: Path, settings: ImageListSettings) -> Path:
    """A table that was made on Windows has backslashes."""
    return Path(settings.root or file.parent, name.replace("\\", "/"))
