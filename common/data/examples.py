"""The list of examples in a source. Training, `evaluate` and `predict` all start here, in every recipe."""

import hashlib
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..console import counted, listing, say
from ..errors import require
from .draws import Subset
from .files import fingerprint
from .labels import NEVER_A_NAME, Labels, label_key
from .listing import Inputs, Listing, NoTargets, Query, TableLayout
from .relations import NO_LINK, mixed
from .row_errors import RowErrors, stop_or_skip
from .settings import LABELLING, Task
from .sheets import Sheet, read_sheet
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
        if not 0 <= row < len(self):
            raise IndexError(row)
        table, place = self.locate(row)
        names = self.tables[table]
        return f"{names}{place + 1}" if isinstance(names, str) else names[place]

    def locate(self, row: int) -> tuple[int, int]:
        """Which table a row is in, and its place there."""
        table = int(np.searchsorted(self.starts, row, side="right")) - 1
        return table, int(row - self.starts[table])


@dataclass(kw_only=True)
class Examples:
    """Every row of a source, usable or not. Each array has an entry for every row."""

    kind: Inputs
    query: Query
    listings: list[Listing]
    sets: dict[Subset, Path]  # where each set was read from
    names: RowNames
    lines: np.ndarray  # where each row starts in its file
    given: np.ndarray  # the Subset in which the user put it
    errors: RowErrors
    targets: Labels | np.ndarray | None  # as they were spelled; or numbers, with NaN for none and (rows, n) for several
    target_name: str | list[str]
    groups: np.ndarray | None  # equal where data.group is, and NO_LINK for a row that has none
    times: np.ndarray  # the rank by date within its set, or -1 if that set is not in date order
    date_column: str  # of the training set
    tickets: np.ndarray  # as in Relations
    layout: TableLayout | None  # of the first table, if it is the user's
    # The further columns that the listings ask for. `keys` has those that every table has, by their plain names.
    numbers: np.ndarray
    words: np.ndarray
    keys: dict[str, np.ndarray]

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
        return _joined([read_sheet(kind.listed(source, query), Subset.test, query, "")], {}, kind, query)
    sets = kind.sets(source, test_source) if query.task else {Subset.test: source}
    sheets: list[Sheet] = []
    later = query
    for subset, path in list(sets.items()):
        root = path if path == test_source else source
        try:
            found = _read_set(subset, path, root, kind, later, has_test_set=bool(test_source) and path != test_source)
            if sheets and len({label for sheet in found for label in sheet.labels}) == 1:
                _require_real_labels(found[0], sheets)
        except NoTargets:
            if not sheets or path == test_source:
                raise
            say(f"{path} has no labels or targets, so it is left for predict.")
            del sets[subset]
            continue
        sheets += found
        later = _like_training(query, sheets)
    return _joined(sheets, sets, kind, query)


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
        sheets.append(read_sheet(each, subset, query, prefix))
        if each.has_columns and len(sheets) <= MOST_DESCRIBED:
            say(sheets[-1].describe(next(iter(kind.settings), "")))
    if len(sheets) > MOST_DESCRIBED:
        say(f"... and {counted(len(sheets) - MOST_DESCRIBED, 'more file')}.")
    return sheets


def _like_training(query: Query, training: list[Sheet]) -> Query:
    """The query for the other sets. A position was one in the training table, so in those the name counts."""
    if not query.is_training_set:
        return query
    layout = training[0].layout()
    settings = query.settings
    if layout and layout.has_header and layout.targets and query.setting(query.target_setting):
        settings = replace(settings, **{query.target_setting: None})  # type: ignore[arg-type]
    classes = sorted({label for sheet in training for label in sheet.labels})
    return replace(query, settings=settings, is_training_set=False, trained=layout, classes=classes)


def _require_real_labels(held_out: Sheet, training: list[Sheet]) -> None:
    """A set whose labels are withheld often has one filler, such as -1, in their place."""
    filler = held_out.labels[0]
    trained = {label for sheet in training for label in sheet.labels}
    if not filler or label_key(filler) not in map(label_key, trained):
        raise NoTargets(
            f"The {held_out.subset.name} set has no real labels: no row has a class that training has (it has "
            f"{filler or 'none'}). If its labels are withheld, train without it, and then give it to predict."
        )


