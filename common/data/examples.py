"""The list of examples in a source. Training, `evaluate` and `predict` all start here, in every recipe."""

import hashlib
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from ..console import counted, listing, say
from ..errors import require
from .draws import Subset
from .files import fingerprint
from .labels import NEVER_A_NAME, Labels, label_key
from .listing import Inputs, NoTargets, Query
from .relations import NO_LINK, mixed
from .row_errors import stop_or_skip
from .settings import LABELLING, Task
from .sheets import Sheet
from .table.dates import date_order
from .targets import require_classes

MOST_DESCRIBED = 20  # tables in one set


class RowNames(Sequence[str]):
    """The name of each row of several tables. A table gives its rows' names, or what comes before their numbers."""

    def __init__(self, tables: list[Sequence[str] | str], starts: np.ndarray) -> None:
        self.tables = tables
        self.starts = starts

    def __len__(self) -> int:
        return int(self.starts[-1])

    def __getitem__(self, row: Any) -> str:
        table, place = self.locate(range(len(self))[row])
        names = self.tables[table]
        return f"{names}{place + 1}" if isinstance(names, str) else names[place]

    def locate(self, row: int) -> tuple[int, int]:
        """Which table a row is in, and its place there."""
        table = int(np.searchsorted(self.starts, row, side="right")) - 1
        return table, int(row - self.starts[table])


