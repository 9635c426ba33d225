"""Several labels for each row, from a column of lists or from columns of 0 and 1."""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from itertools import compress

import numpy as np

from .labels import LIST, LIST_ITEM, Labels, label_key, number_classes, refuse_objects
from .settings import listed_names
from .table.columns import Columns
from .table.tables import Table

INDICATORS = {"0": 0, "1": 1, "false": 0, "true": 1, "no": 0, "yes": 1}
JOINT = re.compile(r"[;|]")


def lists_of_indicators(cells: np.ndarray, names: list[str], columns: Columns, table: Table) -> list[str]:
    """For (rows, labels) of cells, each row's labels as a JSON list. Any other cell is an error of its row."""
    value_of = {cell: INDICATORS.get(label_key(cell), -1) for cell in set(cells.ravel())}
    values = np.array([value_of[cell] for cell in cells.ravel()], np.int8).reshape(cells.shape)
    values[(cells == "") & (values != 0).all()] = 0  # where only the labels that apply are marked
    for row, column in zip(*np.nonzero(values < 0), strict=True):
        message = f"{table.path}, line {columns.lines[row]}: {names[column]} is {cells[row, column]!r}, and not 0 or 1."
        columns.errors.setdefault(int(row), [("label is not 0 or 1", message)])
    return [json.dumps(list(compress(names, row))) for row in values > 0]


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
    return list(map("".join, LIST_ITEM.findall(cell))) if LIST.fullmatch(cell) else listed_names(cell)
