"""A linear fit in the data's own units: its equation, its coefficients, and whether the loop reached least squares."""

import numpy as np

from trainbook.common.data.dataset import Data
from trainbook.common.errors import require
from trainbook.common.tasks.regression import root_mean_square
from trainbook.common.training.checkpoint import Weights

from .design import Design
from .diagnostics import Diagnostics
from .effects import TERMS_PRINTED, Findings
from .uncertainty import coefficient_table

CONVERGED = 1e-7  # of the target's spread


def explain_line(data: Data, weights: Weights) -> Findings:
    design = data.spec
    rows = data.split.train
    y = design.response(data.truth[rows])
    y_spread = root_mean_square(y - y.mean() * design.intercept)
    of_terms = np.append(weights["bias"], weights["weight"])
    with np.errstate(all="ignore"):
        to_units = design.to_data_units()
        coefficients = to_units @ of_terms
        # The size at which each coefficient would account for the whole spread of the target.
        sizes = np.hypot.reduce(np.abs(to_units @ design.whitening.to_terms() * y_spread), axis=1)
    require(
        np.isfinite(sizes).all() and np.abs(to_units.diagonal(not design.intercept)).min() > 1e-300,
        "A coefficient is too large or too small for float64. Change the data's units, or lower model.degree.",
    )
    names = design.coefficient_names
    table = coefficient_table(names, to_units, of_terms, design.uncertainty, fitted=sizes)
    effects = coefficient_table(names, design.whitening.steps, of_terms, design.uncertainty, fitted=sizes)
    rounded = np.where(np.abs(coefficients) > 1e-14 * sizes, coefficients, 0)  # 0, and not 3e-15
    subject = f"log({data.rows.target_name})" if design.log_target else str(data.rows.target_name)

    inputs = data.rows.inputs[rows]
    terms = design.terms(inputs)
    fitted = terms @ of_terms[1:] + of_terms[0]
    exact = Diagnostics(terms, y, inputs.weights, design.whitening)
    distance = np.hypot.reduce(np.sqrt(exact.shares) * (y - fitted) @ exact.x, initial=0)  # as a root mean square
    remarks = []
    rounding = 1e-14 * np.abs(of_terms).sum()
    if distance > CONVERGED * y_spread + rounding:
        remarks.append(
            f"The loop stopped short of least squares: its fitted values are off by {distance:.3g} "
            "(root mean square). The default train.batch_size, train.epochs and train.lr give the exact fit."
        )
    return Findings(
        summary=f"{subject} = {right_side(design, rounded)}",
        subject=subject,
        csv=table,
        table=table,
        effects=effects,
        uncertainty=design.uncertainty,
        remarks=remarks,
        plots=(exact.residual_plot(data, of_terms, fitted), exact.leverage_plot(data)),
    )


def right_side(design: Design, coefficients: np.ndarray) -> str:
    """Of the equation. A level or a product is in brackets."""
    factors = [""] * design.intercept
    factors += [
        f" * {name}" if place < design.power_count else f" * [{name}]" for place, name in enumerate(design.term_names)
    ]
    parts = [
        f"{'-' if value < 0 else '+'} {abs(value):.10g}{factor}"
        for value, factor in zip(coefficients, factors, strict=True)
    ]
    parts[0] = f"{coefficients[0]:.10g}{factors[0]}"
    if len(parts) > TERMS_PRINTED:
        parts[TERMS_PRINTED:] = [f"... and {len(parts) - TERMS_PRINTED:,} more terms, in coefficients.csv"]
    return (" " if len(parts) < 4 else "\n    ").join(parts)
