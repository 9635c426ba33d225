"""Rows of a table that are copies or near-copies of one another.

A cell's information is -log of its value's share of the column, so a rare value says much and a common one little. Two
rows are copies if their equal cells hold most of their information, and more than two rows would share by chance.
"""

import math
import zlib
from collections.abc import Iterator
from functools import cached_property
from itertools import combinations

import numpy as np
from pandas import factorize

from ..copies import Copies, equal_pairs, is_among, is_crowded, linked, mix, near_pairs

LEAST_EQUAL = 0.75  # of a row's information
ODDS_AGAINST_CHANCE = 50
SYMBOLS = 16
ROWS_OF_A_THING = 5  # a column with so many rows to a value names things, such as stores, that others may describe
MOST_THINGS = 30  # such columns are tried
ROWS_SAMPLED = 5000
BLOCKS = 8  # of neighbouring columns, in the saved memory


class TableSearch:
    """Searches the rows of `Columns.keys`, whose columns have these names.

    The memory is one sorted list of hashes. Each is of a row without up to two blocks of columns, and covers several
    cells with most of the row's information. Whoever can guess all of those at once, as in a narrow table of round
    numbers, can confirm them.
    """

    def __init__(self, keys: np.ndarray, names: list[str]) -> None:
        self.keys = keys
        self.names = np.array([zlib.crc32(name.encode(errors="replace")) for name in names], np.uint32)

    def copies(self) -> Copies:
        first, distinct = self._distinct
        near = first[self._near.pairs[~is_crowded(self._near.groups)[self._near.pairs[:, 0]]]]
        is_telling = self._information.sum(axis=1) > self._by_chance
        return linked(np.concatenate([near, equal_pairs((distinct + 1) * is_telling[distinct])]), len(self.keys))

    def memory(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        first, distinct = self._distinct
        learnt = np.unique(distinct[rows])
        information = self._information[learnt]
        least = np.where(is_crowded(self._near.groups)[learnt], 0.999, LEAST_EQUAL) * information.sum(axis=1)
        names = self.names[self._counted]
        kept: dict[frozenset[int], np.ndarray] = {}
        hashes = []
        for columns, part in self._parts(first[learnt], names):
            held = information @ columns
            blocks = frozenset(np.flatnonzero(columns).tolist())
            kept[blocks] = (held > self._by_chance) & (held >= least)
            # A row that agrees in these columns also agrees in fewer of them, so one hash serves for both.
            is_implied = np.any([keep for fewer, keep in kept.items() if fewer < blocks], axis=0)
            hashes.append(part[kept[blocks] & ~is_implied])
        return {"names": names, "hashes": np.unique(np.concatenate(hashes))}

    def recognised(self, memory: dict[str, np.ndarray]) -> np.ndarray:
        parts = self._parts(np.arange(len(self.keys)), memory["names"])
        return np.any([is_among(part, memory["hashes"]) for _, part in parts], axis=0)

    def _parts(self, rows: np.ndarray, names: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each way to leave out two blocks, one or none: which of the named columns are left, and their hashes."""
        block_of = np.arange(len(names)) * min(BLOCKS, len(names)) // max(len(names), 1)
        blocks = [np.isin(self.names, names[block_of == block]) for block in np.unique(block_of)]
        hashes = [self._hashed(rows, np.flatnonzero(block)) for block in blocks]
        whole = sum(hashes, np.zeros(len(rows), np.uint64))
        for count in (2, 1, 0):
            for without in combinations(range(len(blocks)), count):
                yield ~np.isin(block_of, without), mix(whole - sum(hashes[block] for block in without))

    def _hashed(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """A hash of these rows' cells, whatever the order of the columns."""
        hashes = np.zeros(len(rows), np.uint64)
        for column in columns:
            hashes += mix(self.keys[rows, column].astype(np.uint64) | np.uint64(int(self.names[column]) << 32))
        return hashes

    @cached_property
    def _distinct(self) -> tuple[np.ndarray, np.ndarray]:
        """The first of each set of equal rows, and each row's place among those."""
        distinct = factorize(self._hashed(np.arange(len(self.keys)), np.arange(len(self.names))))[0]
        return np.unique(distinct, return_index=True)[1], distinct

    @cached_property
    def _counted(self) -> np.ndarray:
        """The columns that do not merely repeat another, as a store's town and size repeat its name."""
        first = self._distinct[0]
        sample = self.keys[first[np.argsort(mix(first))[:ROWS_SAMPLED]]]
        values = np.array([len(factorize(column[first])[1]) for column in self.keys.T])
        things = [
            column for column in np.argsort(-values, kind="stable") if values[column] * ROWS_OF_A_THING <= len(first)
        ]

        def changes(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
            are_filled = (rows != 0) & (others != 0)
            return (np.sum(are_filled & (rows != others), axis=0) + 1) / (are_filled.sum(axis=0) + 1)

        anyway = changes(sample[1:], sample[:-1])
        is_counted = np.ones(len(self.names), bool)
        for thing in things[:MOST_THINGS]:
            if is_counted[thing]:
                rows, others = sample[equal_pairs(sample[:, thing]).T]
                is_counted &= changes(rows, others) >= anyway / 10
                is_counted[thing] = True
        return np.flatnonzero(is_counted)

    @cached_property
    def _information(self) -> np.ndarray:
        """(distinct rows, counted columns). Shares are of distinct rows, or copies would make their values common."""
        first = self._distinct[0]
        information = np.zeros((len(first), len(self._counted)), np.float32)
        for place, column in enumerate(self._counted):
            cells = self.keys[first, column]
            values = factorize(cells)[0]
            information[:, place] = np.where(cells == 0, 0, np.log(len(cells) / np.bincount(values)[values]))
        return information

    @property
    def _by_chance(self) -> float:
        """More than any one cell can hold."""
        return math.log(ODDS_AGAINST_CHANCE * max(len(self._information), 1))

    @cached_property
    def _near(self) -> Copies:
        """The near-copies among the distinct rows."""
        information = self._information
        totals = information.sum(axis=1)
        recurring = information.sum(axis=1, where=information < math.log(max(len(totals), 1) / 1.5))  # not unique
        candidates = np.flatnonzero((recurring > self._by_chance) & (recurring >= LEAST_EQUAL * totals))
        rows = self._distinct[0][candidates]
        cells = self.keys[np.ix_(rows, self._counted)]

        def are_near(one: np.ndarray, other: np.ndarray) -> np.ndarray:
            equal = np.einsum("ij,ij->i", information[candidates[one]], cells[one] == cells[other])
            larger = np.maximum(totals[candidates[one]], totals[candidates[other]])
            return (equal > self._by_chance) & (equal >= LEAST_EQUAL * larger)

        blocks = np.array_split(self._counted, np.clip(len(self._counted), 1, SYMBOLS))
        signatures = np.column_stack([self._hashed(rows, block).astype(np.uint16) for block in blocks])
        return linked(candidates[near_pairs(signatures, are_near)], len(totals))


def copy_groups(keys: np.ndarray) -> np.ndarray:
    return TableSearch(keys, list(map(str, range(keys.shape[1])))).copies().groups
