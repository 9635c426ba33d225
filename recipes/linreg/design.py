"""model.json: how a row's cells become the terms that the dense layer weighs, and how weights become coefficients."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.polynomial import polynomial

from trainbook.common.data.dataset import Preprocessing, Spec
from trainbook.common.data.labels import NEVER_A_NAME, label_key
from trainbook.common.training.checkpoint import Weights

from .filling import Filler
from .layout import Layout
from .whitening import Whitening, chunks

MISSING_LEVEL = "(missing)"


def is_constant(low: float, high: float) -> bool:
    """0.3 and 0.30000000000000004 differ by rounding alone, which scaling would turn into a feature."""
    return high / 2 - low / 2 <= 1e-15 * abs(high)


@dataclass(slots=True)
class Features:
    """The cells of one row, or of several. Indexing picks rows."""

    numbers: np.ndarray  # float64, with NaN for a missing value
    words: np.ndarray  # a str for each category

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Any) -> "Features":
        return Features(self.numbers[rows], self.words[rows])

    @classmethod
    def stack(cls, rows: list["Features"]) -> "Features":
        return cls(np.array([row.numbers for row in rows]), np.array([row.words for row in rows], object))


@dataclass
class Number:
    """Its terms are powers of u = (x - centre) / scale, which runs from -1 to 1.

    They span the same curves as powers of x. But those of a year or a timestamp are alike to the last digit.
    """

    name: str
    median: float  # stands in for a missing value, in a model without a Filler
    centre: float
    scale: float

    @classmethod
    def fit(cls, name: str, values: np.ndarray) -> "Number":
        known = values[~np.isnan(values)]
        low, median, high = np.quantile(known, [0, 0.5, 1]).tolist() if len(known) else (0.0, 0.0, 0.0)
        return cls(
            name, median, low / 2 + high / 2, (abs(high) or 1.0) if is_constant(low, high) else high / 2 - low / 2
        )

    def first_term(self, intercept: bool) -> tuple[float, float]:
        """(offset, divisor) of the term that each further power multiplies by u. With no intercept it is 0 at 0."""
        return (self.centre, self.scale) if intercept else (0.0, abs(self.centre) + self.scale)


@dataclass
class Category:
    """One term for each level but the reference. A level that training never saw counts as the average one."""

    name: str
    levels: list[str]
    shares: list[float]  # of the training rows
    exact: bool
    has_reference: bool  # the first level has no term, since the intercept stands for it

    @classmethod
    def fit(cls, name: str, cells: Iterable[str], exact: bool, has_reference: bool) -> "Category":
        groups = sorted(spellings_by_level(cells, exact).items())
        if groups[0][0] == MISSING_LEVEL:  # the first level is the reference, which must be a real value
            groups.append(groups.pop(0))
        total = sum(group.total() for _, group in groups)
        levels = [key if key == MISSING_LEVEL else group.most_common(1)[0][0] for key, group in groups]
        return cls(name, levels, [group.total() / total for _, group in groups], exact, has_reference)

    @cached_property
    def places(self) -> dict[str, int]:
        return {level_key(level, self.exact): place for place, level in enumerate(self.levels)}

    def codes(self, cells: np.ndarray) -> np.ndarray:
        """Each cell's place among the levels, or -1."""
        code_of = {cell: self.places.get(level_key(cell, self.exact), -1) for cell in set(cells)}
        return np.fromiter(map(code_of.__getitem__, cells), int, len(cells))

    def terms(self, cells: np.ndarray) -> np.ndarray:
        codes = self.codes(cells)[:, None]
        return np.where(codes < 0, self.shares, codes == np.arange(len(self.levels)))[:, self.has_reference :]


def level_key(cell: str, exact: bool) -> str:
    if not cell or NEVER_A_NAME.fullmatch(cell):
        return MISSING_LEVEL
    return cell if exact else label_key(cell.removesuffix(".") or cell)


def spellings_by_level(cells: Iterable[str], exact: bool) -> dict[str, Counter[str]]:
    groups: dict[str, Counter[str]] = {}
    for cell, count in Counter(cells).items():
        groups.setdefault(level_key(cell, exact), Counter())[cell] = count
    return groups


