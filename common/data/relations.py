"""How rows are related to one another: by the user's groups, by a shared image, as copies, and in time."""

from dataclasses import dataclass

import numpy as np

from .copies import connect, mix

NO_LINK = -1


@dataclass(frozen=True)
class Relations:
    """Each array has an entry for every row. Rows are related where they have a number in common, but for NO_LINK."""

    tickets: np.ndarray  # a hash that stays with the row as the data grows, and decides its place in a random draw
    links: np.ndarray  # (rows, any): what must never be in two sets, such as a patient or an image of two pairs
    exact: np.ndarray  # (rows,): equal where the inputs are
    copies: np.ndarray  # (rows, inputs in a row): equal for copies and near-copies
    times: np.ndarray | None = None  # the rank by date, if the rows are in date order

    def take(self, rows: np.ndarray) -> "Relations":
        times = None if self.times is None else self.times[rows]
        return Relations(self.tickets[rows], self.links[rows], self.exact[rows], self.copies[rows], times)

    def shared_inputs(self) -> np.ndarray:
        """(rows, inputs in a row): their numbers, in the order of their names. A reference takes its partner's."""
        inputs = self.links[:, :-1]
        return np.where(inputs == NO_LINK, inputs.max(axis=1, keepdims=True), inputs)

    def dependent_groups(self) -> np.ndarray:
        """A number for each row, which is equal where rows are not independent evidence."""
        return components(self.links, self.copies)

    def copy_among(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        """For each of `rows`, another row among `others` that holds a copy or near-copy of it; or NO_LINK."""
        first, last = np.full((2, self.copies.max(initial=0) + 2), NO_LINK)  # the holders of each number
        first[self.copies[others[::-1]]] = others[::-1, None]
        last[self.copies[others]] = others[:, None]
        numbers = self.copies[rows]
        holders = np.where(first[numbers] == rows[:, None], last[numbers], first[numbers])
        return np.where((holders == rows[:, None]) | (numbers == NO_LINK), NO_LINK, holders).max(axis=1)


def components(*kinds: np.ndarray) -> np.ndarray:
    """A group number for each row, which is equal where rows are related directly or through other rows.

    Each kind of relation is (rows, any), and has numbers of its own.
    """
    nodes = len(kinds[0])
    rows = []
    targets = []
    for numbers in kinds:
        owners, columns = np.nonzero(numbers != NO_LINK)
        rows.append(owners)
        targets.append(nodes + numbers[owners, columns])
        nodes += numbers.max(initial=NO_LINK) + 1
    return connect(np.concatenate(rows), np.concatenate(targets), nodes)[: len(kinds[0])]


def touching(numbers: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Whether each row of `numbers` has one that `others` has too."""
    return (np.isin(numbers, others) & (numbers != NO_LINK)).any(axis=1)


def first_equal(values: np.ndarray) -> np.ndarray:
    """For each value, the place of the first that equals it."""
    _, first, inverse = np.unique(values, return_index=True, return_inverse=True)
    return first[inverse]


def mixed(values: np.ndarray, seed: int | np.ndarray) -> np.ndarray:
    """A seeded hash of each whole number, which is the same on every machine."""
    return mix(values.astype(np.uint64) + np.atleast_1d(seed + 1).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15))
