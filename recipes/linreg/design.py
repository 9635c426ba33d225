"""The design matrix: how a row's cells become the terms that the dense layer weighs. It is saved as model.json."""

from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product
from typing import Any

import numpy as np
from numpy.polynomial import polynomial

from trainbook.common.data.table.encoding import FeatureRows
from trainbook.common.data.table.spec import TableSpec
from trainbook.common.training.checkpoint import Weights

from .config import Config
from .filling import Filler
from .uncertainty import Uncertainty
from .whitening import Whitening, chunks

LARGEST_LOG = 700  # a little more, and exp overflows
CELLS_AT_ONCE = 100_000  # few enough to stay in the processor's cache


@dataclass(kw_only=True)
class Design(TableSpec):
    """The terms are each number's powers, then each category's levels, and then the products.

    The powers are those of u = (x - centre) / scale, which runs from -1 to 1. They span the same curves as powers of x,
    and those of a year or a timestamp would be alike to the last digit.
    """

    degree: int
    intercept: bool
    products: list[list[str]]  # pairs of features
    log_target: bool
    is_logistic: bool = False

    def __post_init__(self) -> None:
        self.filler: Filler | None = None  # saved beside the weights. Without one, a missing number is its median
        self.uncertainty: Uncertainty | None = None  # saved beside the weights, if there were rows enough
        self.whitening: Whitening | None = None  # only training needs it

    @property
    def power_count(self) -> int:
        return len(self.numbers) * self.degree

    @cached_property
    def term_names(self) -> list[str]:
        powers = ["", *(f"^{power}" for power in range(2, self.degree + 1))]
        names = [number.label + power for number in self.numbers for power in powers]
        names += [f"{each.name}={level}" for each in self.categories for level in each.levels[each.has_reference :]]
        return names + [f"{names[left]}:{names[right]}" for left, right in self.factors]

    @property
    def coefficient_names(self) -> list[str]:
        return ["intercept"] * self.intercept + self.term_names

    @cached_property
    def factors(self) -> np.ndarray:
        """(products, 2): the terms that are multiplied. A number gives its first power, and a category its levels."""
        places = {number.name: [index * self.degree] for index, number in enumerate(self.numbers)}
        end = self.power_count
        for category in self.categories:
            end += len(category.levels) - category.has_reference
            places[category.name] = list(range(end - len(category.levels) + 1, end))  # all but the first level
        pairs = [pair for left, right in self.products for pair in product(places[left], places[right])]
        return np.array(pairs, np.int64).reshape(-1, 2)

    def first_terms(self) -> list[tuple[float, float]]:
        """(offset, divisor) of each number's first term, which each further power multiplies by u.

        Without an intercept, the term must be 0 where x is.
        """
        return [(n.centre, n.scale) if self.intercept else (0.0, abs(n.centre) + n.scale) for n in self.numbers]

    def noun(self) -> str:
        return "logistic model" if self.is_logistic else "linear model"

    def encode(self, inputs: list[FeatureRows]) -> np.ndarray:
        return self.terms(FeatureRows.stack(inputs))

    def values(self, rows: FeatureRows) -> np.ndarray:
        """Each row's numbers, and then the codes of its categories."""
        return np.column_stack([rows.numbers, self.codes(rows)])

    def terms(self, rows: FeatureRows) -> np.ndarray:
        """(rows, terms) in float64."""
        terms = np.empty((len(rows), len(self.term_names)))
        for chunk in chunks(len(rows), CELLS_AT_ONCE // len(self.term_names)):
            terms[chunk] = self.terms_of(self.values(rows[chunk]))
        return terms

    def terms_of(self, values: Any, xp: Any = np) -> Any:
        """The terms for some `values`. The ONNX export runs this too, with torch for `xp`."""
        if not self.filler:
            medians = [number.median for number in self.numbers] + [-1] * len(self.categories)
            values = xp.where(xp.isnan(values), xp.asarray(medians, dtype=xp.float64), values)
        main = self.main_terms(values, xp)
        if self.filler:
            main = self.filler.filled(main, xp)
        left, right = self.factors.T.tolist()
        return xp.concatenate([main, main[:, left] * main[:, right]], 1) if left else main

    def main_terms(self, values: Any, xp: Any = np) -> Any:
        """The powers and the levels, with NaN for the powers of a missing number."""
        doubles = partial(xp.asarray, dtype=xp.float64)  # the exporter would round a plain Python number to float32
        parts = []
        if self.numbers:
            logged, centre, scale = doubles([(each.log, each.centre, each.scale) for each in self.numbers]).T
            offset, divisor = doubles(self.first_terms()).T
            x = values[:, : len(self.numbers)]
            x = xp.where(logged > 0, xp.log(xp.where(logged > 0, x, 1)), x)
            powers = [(x - offset) / divisor]
            while len(powers) < self.degree:
                powers.append(powers[-1] * ((x - centre) / scale))
            parts.append(xp.stack(powers, 2).reshape(-1, self.power_count))
        parts += [each.one_hot(values[:, [place]], xp) for place, each in enumerate(self.categories, len(self.numbers))]
        return xp.concatenate(parts, 1)

    def response(self, targets: np.ndarray) -> np.ndarray:
        """What the dense layer is fitted to."""
        return np.log(targets) if self.log_target else targets

    def decode(self, outputs: Any, xp: Any = np) -> Any:
        """The inverse of `response`. The exp of a mean logarithm estimates the target's median, and not its mean."""
        return xp.exp(outputs.clip(-LARGEST_LOG, LARGEST_LOG)) if self.log_target else outputs

    def extra_columns(
        self, inputs: list[FeatureRows], predictions: np.ndarray, config: Config
    ) -> dict[str, np.ndarray]:
        """The prediction interval. It is blank where a feature is unknown, since it would be too narrow there."""
        if not (config.interval and self.uncertainty):
            return {}
        if not inputs:
            return {"low": predictions, "high": predictions}
        rows = FeatureRows.stack(inputs)
        middle = self.response(predictions)
        margin = self.uncertainty.prediction_margin(self.terms(rows), rows.weights, config.interval)
        margin[np.isnan(rows.numbers).any(axis=1) | (self.codes(rows) < 0).any(axis=1)] = np.nan
        return {"low": self.decode(middle - margin), "high": self.decode(middle + margin)}

    def to_data_units(self) -> np.ndarray:
        """The matrix from (bias, weights of the terms) to the coefficients in the data's units.

        Each column writes out one term as a sum of 1 and the plain powers, levels and products.
        """
        matrix = np.eye(1 + len(self.term_names))
        for index, (offset, divisor) in enumerate(self.first_terms()):
            number = self.numbers[index]
            own = 1 + index * self.degree + np.arange(self.degree)
            term = np.array([-offset, 1]) / divisor
            for column in own:
                matrix[[0, *own], column] = np.pad(term, (0, self.degree + 1 - len(term)))
                term = polynomial.polymul(term, np.array([-number.centre, 1]) / number.scale)
        for place, (x, z) in enumerate(1 + self.factors, len(matrix) - len(self.factors)):
            # (a + bx)(c + dz) = ac + ad z + bc x + bd xz
            matrix[[0, z, x, place], place] = np.outer(matrix[[0, x], x], matrix[[0, z], z]).ravel()
        return matrix[not self.intercept :]

    def arrays(self) -> Weights:
        return (self.filler.arrays() if self.filler else {}) | (self.uncertainty.arrays() if self.uncertainty else {})

    def load_arrays(self, saved: Weights) -> None:
        self.filler = Filler.from_arrays(saved)
        self.uncertainty = Uncertainty.from_arrays(saved)