@dataclass
class Design(Spec):
    layout: Layout
    numbers: list[Number]
    categories: list[Category]
    degree: int
    intercept: bool
    missing: str | None  # data.missing

    def __post_init__(self) -> None:
        self.filler: Filler | None = None  # saved beside the weights. Without one, a missing number is its median
        self.whitening: Whitening | None = None  # only training needs it

    @cached_property
    def term_names(self) -> list[str]:
        powers = ["", *(f"^{power}" for power in range(2, self.degree + 1))]
        levels = [f"{each.name}={level}" for each in self.categories for level in each.levels[each.has_reference :]]
        return [number.name + power for number in self.numbers for power in powers] + levels

    def encode(self, inputs: list[Features]) -> np.ndarray:
        return self.terms(Features.stack(inputs))

    def terms(self, rows: Features) -> np.ndarray:
        """(rows, terms) in float64."""
        if self.filler is None:
            medians = [number.median for number in self.numbers]
            rows = Features(np.where(np.isnan(rows.numbers), medians, rows.numbers), rows.words)
        terms = np.empty((len(rows), len(self.term_names)))
        for chunk in chunks(len(rows)):
            terms[chunk] = self.unfilled_terms(rows[chunk])
            if self.filler:
                self.filler.fill(terms[chunk])
        return terms

    def unfilled_terms(self, rows: Features) -> np.ndarray:
        parts = []
        for number, x in zip(self.numbers, rows.numbers.T, strict=True):
            offset, divisor = number.first_term(self.intercept)
            parts.append((x - offset) / divisor)
            for _ in range(self.degree - 1):
                parts.append(parts[-1] * ((x - number.centre) / number.scale))
        levels = [category.terms(cells) for category, cells in zip(self.categories, rows.words.T, strict=True)]
        return np.column_stack(parts + levels)

    def to_data_units(self) -> np.ndarray:
        """The matrix from (bias, weights of the terms) to (intercept, coefficients of the plain powers and levels)."""
        matrix = np.eye(1 + len(self.term_names))
        for index, number in enumerate(self.numbers):
            own = 1 + index * self.degree + np.arange(self.degree)
            offset, divisor = number.first_term(self.intercept)
            term = np.array([-offset, 1]) / divisor
            for column in own:
                matrix[[0, *own], column] = np.pad(term, (0, self.degree + 1 - len(term)))
                term = polynomial.polymul(term, np.array([-number.centre, 1]) / number.scale)
        return matrix

    def arrays(self) -> Weights:
        return self.filler.arrays() if self.filler else {}

    def load_arrays(self, saved: Weights) -> None:
        self.filler = Filler.from_arrays(saved)

    def probe(self) -> dict[str, list[list[Any]]]:
        """Generated rows across each feature's range, and a last one of missing numbers and unseen categories."""
        rng, count = np.random.default_rng(0), len(self.numbers)
        numbers: list[list[Any]] = [[n.centre + n.scale * rng.uniform(-1, 1) for n in self.numbers] for _ in range(4)]
        if count:
            numbers[-1][0] = None  # to be filled from the rest of its row
        words = [[c.levels[rng.integers(len(c.levels))].swapcase() for c in self.categories] for _ in range(4)]
        return {"numbers": [*numbers, [None] * count], "words": [*words, ["\u2603"] * len(self.categories)]}

    def probe_inputs(self, probe: dict[str, list[list[Any]]]) -> list[Features]:
        rows = Features(np.array(probe["numbers"], float), np.array(probe["words"], object))
        return [rows[row] for row in range(len(rows))]

    def preprocessing(self) -> Preprocessing:
        steps = [
            "Give the `columns` in order. A number is in the table's own units, with no scaling and no powers.",
            "A missing number is NaN. So is any value that `missing` names.",
            f"A column in `levels` is its value's place in that list, from 0. An empty cell is {MISSING_LEVEL}.",
            "A value that is not in the list is -1, and any other code gives NaN.",
            "Letter case does not count, unless the column is in `exact`.",
        ]
        values = {
            "columns": [each.name for each in self.numbers] + [each.name for each in self.categories],
            "levels": {each.name: each.levels for each in self.categories},
            "exact": [each.name for each in self.categories if each.exact],
            "missing": self.missing,
            "target": self.layout.target,
        }
        return Preprocessing("rows", steps, values)
