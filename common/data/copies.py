"""Finding copies and near-copies among rows, and knowing them again in other data.

Each kind of data gives its rows a signature: a few symbols, most of which survive a small change to the row. Sorting by
a stretch of the signature brings similar rows together, so only neighbours are compared, and never all pairs.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

AreNear = Callable[[np.ndarray, np.ndarray], np.ndarray]

SORTS = 16  # each by another stretch of the signature
PAIRS_AT_ONCE = 5000
CROWD = 50  # a group of more different rows than this is a kind of row, such as shirts, and not one row's copies


class WholeRows(NamedTuple):
    columns: np.ndarray  # a hash of each name, in ascending order
    hashes: np.ndarray  # of each row's cells in all of them


class CopySearch(Protocol):
    def copies(self) -> np.ndarray:
        """A group number for each row, which its copies and near-copies share."""

    def memory(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Hashes of these learnt rows, for a run folder. Whoever holds a row, or can guess it, can confirm it."""

    def recognised(self, memory: dict[str, np.ndarray]) -> np.ndarray:
        """For each row, whether it is a copy or near-copy of one in a memory of other data."""

    def whole_rows(self) -> WholeRows | None:
        """What tells rows apart, if they hold more than the model's input, as a table's do."""
        return None


def find_copies(signatures: np.ndarray, are_near: AreNear) -> np.ndarray:
    """A group number for each row. Near-copies share one, also where only other near-copies connect them.

    signatures: (rows, symbols) of uint16; or (views, rows, symbols), if a copy may be another view, such as a flip.
    are_near:   takes two arrays of row numbers, and says of each pair whether it is near.
    """
    rows, length = signatures.shape[-2:]
    symbols = signatures.reshape(-1, length)
    groups = np.arange(rows)
    for start in range(0, length, max(length // SORTS, 1))[:SORTS]:
        stretch = np.ascontiguousarray(symbols[:, (start + np.arange(4)) % length], ">u2").view(">u8").ravel()
        order = np.argsort(stretch.astype(np.uint64), kind="stable")
        leading = symbols[order, start]
        alike = np.flatnonzero(leading[1:] == leading[:-1])
        pairs = np.column_stack([order[alike], order[alike + 1]]) % rows
        pairs = pairs[groups[pairs[:, 0]] != groups[pairs[:, 1]]]
        near = np.concatenate([part[are_near(*part.T)] for part in in_batches(pairs, PAIRS_AT_ONCE)])
        groups = connect(groups[near[:, 0]], groups[near[:, 1]], rows)[groups]
    return groups


def in_batches(rows: np.ndarray, size: int) -> list[np.ndarray]:
    """The rows in batches of at most this size. There is always a batch, even if it is empty."""
    return np.split(rows, range(size, len(rows), size))


def alone_where(is_alone: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The same groups, except that each of these rows has one to itself."""
    return np.where(is_alone, len(groups) + np.arange(len(groups)), groups)


def mix(numbers: np.ndarray) -> np.ndarray:
    """A uint64 hash of each number, by SplitMix64's finaliser. Memories are saved with it, so it must never change."""
    hashes = numbers.astype(np.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        hashes ^= hashes >> np.uint64(shift)
        hashes *= np.uint64(factor)
    return hashes ^ (hashes >> np.uint64(31))


def is_among(hashes: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Like np.isin, for `known` in ascending order, which is then not sorted again for every call."""
    if not len(known):
        return np.zeros(hashes.shape, bool)
    return known.take(np.searchsorted(known, hashes), mode="clip") == hashes


def connect(first: np.ndarray, second: np.ndarray, nodes: int) -> np.ndarray:
    """The connected component of each node, in the graph that has an edge from each of `first` to its `second`."""
    from scipy.sparse import coo_array  # late, since predicting needs no SciPy
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(first), bool), (first.astype(np.int32), second.astype(np.int32))), (nodes, nodes))
    return connected_components(graph, directed=False)[1]


def join(*groupings: np.ndarray) -> np.ndarray:
    """Groups in which two rows are together if they are in any of these groupings. The first sets their order."""
    numbers = np.unique(groupings[0], return_inverse=True)[1]
    for grouping in groupings[1:]:
        _, first, same = np.unique(grouping, return_index=True, return_inverse=True)
        numbers = connect(numbers, numbers[first[same]], numbers.max(initial=0) + 1)[numbers]
    return numbers
