"""The cells of one listing, by what they are for: targets, groups, dates, and what tells one row from another."""

from functools import partial

import numpy as np

from ..console import listing as in_words
from .draws import Subset
from .label_lists import marked_labels
from .labels import label_key
from .listing import Listing, Query, TableLayout
from .settings import Task
from .table.cached_words import cached_words
from .table.columns import hash_words, read_columns
from .table.dates import are_written_dates, date_columns
from .table.numbers import is_missing, is_number
from .table.sentinels import Sentinels
from .table.tables import Table, plain
from .targets import group_column


class Sheet:
    """A listing that has been read, in one pass. Each array has an entry for every row."""

    def __init__(self, listing: Listing, subset: Subset, query: Query, prefix: str = "") -> None:
        self.listing = listing
        self.subset = subset
        self.prefix = prefix  # before a row's number, in its name
        table = listing.table
        sentinels = Sentinels.parse(query.settings.missing, listing.missing)
        if query.is_training_set and listing.has_columns:
            sentinels.require_columns(table.labels(table.others()))
        self.sentinels = sentinels

        is_scored = query.task and listing.has_columns
        group = group_column(table, query) if is_scored else None
        self.group = [] if group is None else [group]
        no_dates = {*listing.targets, *listing.inputs} - {*listing.numbers, *listing.words}  # a feature may be one
        dates = date_columns(table, table.others(*no_dates), sentinels) if is_scored else []
        values = listing.targets if query.task == Task.regression else []
        labels = listing.targets if query.task and not values else []
        numeric = values + listing.numbers
        worded = listing.words + labels + dates + self.group
        read = partial(
            read_columns,
            table,
            numeric,
            worded,
            query.settings,
            sentinels,
            earlier_decimal=query.trained.decimal if query.trained else ".",
            compared=listing.keys,
            identifying=_identifying_columns(table) if is_scored else [],
        )
        if is_scored and not (numeric or listing.keys):
            columns = cached_words(table.path, read, key=(query.settings, table.names, table.layout, worded))
        else:
            columns = read()
        self.columns = columns

        words = dict(zip(worded, columns.words.T, strict=True))
        self.blank = np.full(len(columns.lines), "", object)
        self.groups = self.blank if group is None else words[group]
        self.dates = {table.label(column): words[column] for column in dates}
        self.values, self.numbers = np.hsplit(columns.numbers, [len(values)])  # those of the targets, and the others
        self.words = columns.words[:, : len(listing.words)].copy()  # so that the other words can be freed
        self.keys = dict(zip(map(plain, table.labels(listing.keys)), columns.keys.T, strict=True))
        # A hash that does not depend on the row's place, or 0.
        self.identities = hash_words(listing.names) if listing.names and query.task else columns.identities
        self.target_names = table.labels(listing.targets) or ["label"]
        self.labels = [listing.label] * len(self.blank) if listing.label else []  # empty unless there are classes
        if len(labels) == 1:
            missing = set(map(label_key, sentinels.words(self.target_names[0])))
            self.labels = ["" if missing and label_key(cell) in missing else cell for cell in words[labels[0]]]
        elif labels:
            marks = np.column_stack([words[column] for column in labels])
            self.labels = marked_labels(marks, self.target_names, columns, table, query.task == Task.classification)
            self.target_names = ["label"]

    def layout(self) -> TableLayout:
        table = self.listing.table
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
        listing = self.listing
        table = listing.table
        roles = {input_name: listing.inputs, "label" if self.labels else "target": listing.targets, "group": self.group}
        joint = " | " if input_name == "text" else ", "
        parts = [f"{role} = {joint.join(table.labels(found))}" for role, found in roles.items() if role and found]
        if listing.label:
            parts.append(f"label = {listing.label}, by file name")
        unused = table.others(*listing.inputs, *listing.targets, *listing.numbers, *self.group)
        if unused and input_name and not self.prefix:
            parts.append(f"not used: {in_words(table.labels(unused), 6)}")
        return f"{table.path} ({table.layout}){': ' if parts else ''}{'; '.join(parts)}."


def _identifying_columns(table: Table) -> list[int]:
    """The columns of words that differ in most rows, such as texts, paths and IDs, whichever recipe reads the table.

    Numbers and dates are left out, since a file may be saved again with other spellings of them.
    """
    found = []
    for column, cells in enumerate(table.sample()):
        words = {cell for cell in cells if any(map(str.isalpha, cell)) and not (is_number(cell) or is_missing(cell))}
        if 2 * len(words) > len(cells) and not (len(table.names) > 2 and are_written_dates(cells)):
            found.append(column)
    return found
