"""A table's cells as arrays, by the role of their column. Training, test and new tables all come through here."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from trainbook.common.data.row_errors import stop_or_skip
from trainbook.common.data.table.columns import Columns, read_columns
from trainbook.common.data.table.sentinels import Sentinels
from trainbook.common.data.table.tables import Table

from .config import Data as DataSettings
from .config import Incomplete
from .design import MISSING_LEVEL, Features, level_key
from .roles import NO_TARGET, Roles

TYPO_ADVICE = " For a column, there are data.categorical and data.drop; for a word that means missing, data.missing."
MISSING_MARKS = {"NA", "#NA", "None"}  # missing to pandas, though each could be a real value. level_key knows the rest


@dataclass
class Cells:
    inputs: Features
    targets: np.ndarray  # NaN where there is none, or the row has an error
    groups: np.ndarray  # the cells of data.group, or empty strings
    dates: dict[str, np.ndarray]  # by column
    keys: np.ndarray  # of the compared columns, by which copies are found
    errors: dict[int, str]  # row -> why it cannot be used
    decimal: str
    marks: dict[int, list[str]]  # category's column -> the MISSING_MARKS that were read as empty cells

    @classmethod
    def read(
        cls,
        table: Table,
        roles: Roles,
        settings: DataSettings,
        sentinels: Sentinels,
        decimal: str = ".",
        compared: Sequence[int] = (),
    ) -> "Cells":
        target = [] if roles.target == NO_TARGET else [roles.target]
        numeric, worded = target + roles.numeric + roles.weights, roles.worded + roles.group + roles.dates
        found = read_columns(table, numeric, worded, settings, sentinels, decimal, compared)
        for column in roles.logged:
            add_errors(
                table, found, column, found.numbers[:, numeric.index(column)] <= 0, "not positive, for model.log"
            )
        for column in roles.weights:
            add_errors(table, found, column, found.numbers[:, -1] < 0, "a negative weight")
        errors, rows = stop_or_skip(found.errors, settings, TYPO_ADVICE if target else ""), len(found.lines)
        inputs = Features(
            found.numbers[:, len(target) : len(target) + len(roles.numeric)],
            found.words[:, : len(roles.worded)].copy(),  # so that the dates' cells can be freed
            found.numbers[:, -1] if roles.weights else np.ones(rows),
        )
        targets = found.numbers[:, 0] if target else np.full(rows, np.nan)
        groups = found.words[:, len(roles.worded)].copy() if roles.group else np.full(rows, "", object)
        dates = {table.label(column): found.words[:, worded.index(column)] for column in roles.dates}
        marks = {}
        for column, words in zip(roles.worded, inputs.words.T, strict=True):
            if column not in roles.literal and (present := sorted(MISSING_MARKS.intersection(words))):
                marks[column] = present
                words[np.isin(words, present)] = ""
        return cls(
            inputs=inputs,
            targets=targets,
            groups=groups,
            dates=dates,
            keys=found.keys,
            errors=errors,
            decimal=found.decimal,
            marks=marks,
        )

    def append(self, other: "Cells") -> None:
        self.errors |= {len(self.targets) + row: why for row, why in other.errors.items()}
        self.inputs = Features(
            np.vstack([self.inputs.numbers, other.inputs.numbers]),
            np.vstack([self.inputs.words, other.inputs.words]),
            np.append(self.inputs.weights, other.inputs.weights),
        )
        self.targets, self.groups = np.append(self.targets, other.targets), np.append(self.groups, other.groups)
        self.keys = np.vstack([self.keys, other.keys])

    def unusable(self, incomplete: Incomplete) -> dict[int, str]:
        """The rows to skip, each with its reason. Of two reasons, the later one here is given."""
        reasons, inputs = {}, self.inputs
        if incomplete == Incomplete.drop:
            blanks = [cell for cell in set(inputs.words.flat) if level_key(cell, exact=True) == MISSING_LEVEL]
            reasons["incomplete"] = np.isnan(inputs.numbers).any(axis=1) | np.isin(inputs.words, blanks).any(axis=1)
        reasons |= {"no weight": ~(inputs.weights > 0), "no target": np.isnan(self.targets)}
        return {row: why for why, applies in reasons.items() for row in np.flatnonzero(applies).tolist()} | self.errors

    def clusters(self, exact: bool) -> np.ndarray:
        """A number for each row, equal where the groups are. A row without a group has one of its own."""
        keys = pd.Series(self.groups).map({cell: level_key(cell, exact) for cell in set(self.groups)})
        return np.where(keys == MISSING_LEVEL, len(keys) + np.arange(len(keys)), pd.factorize(keys)[0])


def add_errors(table: Table, found: Columns, column: int, is_wrong: np.ndarray, kind: str) -> None:
    """Make these rows unusable, as a typo does."""
    for row in np.flatnonzero(is_wrong).tolist():
        found.errors[row] = [(kind, f"{table.path}, line {found.lines[row]}: {table.label(column)!r} is {kind}.")]
    found.numbers[is_wrong] = np.nan
