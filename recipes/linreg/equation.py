"""A fit in the data's own units: its coefficients, their standard errors, and what to know before using them."""

from dataclasses import dataclass

import numpy as np

from trainbook.common.console import listing
from trainbook.common.errors import require
from trainbook.common.tasks.scores import root_mean_square
from trainbook.common.training.checkpoint import Weights

from .design import Design
from .whitening import COLLINEAR, NEARLY_COLLINEAR, Whitened

CONVERGED = 1e-7  # of the target's spread
TERMS_PRINTED = 60


@dataclass
class Equation:
    target: str
    rows: list[tuple[str, float, float | None]]  # term, coefficient, standard error
    lines: list[str]  # the right-hand side, a term on each

    def text(self) -> str:
        rest = len(self.lines) - TERMS_PRINTED
        lines = self.lines[:TERMS_PRINTED]
        if rest > 0:
            lines.append(f"... and {rest:,} more terms, in coefficients.csv")
        return f"{self.target} = " + (" " if len(lines) < 4 else "\n    ").join(lines)


def equation(design: Design, data: Whitened, weights: Weights, has_filled_rows: bool) -> Equation:
    """`weights` are the loop's. On whitened terms their errors are independent and equal, so they map back simply.

    A row with a filled value has a larger error than the others, so with such rows the standard errors are robust.
    """
    with np.errstate(all="ignore"):
        to_units, mapped = design.to_data_units(), data.map_back(weights)
        coefficients = to_units @ np.append(mapped["bias"], mapped["weight"])
        sensitivities = np.hypot.reduce(np.abs(to_units @ data.to_terms()), axis=1)
    require(
        np.isfinite(sensitivities).all() and np.abs(to_units.diagonal()).min() > 1e-300,
        "A coefficient is too large or too small for float64. Change the data's units, or lower model.degree.",
    )
    freedom = len(data) - len(data.kept) - data.intercept
    noise = root_mean_square(data.residuals(weights)) / np.sqrt(max(freedom, 1))
    errors = noise * sensitivities
    if has_filled_rows:
        spread = data.robust_spread(weights) / np.sqrt(max(freedom, 1))
        errors = np.hypot.reduce(np.abs(to_units @ data.to_terms() @ spread), axis=1)
    names = ["intercept", *design.term_names()]
    rows: list[tuple[str, float, float | None]] = []
    lines: list[str] = []
    for place in range(not design.intercept, len(names)):
        value, sensitivity = float(coefficients[place]), float(sensitivities[place])
        rows.append((names[place], value, float(errors[place]) if freedom > 0 and sensitivity else None))
        value = value if abs(value) > 1e-14 * sensitivity else 0.0  # 0, and not its rounding, such as 3e-15
        sign = "- " if value < 0 else "+ "
        term = f"[{names[place]}]" if place > len(design.numbers) * design.degree else names[place]
        number = f"{sign}{abs(value):.10g}" if lines else f"{value:.10g}"
        lines.append(f"{number} * {term}" if place else number)
    return Equation(design.layout.target, rows, lines)


def notices(design: Design, data: Whitened, weights: Weights) -> list[str]:
    names, found = np.array(design.term_names(), object), []
    if len(names) + data.intercept > len(data):
        found.append(
            f"There are more terms ({len(names) + data.intercept:,}) than rows ({len(data):,}), so many equations fit "
            "equally well, and this one may predict badly. Choose fewer columns with data.features."
        )
    if len(dropped := names[data.unexplained <= COLLINEAR]):
        found.append(f"Collinear with earlier terms, and so left at 0: {listing(dropped)}.")
    if len(shaky := names[(data.unexplained > COLLINEAR) & (data.unexplained < NEARLY_COLLINEAR)]):
        found.append(f"Nearly collinear with earlier terms, so the coefficients are fragile: {listing(shaky)}.")
    if (distance := data.distance(weights)) > CONVERGED:
        found.append(
            f"The loop stopped short of least squares: its fitted values are off by {distance * data.y_scale:.3g} "
            "(root mean square). The default train.batch_size, train.epochs and train.lr give the exact fit."
        )
    return found
