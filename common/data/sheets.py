"""The cells of one listing, by what they are for: targets, groups, dates, and what tells one row from another."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ..console import listing as in_words
from .draws import Subset
from .label_lists import lists_of_indicators
from .labels import label_key
from .listing import Listing, Query, TableLayout
from .settings import Task
from .table.cached_words import cached_words
from .table.columns import Columns, hash_words, read_columns
from .table.numbers import is_missing, is_number
from .table.sentinels import Sentinels
from .table.tables import plain
from .targets import class_of_one_hot, group_column


@dataclass(kw_only=True)
class Sheet:
    """A listing that has been read. Each array has an entry for every row."""

    listing: Listing
    subset: Subset
    prefix: str  # before a row's number, in its name
    sentinels: Sentinels
    columns: Columns
    group: int | None  # the column
    labels: list[str]  # empty unless there are classes
    values: np.ndarray  # (rows, targets), if those are numbers
    groups: np.ndarray
    dates: dict[str, np.ndarray]
    identities: np.ndarray  # a hash that does not depend on the row's place, or 0
    numbers: np.ndarray  # these three are as in Examples
    words: np.ndarray
    keys: dict[str, np.ndarray]

    def dates_in(self, name: str) -> np.ndarray:
        return self.dates.get(name, np.full(len(self.groups), "", object))

    def target_names(self) -> list[str]:
        """Columns of 0 and 1 make one label."""
        names = [self.listing.table.label(column) for column in self.listing.targets]
        return names if names and (len(names) == 1 or not self.labels) else ["label"]

    def layout(self) -> TableLayout | None:
        table = self.listing.table
        if not self.listing.has_columns:
            return None
        return TableLayout(
            inputs=[table.names[column] for column in self.listing.inputs],
            targets=[table.names[column] for column in self.listing.targets],
            has_header=table.has_header,
            width=len(table.names),
            separator=table.separator,
            decimal=self.columns.decimal,
        )

    def describe(self, input_name: str) -> str:
        """Which column was taken for what. Without an `input_name`, the inputs are left for the recipe to describe."""
        table = self.listing.table
        roles = {
            input_name: self.listing.inputs if input_name else [],
            "target" if self.values.size else "label": self.listing.targets,
            "group": [] if self.group is None else [self.group],
        }
        joint = " | " if input_name == "text" else ", "
        parts = [f"{role} = {joint.join(map(table.label, found))}" for role, found in roles.items() if found]
        if self.listing.label:
            parts.append(f"label = {self.listing.label}, by file name")
        used = {*self.listing.numbers, *(column for found in roles.values() for column in found)}
        unused = [table.label(column) for column in range(len(table.names)) if column not in used]
        if unused and input_name and not self.prefix:
            parts.append(f"not used: {in_words(unused, 6)}")
        return f"{table.path} ({table.layout}){': ' if parts else ''}{'; '.join(parts)}."


def read_sheet(listing: Listing, subset: Subset, query: Query, prefix: str) -> Sheet:
    """Read every column that is needed, in one pass."""
    table = listing.table
    sentinels = Sentinels.parse(query.settings.missing)
    sentinels.add(Sentinels.parse(listing.missing))
    if query.is_training_set and listing.has_columns:
        sentinels.require_columns([table.label(column) for column in range(len(table.names))])
    is_scored = bool(query.task) and listing.has_columns
    group = group_column(table, query) if is_scored else None
    dates = _date_columns(listing, sentinels) if is_scored else []
    values = listing.targets if query.task == Task.regression else []
    labels = listing.targets if query.task and not values else []
    worded = [*listing.words, *labels, *dates, *([] if group is None else [group])]
    read = partial(
        read_columns,
        table,
        numeric=values + listing.numbers,
        worded=worded,
        settings=query.settings,
        sentinels=sentinels,
        earlier_decimal=query.trained.decimal if query.trained else ".",
        compared=listing.keys,
        identifying=_identifying_columns(listing) if is_scored else [],
    )
    if is_scored and not (values or listing.numbers or listing.keys):
        columns = cached_words(table.path, read, key=(query.settings, table.names, table.layout, worded))
    else:
        columns = read()

    def words_in(column: int) -> np.ndarray:
        return columns.words[:, worded.index(column)]

    rows = len(columns.lines)
    sheet = Sheet(
        listing=listing,
        subset=subset,
        prefix=prefix,
        sentinels=sentinels,
        columns=columns,
        group=group,
        labels=[listing.label] * rows if listing.label else [],
        values=columns.numbers[:, : len(values)],
        groups=np.full(rows, "", object) if group is None else words_in(group),
        dates={table.label(column): words_in(column) for column in dates},
        identities=hash_words(listing.names) if listing.names and query.task else columns.identities,
        numbers=columns.numbers[:, len(values) :],
        words=columns.words[:, : len(listing.words)].copy(),  # so that the other words can be freed
        keys={plain(table.label(column)): columns.keys[:, place] for place, column in enumerate(listing.keys)},
    )
    if len(labels) == 1:
        missing = set(map(label_key, sentinels.words(table.label(labels[0]))))
        cells = words_in(labels[0]).tolist()
        sheet.labels = ["" if label_key(cell) in missing else cell for cell in cells] if missing else cells
    elif labels:
        names = [table.label(column) for column in labels]
        if query.task == Task.multilabel:
            sheet.labels = lists_of_indicators(np.column_stack(list(map(words_in, labels))), names, columns, table)
        else:
            sheet.labels = [class_of_one_hot(row, names) for row in zip(*map(words_in, labels), strict=True)]
    return sheet


def _date_columns(listing: Listing, sentinels: Sentinels) -> list[int]:
    """A text or a path is no date. A feature may be one."""
    taken = {*listing.targets, *listing.inputs} - {*listing.numbers, *listing.words}
    others = [column for column in range(len(listing.table.names)) if column not in taken]
    if not others:
        return []
    from .table.dates import date_columns  # pandas is slow to import

    return date_columns(listing.table, others, sentinels)


def _identifying_columns(listing: Listing) -> list[int]:
    """The columns of words that differ in most rows, such as texts, paths and IDs, whichever recipe reads the table.

    Numbers and dates are left out, since a file may be saved again with other spellings of them.
    """
    found = []
    for column, cells in enumerate(listing.table.sample()):
        words = {cell for cell in cells if any(map(str.isalpha, cell)) and not (is_number(cell) or is_missing(cell))}
        if 2 * len(words) > len(cells):
            found.append(column)
    if len(listing.table.names) > 2:
        from .table.dates import are_written_dates

        sample = listing.table.sample()
        found = [column for column in found if not are_written_dates(sample[column])]
    return found
