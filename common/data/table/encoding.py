"""The cells of a table's features, and what training learns of them: a number's range and a category's levels."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..labels import NEVER_A_NAME, label_key

MISSING_LEVEL = "(missing)"


@dataclass(slots=True)
class FeatureRows:
    """The cells of one row, or of several. Indexing picks rows."""

    numbers: np.ndarray  # float64, with NaN for a missing value
    words: np.ndarray  # a str for each category
    weights: np.ndarray  # of data.weights, or 1

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(self.numbers[rows], self.words[rows], self.weights[rows])

    @classmethod
    def stack(cls, rows: list[Self]) -> Self:
        return cls(
            numbers=np.array([row.numbers for row in rows]),
            words=np.array([row.words for row in rows], object),
            weights=np.array([row.weights for row in rows]),
        )

    def missing_cells(self) -> np.ndarray:
        """(rows, features): whether each cell is missing."""
        blanks = [cell for cell in set(self.words.flat) if level_key(cell, exact=True) == MISSING_LEVEL]
        return np.hstack([np.isnan(self.numbers), np.isin(self.words, blanks)])


@dataclass
class Number:
    """A numeric feature x. Over the training rows, (x - centre) / scale runs from -1 to 1."""

    name: str
    median: float
    centre: float
    scale: float
    log: bool  # x is the logarithm of the column

    @classmethod
    def fit(cls, name: str, values: np.ndarray, log: bool) -> Self:
        known = values[~np.isnan(values)]
        x = np.log(known) if log else known
        low, median, high = np.quantile(x if len(x) else [0.0], [0, 0.5, 1]).tolist()
        scale = (abs(high) or 1.0) if is_constant(low, high) else high / 2 - low / 2
        return cls(name=name, median=median, centre=low / 2 + high / 2, scale=scale, log=log)

    @property
    def label(self) -> str:
        return f"log({self.name})" if self.log else self.name

    def x(self, values: np.ndarray) -> np.ndarray:
        return np.log(values) if self.log else values

    def value_at(self, scaled: Any) -> Any:
        """The value, in the column's own units, that has this place between -1 and 1."""
        x = self.centre + self.scale * scaled
        return np.exp(x) if self.log else x


@dataclass
class Category:
    """A feature whose values are names."""

    name: str
    levels: list[str]
    shares: list[float]  # of the training rows
    exact: bool  # every spelling is a level of its own
    literal: bool  # NA and None are real values
    has_reference: bool = False  # the first level has no indicator, since an intercept stands for it

    @classmethod
    def fit(cls, name: str, cells: np.ndarray, exact: bool, literal: bool) -> Self:
        groups = sorted(spellings_by_level(cells, exact).items())
        groups.sort(key=lambda group: group[0] == MISSING_LEVEL)  # last, since a reference must be a real value
        return cls(
            name=name,
            levels=[key if key == MISSING_LEVEL else spellings.most_common(1)[0][0] for key, spellings in groups],
            shares=[spellings.total() / len(cells) for _, spellings in groups],
            exact=exact,
            literal=literal,
        )

    @cached_property
    def places(self) -> dict[str, int]:
        return {level_key(level, self.exact): place for place, level in enumerate(self.levels)}

    def codes(self, cells: np.ndarray) -> np.ndarray:
        """Each cell's place among the levels, or -1."""
        code_of = {cell: self.places.get(level_key(cell, self.exact), -1) for cell in set(cells)}
        return np.fromiter(map(code_of.__getitem__, cells), int, len(cells))

    def one_hot(self, codes: Any, xp: Any = np) -> Any:
        """A column of 0 and 1 for each level, from a column of codes. An unseen value counts as the average level.

        `xp` is NumPy or torch.
        """
        shares, places = xp.asarray([self.shares, range(len(self.levels))], dtype=xp.float64)
        return xp.where(codes < 0, shares, codes == places)[:, int(self.has_reference) :]


def is_constant(low: float, high: float) -> bool:
    """Whether two ends differ by rounding alone, as 0.3 and 0.30000000000000004 do. Scaling would magnify that."""
    return high / 2 - low / 2 <= 1e-15 * abs(high)


def level_key(cell: str, exact: bool) -> str:
    """What the spellings of one level have in common."""
    if not cell or NEVER_A_NAME.fullmatch(cell):
        return MISSING_LEVEL
    return cell if exact else label_key(cell.removesuffix(".") or cell)


def spellings_by_level(cells: Iterable[str], exact: bool) -> dict[str, Counter[str]]:
    groups: dict[str, Counter[str]] = {}
    for cell, count in Counter(cells).items():
        groups.setdefault(level_key(cell, exact), Counter())[cell] = count
    return groups
