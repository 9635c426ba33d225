"""model.json: how a row's cells become the terms that the dense layer weighs, and how weights become coefficients."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from numpy.polynomial import polynomial

from trainbook.common.data.dataset import Preprocessing, Spec
from trainbook.common.data.labels import NEVER_A_NAME, label_key
from trainbook.common.data.table.sentinels import Sentinels
from trainbook.common.training.checkpoint import Weights

from .config import Config
from .filling import Filler
from .layout import Layout
from .uncertainty import Uncertainty
from .whitening import Whitening, chunks

MISSING_LEVEL = "(missing)"
LARGEST_LOG = 700  # a little more, and exp overflows


def is_constant(low: float, high: float) -> bool:
    """0.3 and 0.30000000000000004 differ by rounding alone, which scaling would turn into a feature."""
    return high / 2 - low / 2 <= 1e-15 * abs(high)


@dataclass(slots=True)
class Features:
    """The cells of one row, or of several. Indexing picks rows."""

    numbers: np.ndarray  # float64, with NaN for a missing value
    words: np.ndarray  # a str for each category
    weights: np.ndarray  # of data.weights, or 1

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Any) -> "Features":
        return Features(self.numbers[rows], self.words[rows], self.weights[rows])

    @classmethod
    def stack(cls, rows: list["Features"]) -> "Features":
        numbers, words = np.array([row.numbers for row in rows]), np.array([row.words for row in rows], object)
        return cls(numbers, words, np.array([row.weights for row in rows]))


@dataclass
class Number:
    """Its terms are powers of u = (x - centre) / scale, which runs from -1 to 1.

    They span the same curves as powers of x. But those of a year or a timestamp are alike to the last digit.
    """

    name: str
    median: float  # stands in for a missing value, in a model without a Filler
    centre: float
    scale: float
    log: bool = False  # x is the logarithm of the column

    @classmethod
    def fit(cls, name: str, values: np.ndarray, log: bool) -> "Number":
        known = values[~np.isnan(values)]
        low, median, high = (
            np.quantile(np.log(known) if log else known, [0, 0.5, 1]).tolist() if len(known) else (0.0, 0.0, 0.0)
        )
        scale = (abs(high) or 1.0) if is_constant(low, high) else high / 2 - low / 2
        return cls(name, median, low / 2 + high / 2, scale, log)

    @property
    def label(self) -> str:
        return f"log({self.name})" if self.log else self.name

    def x(self, values: np.ndarray) -> np.ndarray:
        return np.log(values) if self.log else values

    def value_at(self, u: Any) -> Any:
        """In the column's own units."""
        x = self.centre + self.scale * u
        return np.exp(x) if self.log else x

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
    literal: bool = True  # NA and None are real values, as in every run that did not record this

    @classmethod
    def fit(cls, name: str, cells: Iterable[str], exact: bool, has_reference: bool, literal: bool) -> "Category":
        groups = sorted(spellings_by_level(cells, exact).items())
        if groups[0][0] == MISSING_LEVEL:  # the first level is the reference, which must be a real value
            groups.append(groups.pop(0))
        total = sum(group.total() for _, group in groups)
        levels = [key if key == MISSING_LEVEL else group.most_common(1)[0][0] for key, group in groups]
        return cls(name, levels, [group.total() / total for _, group in groups], exact, has_reference, literal)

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
    """The terms are each number's powers, then each category's levels, and then the products."""

    layout: Layout
    numbers: list[Number]
    categories: list[Category]
    degree: int
    intercept: bool
    missing: str | None  # data.missing
    products: list[list[str]] = field(default_factory=list)  # pairs of columns
    log_target: bool = False
    weight_column: str | None = None

    def __post_init__(self) -> None:
        self.filler: Filler | None = None  # saved beside the weights. Without one, a missing number is its median
        self.uncertainty: Uncertainty | None = None  # saved beside the weights, if there were rows enough
        self.whitening: Whitening | None = None  # only training needs it

    @property
    def columns(self) -> list[str]:
        return [each.name for each in self.numbers] + [each.name for each in self.categories]

    @cached_property
    def term_names(self) -> list[str]:
        powers = ["", *(f"^{power}" for power in range(2, self.degree + 1))]
        names = [number.label + power for number in self.numbers for power in powers]
        names += [f"{each.name}={level}" for each in self.categories for level in each.levels[each.has_reference :]]
        return names + [f"{names[left]}:{names[right]}" for left, right in self.factors]

    @cached_property
    def factors(self) -> np.ndarray:
        """(products, 2): the terms that are multiplied. A number gives its first power, and a category its levels."""
        places = {number.name: [index * self.degree] for index, number in enumerate(self.numbers)}
        end = len(self.numbers) * self.degree
        for category in self.categories:
            end += len(category.levels) - category.has_reference
            places[category.name] = list(range(end - len(category.levels) + 1, end))  # all but the first level
        pairs = [pair for left, right in self.products for pair in product(places[left], places[right])]
        return np.array(pairs, np.int64).reshape(-1, 2)

    def literal_columns(self, columns: list[int]) -> list[int]:
        """Of the categories' places in another table, those in which NA and None are real values."""
        return [column for column, category in zip(columns, self.categories, strict=True) if category.literal]

    def sentinels(self, missing: str | None) -> Sentinels:
        """For another table: the values that meant missing in training, and those of its own data.missing."""
        sentinels = Sentinels.parse(self.missing)
        sentinels.add(Sentinels.parse(missing))
        return sentinels

    def encode(self, inputs: list[Features]) -> np.ndarray:
        return self.terms(Features.stack(inputs))

    def terms(self, rows: Features) -> np.ndarray:
        """(rows, terms) in float64."""
        if self.filler is None:
            medians = [number.median for number in self.numbers]
            rows = replace(rows, numbers=np.where(np.isnan(rows.numbers), medians, rows.numbers))
        terms, (left, right) = np.empty((len(rows), len(self.term_names))), self.factors.T
        for chunk in chunks(len(rows)):
            main = self.main_terms(rows[chunk])
            if self.filler:
                self.filler.fill(main)
            terms[chunk] = np.hstack([main, main[:, left] * main[:, right]])
        return terms

    def main_terms(self, rows: Features) -> np.ndarray:
        """The powers and the levels, with NaN for the powers of a missing number."""
        parts = []
        for number, values in zip(self.numbers, rows.numbers.T, strict=True):
            x, (offset, divisor) = number.x(values), number.first_term(self.intercept)
            parts.append((x - offset) / divisor)
            for _ in range(self.degree - 1):
                parts.append(parts[-1] * ((x - number.centre) / number.scale))
        levels = [category.terms(cells) for category, cells in zip(self.categories, rows.words.T, strict=True)]
        return np.column_stack(parts + levels)

    def response(self, targets: np.ndarray) -> np.ndarray:
        """What the dense layer is fitted to."""
        return np.log(targets) if self.log_target else targets

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        """The inverse of `response`. The exp of a mean logarithm estimates the target's median, and not its mean."""
        return np.exp(outputs.clip(-LARGEST_LOG, LARGEST_LOG)) if self.log_target else outputs

    def extra_columns(self, inputs: list[Features], predictions: np.ndarray, config: Config) -> dict[str, np.ndarray]:
        """The prediction interval. It is blank where a feature is unknown, since it would be too narrow there."""
        if not (config.interval and self.uncertainty):
            return {}
        if not inputs:
            return {"low": predictions, "high": predictions}
        rows, middle = Features.stack(inputs), self.response(predictions)
        margin = self.uncertainty.prediction_margin(self.terms(rows), rows.weights, config.interval)
        margin[np.isnan(rows.numbers).any(axis=1)] = np.nan
        for category, cells in zip(self.categories, rows.words.T, strict=True):
            margin[category.codes(cells) < 0] = np.nan
        return {"low": self.decode(middle - margin), "high": self.decode(middle + margin)}

    def to_data_units(self) -> np.ndarray:
        """The matrix from (bias, weights of the terms) to (intercept, coefficients in the data's units).

        Each column writes out one term as a sum of 1 and the plain powers, levels and products.
        """
        matrix = np.eye(1 + len(self.term_names))
        for index, number in enumerate(self.numbers):
            own = 1 + index * self.degree + np.arange(self.degree)
            offset, divisor = number.first_term(self.intercept)
            term = np.array([-offset, 1]) / divisor
            for column in own:
                matrix[[0, *own], column] = np.pad(term, (0, self.degree + 1 - len(term)))
                term = polynomial.polymul(term, np.array([-number.centre, 1]) / number.scale)
        for place, (x, z) in enumerate(1 + self.factors, len(matrix) - len(self.factors)):
            # (a + bx)(c + dz) = ac + ad z + bc x + bd xz
            matrix[[0, z, x, place], place] = np.outer(matrix[[0, x], x], matrix[[0, z], z]).ravel()
        return matrix

    def arrays(self) -> Weights:
        parts = [part for part in (self.filler, self.uncertainty) if part]
        return {name: array for part in parts for name, array in part.arrays().items()}

    def load_arrays(self, saved: Weights) -> None:
        self.filler, self.uncertainty = Filler.from_arrays(saved), Uncertainty.from_arrays(saved)

    def identity(self, value: Features) -> bytes:
        return value.numbers.tobytes() + "\0".join(value.words).encode(errors="replace")

    def probe(self) -> dict[str, list[list[Any]]]:
        """Generated rows across each feature's range, and a last one of missing numbers and unseen categories."""
        rng, count = np.random.default_rng(0), len(self.numbers)
        numbers: list[list[Any]] = [[n.value_at(rng.uniform(-1, 1)) for n in self.numbers] for _ in range(4)]
        if count:
            numbers[-1][0] = None  # to be filled from the rest of its row
        words = [[c.levels[rng.integers(len(c.levels))].swapcase() for c in self.categories] for _ in range(4)]
        return {"numbers": [*numbers, [None] * count], "words": [*words, ["\u2603"] * len(self.categories)]}

    def probe_inputs(self, probe: dict[str, list[list[Any]]]) -> list[Features]:
        rows = Features(
            np.array(probe["numbers"], float), np.array(probe["words"], object), np.ones(len(probe["words"]))
        )
        return [rows[row] for row in range(len(rows))]

    def preprocessing(self) -> Preprocessing:
        steps = [
            "Give the `columns` in order. A number is in the table's own units, with no scaling, powers or logs.",
            "A column in `logged` must be above 0, or the output is NaN.",
            "A missing number is NaN. So is any value that `missing` names.",
            f"A column in `levels` is its value's place in that list, from 0. An empty cell is {MISSING_LEVEL}.",
            "NA, #NA and None count as empty cells, unless the column is in `literal`.",
            "A value that is not in the list is -1, and any other code gives NaN.",
            "Letter case does not count, unless the column is in `exact`.",
        ]
        values = {
            "columns": self.columns,
            "logged": [each.name for each in self.numbers if each.log],
            "levels": {each.name: each.levels for each in self.categories},
            "exact": [each.name for each in self.categories if each.exact],
            "literal": [each.name for each in self.categories if each.literal],
            "missing": self.missing,
            "target": self.layout.target,
        }
        return Preprocessing("rows", steps, values)
