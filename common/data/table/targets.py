"""Which files and which column a regression reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...console import listing
from ...errors import UserError, require
from ...suggestions import same_command_with
from ..files import entries, extension
from ..folders import given_subsets
from ..labels import Labels
from ..settings import DataSettings, OnBad, TableSettings, TargetSettings
from ..splits import Subset
from .columns import are_lists, are_numbers, filled_cells, read_columns
from .delimited import Row
from .sentinels import Sentinels
from .tables import TABLE_EXTENSIONS, Table, plain

TARGET_NAMES = ("y", "target", "label")


def table_subsets(data: Path, test_data: Path | None) -> dict[Subset, Path]:
    """One table for each side that the user gave. A folder may stand for the only table in it."""
    sides = given_subsets(data, test_data, TABLE_EXTENSIONS, folders=False)
    for side, path in sides.items():
        if path.is_dir():
            tables = [entry for entry in entries(path) if extension(entry) in TABLE_EXTENSIONS]
            found = listing(table.name for table in tables) or "none"
            require(len(tables) == 1, f"{path} is a folder. Name one table file (it holds {found}).")
            sides[side] = tables[0]
    return sides


@dataclass
class Sources:
    """Tables whose rows are numbered end to end."""

    paths: dict[Subset, Path]
    sizes: list[int]
    data: Path

    def example(self) -> Path:
        """A table for the suggested predict command."""
        return self.paths.get(Subset.test, self.paths[Subset.train])

    def name_of(self, row: int) -> str:
        """A 1-based data row; or `file:row` in a folder of several, and for training rows beside a test file."""
        for (side, path), size in zip(self.paths.items(), self.sizes, strict=True):
            if row < size:
                is_plain = len(self.paths) == 1 or (side == Subset.test and path.parent != self.data)
                return str(row + 1) if is_plain else f"{path.name}:{row + 1}"
            row -= size
        raise IndexError(row)


def choose_target(table: Table, settings: TargetSettings, inputs: list[int]) -> int:
    """`inputs` are the columns known to be something else. Without any, one column must be left to be an input."""
    sentinels = Sentinels.parse(settings.missing)
    sentinels.require_columns([table.label(column) for column in range(len(table.names))])
    others = [column for column in range(len(table.names)) if column not in inputs]
    require(
        others and len(table.names) > 1, f"{table.path} ({table.layout}) has no column beside its inputs to predict."
    )
    named = [column for column in others if plain(table.names[column]) in TARGET_NAMES]
    if settings.target:
        target = table.column(settings.target, "data.target")
    elif len(named) == 1:
        target = named[0]
    elif not named and (len(table.names) == max(len(inputs), 1) + 1 or not (table.has_header or inputs)):
        target = others[-1]
    else:
        numeric = [table.names[c] for c, cells in filled_cells(table, others, sentinels).items() if are_numbers(cells)]
        require(numeric, f"{table.path} ({table.layout}) has no column of numbers to predict.")
        raise UserError(
            f"{table.path}: cannot tell which column to predict. Its numeric columns: {listing(numeric, 60)}.\n"
            f"Name one with data.target, as in:\n  {same_command_with(f'data.target={numeric[-1]}')}"
        )
    cells = filled_cells(table, [target], sentinels)[target]
    require(
        settings.decimal or not are_lists(cells),
        f"{table.path}: the cells of the target, {table.label(target)!r}, look like lists of options. "
        "Name another column with data.target or, if they are decimals, set data.decimal=comma.",
    )
    require(
        are_numbers(cells),
        f"{table.path}: the target, {table.label(target)!r}, must hold numbers, and it holds "
        f"{listing(map(repr, dict.fromkeys(cells)), 3) or 'nothing'}. Name another column with data.target.",
    )
    return target


def labels_as_numbers(labels: Labels, name: str, row_names: Sequence[str], settings: DataSettings) -> np.ndarray:
    """Each row's label as a regression's target, with NaN for a missing one. They are read as a table's column is."""
    settings = settings if isinstance(settings, TableSettings) else TableSettings(on_bad=settings.on_bad)
    first_rows = np.unique(labels.spelled, return_index=True)[1].tolist()
    cells = [Row(row + 1, [spelling]) for row, spelling in zip(first_rows, labels.spellings, strict=True)]
    sentinels = Sentinels.parse(getattr(settings, "missing", None))
    column = read_columns(Table(Path("the data"), [name], True, cells.__iter__, ""), [0], [], settings, sentinels)
    unreadable = [f"{labels.spellings[place]!r} in row {row_names[first_rows[place]]}" for place in column.errors]
    require(
        not unreadable or (settings.on_bad == OnBad.skip and not np.isnan(column.numbers).all()),
        f"A regression's target must be a number, and {name!r} has {listing(unreadable, 4)}. "
        "Name another column with data.label, or leave such rows out with data.on_bad=skip.",
    )
    numbers = column.numbers[labels.spelled]
    sentinels.require_no_others([name], numbers)
    return numbers[:, 0]
