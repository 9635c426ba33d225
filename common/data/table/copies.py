"""Rows of a table that are copies or near-copies of one another.

A cell's information is -log of its value's share of the column, so a rare value says much and a common one little. Two
rows are copies if their equal cells hold most of their information, and more than two rows would share by chance.
"""

import math
import zlib
from functools import cached_property

import numpy as np
from pandas import factorize

from ...console import counted, warn
from ..copies import CROWD, CopySearch, WholeRows, alone_where, find_copies, is_among, join, mix

LEAST_EQUAL = 0.75  # of a row's information
ODDS_AGAINST_CHANCE = 50
SYMBOLS = 16
ROWS_OF_A_THING = 5  # a column with so many rows to a value names things, such as stores, that others may describe
MOST_THINGS = 30  # such columns are tried
ROWS_SAMPLED = 5000
BLOCKS = 8  # of columns; this defines the saved memory


class TableSearch(CopySearch):
    """Searches the rows of `Columns.keys`, whose columns have these names.

    The memory is one sorted list of hashes, of each row whole and without each block of columns in turn. A row is
    therefore known again with any one cell changed. No hash is kept of cells that rows could share by chance, so none
    is of a single cell. Whoever can guess all the cells of a hash at once can confirm them.
    """

    def __init__(self, keys: np.ndarray, names: list[str]) -> None:
        self.names = np.array([zlib.crc32(name.encode(errors="replace")) for name in names], np.uint32)
        # Equal rows are searched once, or they would make their own values look common.
        self.distinct_row = factorize(_hashed_rows(keys, self.names))[0]
        self.distinct = keys[np.unique(self.distinct_row, return_index=True)[1]]
        self.by_chance = math.log(ODDS_AGAINST_CHANCE * max(len(self.distinct), 1))  # more than one cell can hold

    def copies(self) -> np.ndarray:
        return join(self._unless_by_chance(alone_where(self._is_crowded, self._near_groups)[self.distinct_row]))

    def exact_copies(self) -> np.ndarray:
        """A number for each row, which equal rows share, unless they hold so little that chance makes them equal."""
        return self._unless_by_chance(self.distinct_row)

    def whole_rows(self) -> WholeRows:
        return WholeRows(np.sort(self.names), self._hashed(self.names)[self.distinct_row])

    def memory(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        learnt = np.unique(self.distinct_row[rows])
        names = self.names[self._counted]
        kept = []
        for columns in _parts(len(names)):
            is_kept = (self._information @ columns > self.by_chance) & (columns.all() | ~self._is_crowded)
            kept.append(self._hashed(names[columns])[learnt[is_kept[learnt]]])
        return {"names": names, "hashes": np.unique(np.concatenate(kept))}

    def recognised(self, memory: dict[str, np.ndarray]) -> np.ndarray:
        if absent := len(np.setdiff1d(memory["names"], self.names)):
            warn(
                f"This table lacks {counted(absent, 'column')} of the training table, so a near-copy of a row that was "
                "learnt may pass for a new row. Give it all of those columns."
            )
        hashes = (self._hashed(memory["names"][columns]) for columns in _parts(len(memory["names"])))
        return np.any([is_among(each, memory["hashes"]) for each in hashes], axis=0)[self.distinct_row]

    def _unless_by_chance(self, groups: np.ndarray) -> np.ndarray:
        is_ordinary = self._information.sum(axis=1) <= self.by_chance
        return alone_where(is_ordinary[self.distinct_row], groups)

    def _hashed(self, names: np.ndarray) -> np.ndarray:
        """A hash of each distinct row's cells in the columns that have these names."""
        columns = np.isin(self.names, names)
        return _hashed_rows(self.distinct[:, columns], self.names[columns])

    @cached_property
    def _counted(self) -> np.ndarray:
        """The columns that do not merely repeat another, as a store's town and size repeat its name."""
        rows = len(self.distinct)
        sample = self.distinct[np.argsort(mix(np.arange(rows)))[:ROWS_SAMPLED]]
        values = np.array([len(factorize(column)[1]) for column in self.distinct.T])
        things = [column for column in np.argsort(-values, kind="stable") if values[column] * ROWS_OF_A_THING <= rows]
        between_any_rows = _share_differing(sample[1:], sample[:-1])
        is_counted = np.ones(len(self.names), bool)
        for thing in things[:MOST_THINGS]:
            if is_counted[thing]:
                ordered = sample[np.argsort(sample[:, thing], kind="stable")]
                alike = np.flatnonzero((ordered[1:, thing] == ordered[:-1, thing]) & (ordered[1:, thing] != 0))
                is_counted &= _share_differing(ordered[alike], ordered[alike + 1]) >= between_any_rows / 10
                is_counted[thing] = True
        return np.flatnonzero(is_counted)

    @cached_property
    def _information(self) -> np.ndarray:
        """(distinct rows, counted columns): the information of each cell. A missing cell has none."""
        information = np.zeros((len(self.distinct), len(self._counted)), np.float32)
        for place, column in enumerate(self._counted):
            cells = self.distinct[:, column]
            values = factorize(cells)[0]
            information[:, place] = np.where(cells == 0, 0, np.log(len(cells) / np.bincount(values)[values]))
        return information

    @cached_property
    def _near_groups(self) -> np.ndarray:
        """A group number for each distinct row."""
        information = self._information
        totals = information.sum(axis=1)
        one_off = math.log(max(len(totals), 1))  # the information of a value that no other row has
        recurring = information.sum(axis=1, where=information < one_off - 0.1)
        # Among all the pairs of rows, a few share two rare cells by chance, such as a date and a price.
        by_chance = max(self.by_chance, 2 * one_off)
        candidates = np.flatnonzero((recurring > by_chance) & (recurring >= LEAST_EQUAL * totals))
        cells = self.distinct[np.ix_(candidates, self._counted)]

        def are_near(one: np.ndarray, other: np.ndarray) -> np.ndarray:
            equal = np.einsum("ij,ij->i", information[candidates[one]], cells[one] == cells[other])
            larger = np.maximum(totals[candidates[one]], totals[candidates[other]])
            return (equal > by_chance) & (equal >= LEAST_EQUAL * larger)

        blocks = np.array_split(self.names[self._counted], np.clip(len(self._counted), 1, SYMBOLS))
        signatures = np.column_stack([self._hashed(block)[candidates].astype(np.uint16) for block in blocks])
        groups = np.arange(len(totals))
        groups[candidates] = candidates[find_copies(signatures, are_near)]
        return groups

    @cached_property
    def _is_crowded(self) -> np.ndarray:
        """For each distinct row, whether so many are near it that only equal rows count as its copies."""
        return np.bincount(self._near_groups)[self._near_groups] > CROWD


def _hashed_rows(keys: np.ndarray, names: np.ndarray) -> np.ndarray:
    """A hash of each row's cells and their columns' names, whatever the order of the columns."""
    hashes = np.zeros(len(keys), np.uint64)
    for cells, name in zip(keys.T, names.tolist(), strict=True):
        hashes += mix(cells.astype(np.uint64) | np.uint64(name << 32))
    return mix(hashes)


def _parts(columns: int) -> list[np.ndarray]:
    """Masks of the columns that the memory hashes together: all of them, and all but each block."""
    block_of = np.arange(columns) % BLOCKS
    return [np.ones(columns, bool), *(block_of != block for block in np.unique(block_of))]


def _share_differing(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each column, the share of these pairs whose cells differ, where both are filled. With no such pairs, 1."""
    are_filled = (rows != 0) & (others != 0)
    return (np.sum(are_filled & (rows != others), axis=0) + 1) / (are_filled.sum(axis=0) + 1)
