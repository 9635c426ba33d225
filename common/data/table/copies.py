"""Rows of a table that are copies or near-copies of one another.

A cell's information is -log of its value's share of the column, so a rare value says much and a common one little. Two
rows are copies if their equal cells hold most of their information, and more than two rows would share by chance.
"""

import math

import numpy as np
from pandas import factorize
from pandas.util import hash_array

from ..copies import find_copies

LEAST_EQUAL = 0.75  # of a row's information
ODDS_AGAINST_CHANCE = 50
LARGEST_GROUP = 0.1  # of the rows; so common a row is a feature of the data, and no accident
SYMBOLS = 16


def copy_groups(keys: np.ndarray) -> np.ndarray:
    """A group number for each row of `Columns.keys`. Copies have the same one."""
    _, first, distinct_row = np.unique(_hash_rows(keys), return_index=True, return_inverse=True)
    information = np.zeros((len(first), keys.shape[1]), np.float32)
    recurring = np.zeros(len(first), np.float32)  # the information in those cells of a row that another row has too
    for place in range(keys.shape[1]):
        column = keys[first, place]  # shares are of distinct rows, or copies would make their own values look common
        values = factorize(column)[0]
        counts = np.bincount(values)[values]
        information[:, place] = np.where(column == 0, 0, np.log(len(column) / counts))
        recurring += information[:, place] * (counts > 1)
    totals, by_chance = information.sum(axis=1), math.log(ODDS_AGAINST_CHANCE * len(first))
    candidates = np.flatnonzero((recurring > by_chance) & (recurring >= LEAST_EQUAL * totals))

    def are_near(one: np.ndarray, other: np.ndarray) -> np.ndarray:
        one, other = candidates[one], candidates[other]
        are_equal = keys.take(first[one], axis=0) == keys.take(first[other], axis=0)
        near = np.count_nonzero(are_equal, axis=1) > 1  # one equal cell is always within chance
        one, other = one[near], other[near]
        equal = (information[one] * are_equal[near]).sum(axis=1)
        near[near] = (equal > by_chance) & (equal >= LEAST_EQUAL * np.maximum(totals[one], totals[other]))
        return near

    groups = np.arange(len(first))
    if len(candidates):
        blocks = np.array_split(keys, min(SYMBOLS, keys.shape[1]), axis=1)
        signatures = np.column_stack([_hash_rows(block).astype(np.uint16)[first[candidates]] for block in blocks])
        groups[candidates] = candidates[find_copies(signatures, are_near)]
    groups = groups[distinct_row]
    is_common = np.bincount(groups)[groups] > max(10, LARGEST_GROUP * len(keys))
    is_ordinary = is_common | (totals[distinct_row] <= by_chance)
    return np.where(is_ordinary, len(keys) + np.arange(len(keys)), groups)


def _hash_rows(keys: np.ndarray) -> np.ndarray:
    hashes = np.zeros(len(keys), np.uint64)
    for column in keys.T:
        hashes = hash_array(hashes ^ column)
    return hashes