class Examples:
    """Every row of a source, usable or not. Each array has an entry for every row."""

    def __init__(self, sheets: list[Sheet], sets: dict[Subset, Path], kind: Inputs, query: Query) -> None:
        first = sheets[0]
        sizes = [len(sheet.blank) for sheet in sheets]
        starts = np.cumsum([0, *sizes])
        self.kind = kind
        self.query = query
        self.sets = sets  # where each set was read from
        self.listings = [sheet.listing for sheet in sheets]
        self.layout = first.layout() if first.listing.has_columns else None
        self.names = RowNames([sheet.listing.names or sheet.prefix for sheet in sheets], starts)
        self.lines = _joined(sheet.columns.lines for sheet in sheets)  # where each row starts in its file
        self.given = np.repeat([sheet.subset for sheet in sheets], sizes).astype(np.int8)  # the Subset that it came in
        self.errors = {
            int(start + row): found
            for start, sheet in zip(starts, sheets, strict=False)
            for row, found in sheet.columns.errors.items()
        }
        # Labels as they were spelled; or numbers, with NaN for none, and in the shape (rows, n) if there are several.
        self.targets = _targets(sheets, self.given, query)
        self.target_name = first.target_names if first.target_names[1:] else first.target_names[0]
        self.times, self.date_column = _times(sheets, self.given)
        self.groups, self.tickets = _groups_and_tickets(sheets)
        # The further columns that the listings ask for. `keys` has those that every table has, by their plain names.
        self.numbers = _joined(sheet.numbers for sheet in sheets)
        self.words = _joined(sheet.words for sheet in sheets)
        shared = [name for name in first.keys if all(name in sheet.keys for sheet in sheets)]
        self.keys = {name: _joined(sheet.keys[name] for sheet in sheets) for name in shared}

    def __len__(self) -> int:
        return len(self.given)

    def __getstate__(self) -> dict[str, Any]:
        """A loader's worker gets no open tables."""
        return vars(self) | {"listings": [], "kind": None}

    def items(self) -> Iterator[tuple[Any, ...]]:
        """Each row's input, read afresh."""
        return (item for each in self.listings for item in each.items())

    def times_of(self, rows: np.ndarray) -> np.ndarray | None:
        """The order in time of these rows of one set, if it has one."""
        return self.times[rows] if len(rows) and self.times[rows].min() >= 0 else None

    def add_error(self, row: int, kind: str, message: str) -> None:
        """Make a row unusable. The message is given its table's line."""
        source = self.listings[self.names.locate(row)[0]]
        place = f"{source.table.path}, line {self.lines[row]}: " if source.has_columns else ""
        found = self.errors.setdefault(row, [])
        if (kind, place + message) not in found and not any(earlier == "unreadable" for earlier, _ in found):
            found.append((kind, place + message))

    def stop_or_skip(self) -> dict[int, str]:
        """Report the errors so far or, under data.on_bad=skip, give the reason for each row that has one."""
        noun = "row" if self.listings[0].has_columns else "file"
        return stop_or_skip(self.errors, self.query.settings, self.kind.advice(self.errors), noun)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the tables, or of the names and labels where there are none. It omits the files that they name."""
        tables = [each for each in self.listings if each.has_columns]
        content = fingerprint((each.label, each.table.path) for each in tables)
        others = [
            (each.names, [row.cells for row in each.table.rows()]) for each in self.listings if not each.has_columns
        ]
        return hashlib.sha256(repr((content, others)).encode() + self.given.tobytes()).hexdigest()


def list_examples(source: Path | Sequence[Any], test_source: Path | None, kind: Inputs, query: Query) -> Examples:
    """Find the sets and their columns, and read all but the inputs themselves. Only training has several sets."""
    if not isinstance(source, Path):
        return Examples([Sheet(kind.listed(source, query), Subset.test, query)], {}, kind, query)
    sets = kind.sets(source, test_source) if query.task else {Subset.test: source}
    sheets: list[Sheet] = []
    later = query
    for subset, path in list(sets.items()):
        root = path if path == test_source else source
        try:
            found = _read_set(subset, path, root, kind, later, has_test_set=bool(test_source) and path != test_source)
            if sheets:
                _require_real_labels(_labels_in(found), _labels_in(sheets), subset)
        except NoTargets:
            if not sheets or path == test_source:
                raise
            say(f"{path} has no labels or targets, so it is left for predict.")
            del sets[subset]
            continue
        sheets += found
        if query.is_training_set:
            later = _like_training(query, sheets)
    return Examples(sheets, sets, kind, query)


def _read_set(subset: Subset, path: Path, root: Path, kind: Inputs, query: Query, has_test_set: bool) -> list[Sheet]:
    sheets = []
    for each in kind.listings(path, root, query):
        if query.task and not (each.targets or each.label):
            raise NoTargets(f"{path} has no labels.")
        if query.is_training_set and not each.has_columns:
            named = [f"data.{name}" for name in (*kind.settings, *LABELLING) if query.setting(name)]
            require(not named, f"{path} has no table, and so no columns for {' and '.join(named)} to name.")
        file = each.table.path
        if root.is_dir() and file.is_relative_to(root):
            prefix = f"{file.relative_to(root).as_posix()}:"
        else:
            prefix = f"{file.name}:" if has_test_set else ""
        sheets.append(Sheet(each, subset, query, prefix))
        if each.has_columns and len(sheets) <= MOST_DESCRIBED:
            say(sheets[-1].describe(next(iter(kind.settings), "")))
    if len(sheets) > MOST_DESCRIBED:
        say(f"... and {counted(len(sheets) - MOST_DESCRIBED, 'more file')}.")
    return sheets


def _like_training(query: Query, training: list[Sheet]) -> Query:
    """The query for the other sets. A position was one in the training table, so in those the name counts."""
    layout = training[0].layout() if training[0].listing.has_columns else None
    settings = query.settings
    if layout and layout.has_header and layout.targets:
        settings = replace(settings, **{query.target_setting: None})  # type: ignore[arg-type]
    return Query(settings, query.task, trained=layout, classes=sorted(_labels_in(training)))


def _labels_in(sheets: list[Sheet]) -> set[str]:
    return set().union(*(sheet.labels for sheet in sheets))


def _require_real_labels(held_out: set[str], trained: set[str], subset: Subset) -> None:
    """A set whose labels are withheld often has one filler, such as -1, in their place."""
    if len(held_out) == 1 and label_key(*held_out) not in map(label_key, trained - {""}):
        raise NoTargets(
            f"The {subset.name} set has no real labels: no row has a class that training has (it has "
            f"{listing(held_out) or 'none'}). If its labels are withheld, train without it, and give it to predict."
        )


def _joined(arrays: Iterable[np.ndarray]) -> np.ndarray:
    """The arrays end to end. A single one is not copied, since it may be large."""
    first, *others = arrays
    return np.concatenate([first, *others]) if others else first


def _targets(sheets: list[Sheet], given: np.ndarray, query: Query) -> Labels | np.ndarray | None:
    if not query.task:
        return None
    first = sheets[0]
    names = first.target_names
    if query.task == Task.regression:
        are_whole = all(len(sheet.listing.targets) == len(names) for sheet in sheets)
        require(are_whole, f"Every set must have a column for each of {listing(names)}.")
        values = np.concatenate([sheet.values for sheet in sheets])
        first.sentinels.require_no_others(names, values)
        return values if len(names) > 1 else values[:, 0]
    labels = [label for sheet in sheets for label in sheet.labels]
    if not first.listing.has_columns:
        return Labels.of_folders(labels, given == Subset.train)
    is_exact = query.settings.exact_labels
    if query.task == Task.classification and query.is_training_set and len(first.listing.targets) == 1 and not is_exact:
        require_classes(labels, names[0], first.sentinels)
    return Labels.of(labels, is_exact)


def _times(sheets: list[Sheet], given: np.ndarray) -> tuple[np.ndarray, str]:
    """Each row's rank by date within its set, or -1 if that is not in date order; and the first set's date column."""
    times = np.full(len(given), -1)
    columns = {}
    for subset, same in groupby(sheets, lambda sheet: sheet.subset):
        own = list(same)
        cells = {name: _joined(sheet.dates.get(name, sheet.blank) for sheet in own) for name in own[0].dates}
        if dated := cells and date_order(cells, own[0].columns.decimal):
            columns[subset], order = dated
            rows = np.flatnonzero(given == subset)
            times[rows[order]] = rows
    return times, columns.get(sheets[0].subset, "")


def _groups_and_tickets(sheets: list[Sheet]) -> tuple[np.ndarray | None, np.ndarray]:
    """Numbers that are equal where data.group is, with NO_LINK for a row that has none; and the rows' tickets.

    A ticket is a hash of the row's group, or else of what names the row and of how many before it had that name.
    """
    hashes = _joined(sheet.identities for sheet in sheets)
    order = np.argsort(hashes, kind="stable")
    earlier = np.empty_like(order)
    earlier[order] = np.arange(len(hashes)) - np.searchsorted(hashes[order], hashes[order])
    tickets = mixed(hashes, earlier)
    if not any(sheet.group for sheet in sheets):
        return None, tickets
    cells = _joined(sheet.groups for sheet in sheets)
    key_of = {cell: "" if NEVER_A_NAME.fullmatch(cell) else label_key(cell) for cell in set(cells)}
    numbers = {"": NO_LINK}
    groups = np.array([numbers.setdefault(key_of[cell], len(numbers) - 1) for cell in cells])
    of_groups = np.array([zlib.crc32(key.encode(errors="replace")) for key in numbers], np.uint64)[groups + 1]
    return groups, np.where(of_groups, of_groups, tickets)