def _joined(sheets: list[Sheet], sets: dict[Subset, Path], kind: Inputs, query: Query) -> Examples:
    first = sheets[0]
    sizes = [len(sheet.columns.lines) for sheet in sheets]
    starts = np.cumsum([0, *sizes])
    given = np.repeat([sheet.subset for sheet in sheets], sizes).astype(np.int8)
    times, date_column = _times(sheets, given)
    groups = _group_keys(sheets) if any(sheet.group is not None for sheet in sheets) else None
    target_names = first.target_names()
    return Examples(
        kind=kind,
        query=query,
        listings=[sheet.listing for sheet in sheets],
        sets=sets,
        names=RowNames([sheet.listing.names or sheet.prefix for sheet in sheets], starts),
        lines=np.concatenate([sheet.columns.lines for sheet in sheets]),
        given=given,
        errors={
            int(start + row): found
            for start, sheet in zip(starts, sheets, strict=False)
            for row, found in sheet.columns.errors.items()
        },
        targets=_targets(sheets, given, query),
        target_name=target_names if len(target_names) > 1 else target_names[0],
        groups=None if groups is None else _numbered(groups),
        times=times,
        date_column=date_column,
        tickets=_tickets(sheets, groups),
        layout=first.layout(),
        numbers=_stacked([sheet.numbers for sheet in sheets]),
        words=_stacked([sheet.words for sheet in sheets]),
        keys={
            name: _stacked([sheet.keys[name] for sheet in sheets])
            for name in first.keys
            if all(name in sheet.keys for sheet in sheets)
        },
    )


def _stacked(arrays: list[np.ndarray]) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _targets(sheets: list[Sheet], given: np.ndarray, query: Query) -> Labels | np.ndarray | None:
    first = sheets[0]
    if query.task == Task.regression:
        names = first.target_names()
        counts = {len(sheet.listing.targets) for sheet in sheets}
        require(counts == {len(names)}, f"Every set must have a column for each of {listing(names)}.")
        values = np.concatenate([sheet.values for sheet in sheets])
        first.sentinels.require_no_others(names, values)
        return values if len(names) > 1 else values[:, 0]
    if not query.task:
        return None
    labels = [label for sheet in sheets for label in sheet.labels]
    if not first.listing.has_columns:
        return Labels.of_folders(labels, given == Subset.train)
    is_exact = query.settings.exact_labels
    if query.task == Task.classification and query.is_training_set and len(first.listing.targets) == 1 and not is_exact:
        require_classes(labels, first.target_names()[0], query)
    return Labels.of(labels, is_exact)


def _times(sheets: list[Sheet], given: np.ndarray) -> tuple[np.ndarray, str]:
    """Each row's rank by date within its set, and the column that orders the first set."""
    times = np.full(len(given), -1)
    columns = []
    for subset in dict.fromkeys(sheet.subset for sheet in sheets):
        own = [sheet for sheet in sheets if sheet.subset == subset]
        rows = np.flatnonzero(given == subset)
        cells = {name: np.concatenate([sheet.dates_in(name) for sheet in own]) for name in own[0].dates}
        dated = None
        if cells:
            from .table.dates import date_order  # pandas is slow to import

            dated = date_order(cells, np.arange(len(rows)), own[0].columns.decimal)
        if dated:
            times[rows[dated.rows]] = rows
        columns.append(dated.column if dated else "")
    return times, columns[0]


def _group_keys(sheets: list[Sheet]) -> list[str]:
    """Each row's group in one spelling, or an empty string."""
    cells = [cell for sheet in sheets for cell in sheet.groups]
    key_of = {cell: "" if NEVER_A_NAME.fullmatch(cell) else label_key(cell) for cell in set(cells)}
    return [key_of[cell] for cell in cells]


def _numbered(keys: list[str]) -> np.ndarray:
    numbers = {"": NO_LINK}
    return np.array([numbers.setdefault(key, len(numbers) - 1) for key in keys], np.int64)


def _tickets(sheets: list[Sheet], groups: list[str] | None) -> np.ndarray:
    """A hash of what names each row, or of its group. Rows that share one also count how many came before."""
    hashes = np.concatenate([sheet.identities for sheet in sheets]).astype(np.uint64)
    order = np.argsort(hashes, kind="stable")
    earlier = np.empty(len(hashes), np.int64)
    earlier[order] = np.arange(len(hashes)) - np.searchsorted(hashes[order], hashes[order])
    tickets = mixed(hashes, earlier)
    if groups is None:
        return tickets
    of_groups = np.array([zlib.crc32(key.encode(errors="replace")) for key in groups], np.uint64)
    return np.where(of_groups > 0, of_groups, tickets)
