"""Which rows are held out. That follows from the table as read and the seed, and never from the choice of features."""

from dataclasses import dataclass
from itertools import islice

import numpy as np

from trainbook.common.data.settings import Order
from trainbook.common.data.splits import Split
from trainbook.common.data.table.columns import CELLS_AT_ONCE, filled_cells
from trainbook.common.data.table.copies import cell_values, copy_groups
from trainbook.common.data.table.numbers import is_number
from trainbook.common.data.table.sentinels import Sentinels
from trainbook.common.data.table.tables import Table, plain
from trainbook.common.errors import require

from .config import Config
from .dates import are_written_dates, earliest_first, numeric_dates, orderliness, written_dates
from .roles import is_identifier


@dataclass
class WholeTable:
    """Every column but the identifiers, whether or not the model uses it."""

    names: list[str]
    values: np.ndarray  # (rows, columns) from `cell_values`
    dates: dict[str, np.ndarray]  # the cells of each column of written dates
    target: int  # its place among `names`
    has_target: np.ndarray  # for each row, even one with a typo in another column

    @classmethod
    def read(cls, table: Table, target: int, decimal: str, sentinels: Sentinels) -> "WholeTable":
        columns = [c for c in range(len(table.names)) if c == target or not is_identifier(table.label(c))]
        dates: dict[int, list[str]] = {
            column: [] for column, cells in filled_cells(table, columns, sentinels).items() if are_written_dates(cells)
        }
        blocks, has_target = [], []
        rows, blank = table.rows(), [""] * len(table.names)
        while chunk := list(islice(rows, CELLS_AT_ONCE // len(table.names) + 1)):
            cells = list(zip(*(row.cells or blank for row in chunk), strict=True))
            blocks.append(np.column_stack([cell_values(cells[column], decimal) for column in columns]))
            has_target.append(np.fromiter(map(is_number, cells[target]), bool))
            for column, seen in dates.items():
                seen.extend(cells[column])
        names, values, place = list(map(table.label, columns)), np.vstack(blocks), columns.index(target)
        for name, own in zip(names, values.T, strict=True):
            own[np.isin(own, sentinels.numbers(name))] = np.nan
        written = {table.label(column): np.array(seen, object) for column, seen in dates.items() if column != target}
        return cls(names, values, written, place, np.concatenate(has_target) & ~np.isnan(values[:, place]))

    def date_order(self, rows: np.ndarray) -> tuple[str, np.ndarray] | None:
        """The column of dates that orders these rows best, and the rows from earliest to latest."""
        candidates = [(name, times) for name, cells in self.dates.items() for times in written_dates(cells[rows])]
        others = [name for name in self.names if name not in self.dates and name != self.names[self.target]]
        numbers = self.values[rows[:, None], np.array([self.names.index(name) for name in others], int)]
        candidates += numeric_dates(others, numbers)
        best = max(candidates, key=lambda candidate: orderliness(candidate[1]), default=None)
        return (best[0], rows[earliest_first(best[1])]) if best and orderliness(best[1]) else None


def draw_split(
    table: WholeTable, usable: np.ndarray, skipped: dict[int, str], config: Config
) -> tuple[Split, list[str]]:
    """The split of a table's `usable` rows, and what to say about it."""
    # A row with a typo takes part in the draw, or dropping the typo's column would move all the other rows.
    rows = np.union1d(usable, np.flatnonzero(table.has_target))
    fraction, order = config.data.test_fraction, config.data.split
    notes: list[str] = []
    if not fraction:
        return Split(usable, usable[:0], usable[:0], skipped), notes
    groups = np.full(len(table.values), -1)
    groups[rows] = copy_groups(table.values[rows])
    if copies := len(rows) - len(np.unique(groups[rows])):
        notes.append(f"Copies or near-copies of another row: {copies:,}. No test row has a copy in training.")

    dated = table.date_order(rows) if order == Order.auto else None
    if dated:
        name, rows = dated
        notes.append(
            f"The rows are in date order, by {name}, so the test rows are the latest. "
            "data.split=shuffled draws them at random."
        )
    if dated or order == Order.ordered:
        test = rows[len(rows) - test_size(len(rows), fraction) :]
    else:
        test = rows[hold_out(groups[rows], fraction, np.random.default_rng(config.seed))]
    return without_copies(np.setdiff1d(usable, test), np.intersect1d(usable, test), groups, skipped), notes


def given_split(
    table: WholeTable, test_table: WholeTable, train: np.ndarray, test: np.ndarray, skipped: dict[int, str]
) -> tuple[Split, list[str]]:
    """The split with a test set of the user's, whose rows are numbered after the table's."""
    require(len(test), "The test set has no row with a target.")
    theirs = list(map(plain, test_table.names))
    shared = [place for place, name in enumerate(table.names) if plain(name) in theirs]
    matching = [theirs.index(plain(table.names[place])) for place in shared]
    values = np.vstack([table.values[:, shared], test_table.values[:, matching]])
    split = without_copies(train, test, copy_groups(values), skipped)
    if copies := len(train) - len(split.train):
        return split, [f"Copies or near-copies of your test rows are left out of the scored fit: {copies:,}."]
    return split, []


def without_copies(train: np.ndarray, test: np.ndarray, groups: np.ndarray, skipped: dict[int, str]) -> Split:
    is_copy = np.isin(groups[train], groups[test])
    require(
        (~is_copy).sum() > 1,
        f"Too few rows are left to train on, once the test rows and their copies ({is_copy.sum():,}) are set aside. "
        "Test on other rows, or on none with data.test_fraction=0 and no test set.",
    )
    copies = dict.fromkeys(train[is_copy].tolist(), "copy of a test row, and so only in the refit")
    return Split(train[~is_copy], train[:0], test, skipped | copies)


def test_size(rows: int, fraction: float) -> int:
    """At least one row, if that leaves two to train on."""
    return min(max(round(fraction * rows), 1), rows - 2)


def hold_out(groups: np.ndarray, fraction: float, rng: np.random.Generator) -> np.ndarray:
    """A mask of about this fraction of the rows, in whole groups."""
    _, first, group, sizes = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
    shuffled = rng.permutation(len(groups))[::-1]
    drawn = group[shuffled[np.isin(shuffled, first)]]  # a group goes where its first row does
    rows_before = np.cumsum(sizes[drawn]) - sizes[drawn]
    return np.isin(group, drawn[rows_before < test_size(len(groups), fraction)])
