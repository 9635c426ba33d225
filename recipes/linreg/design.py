"""model.json: how a row's cells become the terms that the dense layer weighs, and how weights become coefficients."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial import polynomial

from trainbook.common.data.labels import NEVER_A_NAME, label_key
from trainbook.common.training.checkpoint import Weights

from .filling import Filler
from .layout import Layout

MISSING_LEVEL = "(missing)"


def is_constant(low: float, high: float) -> bool:
    """0.3 and 0.30000000000000004 differ by rounding alone, which scaling would turn into a feature."""
    return high / 2 - low / 2 <= 1e-15 * abs(high)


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

    def codes(self, cells: np.ndarray) -> np.ndarray:
        """Each cell's place among the levels, or -1."""
        places = {level_key(level, self.exact): place for place, level in enumerate(self.levels)}
        return np.fromiter(map(cache(lambda cell: places.get(level_key(cell, self.exact), -1)), cells), int, len(cells))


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
class Design:
    layout: Layout
    numbers: list[Number]
    categories: list[Category]
    degree: int
    intercept: bool
    missing: str | None  # data.missing

    def __post_init__(self) -> None:
        self.filler: Filler | None = None  # no field, since it is saved with the weights and not in model.json

    @classmethod
    def from_saved(cls, saved: dict[str, Any], weights: Weights) -> "Design":
        numbers, categories = [Number(**n) for n in saved["numbers"]], [Category(**c) for c in saved["categories"]]
        design = replace(cls(**saved), layout=Layout(**saved["layout"]), numbers=numbers, categories=categories)
        design.filler = Filler.from_arrays(weights)
        return design

    def term_names(self) -> list[str]:
        powers = ["", *(f"^{power}" for power in range(2, self.degree + 1))]
        levels = [f"{each.name}={level}" for each in self.categories for level in each.levels[each.has_reference :]]
        return [number.name + power for number in self.numbers for power in powers] + levels

    def terms(self, numbers: np.ndarray, words: np.ndarray) -> np.ndarray:
        """(rows, terms) in float64, from the cells of the numeric and the worded features."""
        if self.filler is None:
            medians = [number.median for number in self.numbers]
            return self.unfilled_terms(np.where(np.isnan(numbers), medians, numbers), words)
        terms = self.unfilled_terms(numbers, words)
        self.filler.fill(terms)
        return terms

    def unfilled_terms(self, numbers: np.ndarray, words: np.ndarray) -> np.ndarray:
        terms, start = np.empty((len(numbers), len(self.term_names()))), 0
        for number, x in zip(self.numbers, numbers.T, strict=True):
            offset, divisor = number.first_term(self.intercept)
            powers = np.vander((x - number.centre) / number.scale, self.degree, increasing=True)
            terms[:, start : start + self.degree] = powers * ((x - offset) / divisor)[:, None]
            start += self.degree
        for category, cells in zip(self.categories, words.T, strict=True):
            one_hot = np.vstack([np.eye(len(category.levels)), category.shares])[:, category.has_reference :]
            terms[:, start : start + one_hot.shape[1]] = one_hot[category.codes(cells)]  # -1 takes the shares
            start += one_hot.shape[1]
        return terms

    def to_data_units(self) -> np.ndarray:
        """The matrix from (bias, weights of the terms) to (intercept, coefficients of the plain powers and levels)."""
        matrix = np.eye(1 + len(self.term_names()))
        for index, number in enumerate(self.numbers):
            own = 1 + index * self.degree + np.arange(self.degree)
            offset, divisor = number.first_term(self.intercept)
            term = np.array([-offset, 1]) / divisor
            for column in own:
                matrix[[0, *own], column] = np.pad(term, (0, self.degree + 1 - len(term)))
                term = polynomial.polymul(term, np.array([-number.centre, 1]) / number.scale)
        return matrix
