"""Which columns of a table hold what is to be predicted, and which holds the groups."""

from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from ..console import listing
from ..errors import UserError, require
from ..suggestions import same_command_with
from .labels import label_key
from .listing import NoTargets, Query
from .settings import Task
from .table.columns import are_lists, are_numbers, filled_cells, parse_numbers
from .table.numbers import is_missing, is_number
from .table.sentinels import Sentinels
from .table.tables import Table, plain

TARGET_NAMES = ("label", "target", "y")
LABEL_NAMES = (*TARGET_NAMES, "labels", "class", "classindex", "category", "sentiment", "topic", "intent", "ans")
FEW_VALUES = 20  # so many whole numbers may well be classes


def group_column(table: Table, query: Query) -> int | None:
    """The column of data.group. Only the training table must have it."""
    name = query.settings.group
    if not (name and query.task):
        return None
    if query.is_training_set:
        return table.column(name, "data.group")
    return table.find(name, by_position=not (table.has_header and query.trained and query.trained.has_header))


def target_columns(table: Table, query: Query, inputs: Collection[int]) -> list[int]:
    """The columns that a setting names; else those that training had; else the usual one. It may raise NoTargets.

    `inputs` are the columns that are known to be something else. In `predict` there are no targets.
    """
    if not query.task:
        return []
    group = group_column(table, query)
    others = table.others(*inputs, group)
    columns = named_targets(table, query) or _usual_targets(table, query, others, has_inputs=bool(inputs))
    setting = f"data.{query.target_setting}"
    require(group not in columns, f"{table.path}: data.group and {setting} name one column. Choose another for one.")
    require(not set(columns) & set(inputs), f"{table.path}: the column of {setting} is also an input.")
    if query.task == Task.regression:
        _require_numbers(table, query, columns)
    return columns


def named_targets(table: Table, query: Query) -> list[int]:
    """The columns that the setting names, or those of the training table. It is empty if neither tells."""
    setting = f"data.{query.target_setting}"
    named = query.setting(query.target_setting)
    trained = query.trained
    if trained and trained.has_header and table.has_header and trained.targets and not named:
        found = [table.find(name, by_position=False) for name in trained.targets]
        if None not in found:
            return [column for column in found if column is not None]
        if query.task != Task.classification:  # any other column would be another quantity
            raise NoTargets(
                f"The model predicts {listing(trained.targets)}, and {table.path} has: {listing(table.names, 30)}. "
                f"Name the true values' columns, in the model's order, with {setting}."
            )
    try:
        return table.columns(named, setting)
    except UserError as error:
        raise NoTargets(str(error)) from None


def usual_column(table: Table, names: Collection[str], setting: str, among: Sequence[int]) -> int | None:
    """The one column with a usual name. `text` and `label` win over the others; any other tie is the user's call."""
    found = [column for column in among if plain(table.names[column]) in names]
    found = [column for column in found if plain(table.names[column]) in ("text", "label")] or found
    candidates = listing(table.names[column] for column in found)
    require(len(found) < 2, f"{table.path} has several likely columns ({candidates}). Choose with {setting}.")
    return found[0] if found else None


def are_ids(cells: Sequence[str]) -> bool:
    """Whether so many cells all differ that they cannot be labels."""
    return len(set(cells)) == len(cells) >= 10


def one_hot_columns(table: Table, among: Sequence[int]) -> list[int]:
    """The columns of 0 and 1, if there are several and each of the first rows has one 1 in them."""
    sample = table.sample()
    columns = [column for column in among if set(map(label_key, sample[column])) <= {"0", "1"}]
    rows = zip(*(map(label_key, sample[column]) for column in columns), strict=True)
    return columns if len(columns) > 1 and all(row.count("1") == 1 for row in rows) else []


def require_classes(labels: Sequence[str], name: str, sentinels: Sentinels) -> None:
    """Stop at measurements, or at a code such as -99, which would otherwise pass for classes."""
    values = {label: count for label, count in Counter(labels).items() if not is_missing(label)}
    if not values or not all(map(is_number, values)):
        return
    keys = {label_key(value) for value in values}
    are_whole = all(key.removeprefix("-").isdecimal() for key in keys)
    numbers = np.sort(parse_numbers(list(keys), ".")[0])
    are_numbered = are_whole and np.ptp(numbers) < 2 * len(keys)  # as classes 0 to 999 are, however few their rows
    are_few = len(keys) <= FEW_VALUES and (are_whole or not (numbers % 0.5).any())  # as ratings in half stars are
    require(
        are_numbered or are_few or (are_whole and len(keys) <= sum(values.values()) / 4),
        f"{name!r} holds numbers such as {listing(values, 3)}. To predict the number, set data.target={name} in place "
        "of data.label. If each value is a class, set data.exact_labels=true.",
    )
    if are_whole:
        sentinels.require_no_others([name], parse_numbers(labels, ".")[0][:, None])


def _usual_targets(table: Table, query: Query, others: list[int], has_inputs: bool) -> list[int]:
    setting = f"data.{query.target_setting}"
    if query.task != Task.regression:
        usual = usual_column(table, LABEL_NAMES, setting, others)
        if usual is not None:
            return [usual]
        is_named_otherwise = table.has_header and query.trained and query.trained.has_header
        if len(others) == 1 and not is_named_otherwise and not are_ids(table.sample()[others[0]]):
            return others
        if found := one_hot_columns(table, others):
            return found
        or_target = ", or of numbers with data.target" if query.is_training_set else ""
        raise NoTargets(
            f"{table.path}: name the column of labels with {setting}{or_target}. "
            f"Its columns ({table.layout}): {listing(table.names, 30)}."
        )
    named = [column for column in others if plain(table.names[column]) in TARGET_NAMES]
    if len(named) == 1:
        return named
    if len(others) < (1 if has_inputs else 2):
        raise NoTargets(f"{table.path} ({table.layout}) has no column beside its inputs to predict.")
    if not named and (len(others) == (1 if has_inputs else 2) or not (table.has_header or has_inputs)):
        return others[-1:]
    filled = filled_cells(table, others, Sentinels.parse(query.settings.missing))
    numeric = [table.names[column] for column, cells in filled.items() if are_numbers(cells)]
    require(numeric, f"{table.path} ({table.layout}) has no column of numbers to predict.")
    raise UserError(
        f"{table.path}: cannot tell which column to predict. Its numeric columns: {listing(numeric, 60)}.\n"
        f"Name one with {setting}, as in:\n  {same_command_with(f'{setting}={numeric[-1]}')}"
    )


def _require_numbers(table: Table, query: Query, columns: list[int]) -> None:
    setting = f"data.{query.target_setting}"
    for column, cells in filled_cells(table, columns, Sentinels.parse(query.settings.missing)).items():
        name = table.label(column)
        if not cells:
            raise NoTargets(f"{table.path}: the target, {name!r}, must hold numbers, and it holds nothing.")
        require(
            query.settings.decimal or not are_lists(cells),
            f"{table.path}: the cells of the target, {name!r}, look like lists of options. "
            f"Name another column with {setting} or, if they are decimals, set data.decimal=comma.",
        )
        require(
            are_numbers(cells),
            f"{table.path}: the target, {name!r}, must hold numbers, and it holds "
            f"{listing(map(repr, dict.fromkeys(cells)), 3)}. Name another column with {setting} or, for classes, use "
            "data.label instead.",
        )
