"""Rows of a table that are copies or near-copies of one another.

A cell's information is -log of its value's share of the column, so a rare value says much and a common one little. Two
rows are copies if their equal cells hold most of their information, and more than two rows would share by chance.
"""

import math
import zlib
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

import numpy as np
from pandas.util import hash_array

from ..copies import find_copies
from .numbers import to_number

LEAST_SHARED = 0.75  # of a row's information
ODDS_AGAINST_CHANCE = 50
LARGEST_GROUP = 0.1  # of the rows; so common a row is a feature of the data, and no accident
SYMBOLS = 16


def cell_values(cells: Sequence[str], decimal: str) -> np.ndarray:
    """Numbers that are equal where the cells mean the same, as 5 and 5.0 do. A missing cell is NaN."""

    @cache
    def value(cell: str) -> float:
        number = to_number(cell, decimal)
        return math.pi * zlib.crc32(cell.casefold().encode(errors="replace")) if number is None else number

    if decimal == "." or not any("." in cell for cell in cells):
        with suppress(ValueError):
            return np.array([cell.replace(decimal, ".") or "nan" for cell in cells], float)  # the usual case, and quick
    return np.array(list(map(value, cells)))


def copy_groups(values: np.ndarray) -> np.ndarray:
    """A group number for each row of `values`, which is (rows, columns) from `cell_values`. Copies share one."""
    _, first, distinct_row = np.unique(_hash_rows(values), return_index=True, return_inverse=True)
    distinct = values[first]  # shares are of these, or copies would make their own values look common
    information = np.zeros(distinct.shape, np.float32)
    for place, column in enumerate(distinct.T):
        _, kinds, counts = np.unique(column, return_inverse=True, return_counts=True)
        information[:, place] = np.where(np.isnan(column), 0, np.log(len(column) / counts[kinds]))
    totals, by_chance = information.sum(axis=1), math.log(ODDS_AGAINST_CHANCE * len(distinct))

    def are_near(one: np.ndarray, other: np.ndarray) -> np.ndarray:
        shared = (information[one] * (distinct[one] == distinct[other])).sum(axis=1)
        return (shared > by_chance) & (shared >= LEAST_SHARED * np.maximum(totals[one], totals[other]))

    blocks = np.array_split(distinct, min(SYMBOLS, distinct.shape[1]), axis=1)
    signatures = np.column_stack([_hash_rows(block).astype(np.uint16) for block in blocks])
    groups = find_copies(signatures, are_near)[distinct_row]
    is_common = np.bincount(groups)[groups] > max(10, LARGEST_GROUP * len(values))
    is_ordinary = is_common | (totals[distinct_row] <= by_chance)
    return np.where(is_ordinary, len(values) + np.arange(len(values)), groups)


def _hash_rows(values: np.ndarray) -> np.ndarray:
    hashes = np.zeros(len(values), np.uint64)
    for column in values.T:
        hashes = hash_array(hashes ^ hash_array(column + 0.0))  # adding 0 turns -0.0 into 0.0
    return hashes
