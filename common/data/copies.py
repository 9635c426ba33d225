"""Finding copies and near-copies among rows, so that a split can keep them on one side.

Each kind of data gives its rows a signature: a few symbols, most of which survive a small change to the row. Sorting by
a stretch of the signature brings similar rows together, so only neighbours are compared, and never all pairs.
"""

from collections.abc import Callable

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

AreNear = Callable[[np.ndarray, np.ndarray], np.ndarray]

SORTS = 16  # each by another stretch of the signature
PAIRS_AT_ONCE = 5000


def find_copies(signatures: np.ndarray, are_near: AreNear) -> np.ndarray:
    """A group number for each row. Near-copies share one, also where only other near-copies connect them.

    signatures: (rows, symbols) of uint16; or (views, rows, symbols), if a copy may be another view, such as a flip.
    are_near:   takes two arrays of row numbers, and says of each pair whether it is near.
    """
    rows, length = signatures.shape[-2:]
    symbols, groups = signatures.reshape(-1, length), np.arange(rows)
    for start in range(0, length, max(length // SORTS, 1))[:SORTS]:
        stretch = np.ascontiguousarray(symbols[:, (start + np.arange(4)) % length], ">u2").view(">u8").ravel()
        order = np.argsort(stretch.astype(np.uint64), kind="stable")
        leading = symbols[order, start]
        alike = np.flatnonzero(leading[1:] == leading[:-1])
        first, second = order[alike] % rows, order[alike + 1] % rows
        unsettled = groups[first] != groups[second]
        first, second = first[unsettled], second[unsettled]
        near = np.zeros(len(first), bool)
        for part in (slice(place, place + PAIRS_AT_ONCE) for place in range(0, len(first), PAIRS_AT_ONCE)):
            near[part] = are_near(first[part], second[part])
        groups = connect(groups[first[near]], groups[second[near]], rows)[groups]
    return groups


def connect(first: np.ndarray, second: np.ndarray, nodes: int) -> np.ndarray:
    """The connected component of each node, in the graph that has an edge from each of `first` to its `second`."""
    graph = coo_array((np.ones(len(first), bool), (first.astype(np.int32), second.astype(np.int32))), (nodes, nodes))
    return connected_components(graph, directed=False)[1]


def join(*groupings: np.ndarray) -> np.ndarray:
    """Groups in which two rows are together if they are in any of these groupings. The first sets their order."""
    numbers = np.unique(groupings[0], return_inverse=True)[1]
    for grouping in groupings[1:]:
        _, first, same = np.unique(grouping, return_index=True, return_inverse=True)
        numbers = connect(numbers, numbers[first[same]], numbers.max(initial=0) + 1)[numbers]
    return numbers


def count_copies(groups: np.ndarray) -> int:
    """How many rows share their group with another."""
    sizes = np.bincount(groups)
    return int(sizes[sizes > 1].sum())
