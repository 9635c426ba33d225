"""Several labels for each row, from a column of lists or from columns of 0 and 1."""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from itertools import compress

import numpy as np

from .labels import LIST, Labels, label_key, list_items, number_classes, refuse_objects
from .settings import listed_names
from .table.columns import Columns
from .table.numbers import is_missing
from .table.tables import Table

INDICATORS = {"0": 0, "1": 1, "false": 0, "true": 1, "no": 0, "yes": 1}
JOINT = re.compile(r"[;|]")


def marked_labels(cells: np.ndarray, names: list[str], columns: Columns, table: Table, are_classes: bool) -> list[str]:
    """For (rows, labels) of 0 and 1, each row's labels as a list, or its one class. Any other cell is an error."""
    value_of = {cell: INDICATORS.get(label_key(cell), -1) for cell in set(cells.ravel())}
    if are_classes:
        value_of |= dict.fromkeys(filter(is_missing, value_of), 0)
    elif 0 not in value_of.values():  # only the labels that apply are marked
        value_of[""] = 0
    values = np.vectorize(value_of.get, [np.int8])(cells)
    for row, column in np.argwhere(values < 0).tolist():
        message = f"{table.path}, line {columns.lines[row]}: {names[column]} is {cells[row, column]!r}, and not 0 or 1."
        columns.errors.setdefault(row, [("label is not 0 or 1", message)])
    lists = (list(compress(names, row)) for row in values > 0)
    if are_classes:  # a list of several is refused later, as several labels
        return [repr(each) if each[1:] else "".join(each) for each in lists]
    return list(map(json.dumps, lists))


def read_label_lists(cells: Labels, known: Collection[str] = ()) -> tuple[list[str], np.ndarray]:
    """The labels' names in order, and (rows, labels) of booleans. `known` are a trained model's labels."""
    refuse_objects(cells.spellings)
    lists = _lists(cells.spellings, set(map(label_key, known)))
    items = Labels.of([item for each in lists for item in each])
    names, numbers = number_classes(items.spellings, items.spelled, cells.exact)
    has_label = np.zeros((len(lists), len(names) + 1), bool)  # the last column takes items such as `null`
    has_label[np.repeat(np.arange(len(lists)), list(map(len, lists))), numbers] = True
    return names, has_label[cells.spelled, :-1]


def _lists(cells: list[str], known: set[str]) -> list[list[str]]:
    """Where other cells use `;` or a bar, a comma may be part of a name, as in `Home, Garden;Toys`."""
    joined = {cell: [item.strip() for item in JOINT.split(cell)] for cell in cells if cell[:1] + cell[-1:] != "[]"}
    has_joints = any(len(items) > 1 for items in joined.values())
    alone = known | {label_key(item) for items in joined.values() for item in items}

    def between_commas(item: str) -> list[str]:
        parts = [part.strip() for part in item.split(",")]
        is_one_name = label_key(item) in known or (has_joints and not alone.issuperset(map(label_key, parts)))
        return [item] if is_one_name else parts

    return [
        [part for item in joined[cell] for part in between_commas(item)] if cell in joined else _in_brackets(cell)
        for cell in cells
    ]


def _in_brackets(cell: str) -> list[str]:
    """The items of a list as JSON, Python or NumPy writes it, or as it is typed without quotes."""
    with suppress(ValueError, RecursionError):
        return [str(item).strip() for item in json.loads(cell) if item is not None]
    return list_items(cell) if LIST.fullmatch(cell) else listed_names(cell)
