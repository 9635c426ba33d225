"""A fit in the data's own units: its equation, its table of coefficients, and what to know before using them."""

import numpy as np

from trainbook.common.data.dataset import Data
from trainbook.common.errors import require
from trainbook.common.recipe import Explanation
from trainbook.common.tasks.regression import root_mean_square
from trainbook.common.training.checkpoint import Weights

from .design import Design
from .diagnostics import Diagnostics
from .uncertainty import Coefficient, describe_errors

CONVERGED = 1e-7  # of the target's spread
TERMS_PRINTED = 60


def explain(data: Data, weights: Weights) -> Explanation:
    """What the saved model is: lines for the terminal, coefficients.csv, and the values for report.html."""
    design = data.spec
    rows = data.split.train
    y = design.response(data.truth[rows])
    y_spread = root_mean_square(y - y.mean() * design.intercept)
    with np.errstate(all="ignore"):
        to_units = design.to_data_units()
        coefficients = to_units @ np.append(weights["bias"], weights["weight"])
        # The size at which each coefficient would account for the whole spread of the target.
        sizes = np.hypot.reduce(np.abs(to_units @ design.whitening.to_terms() * y_spread), axis=1)
    require(
        np.isfinite(sizes).all() and np.abs(to_units.diagonal()).min() > 1e-300,
        "A coefficient is too large or too small for float64. Change the data's units, or lower model.degree.",
    )
    table = list(map(Coefficient, ["intercept", *design.term_names], coefficients.tolist()))
    if design.uncertainty:
        errors = design.uncertainty.standard_errors(to_units).tolist()
        for place in np.flatnonzero(sizes):  # which leaves out the collinear terms
            table[place] = table[place].with_error(errors[place], design.uncertainty)
    table = table if design.intercept else table[1:]
    rounded = np.where(np.abs(coefficients) > 1e-14 * sizes, coefficients, 0)  # 0, and not 3e-15
    equation = equation_text(design, data.rows.target_name, rounded)

    diagnostics = Diagnostics(data, weights)
    remarks = data.rows.store.leaks + design.whitening.notices(design.term_names, len(rows))
    rounding = 1e-14 * (np.abs(weights["weight"]).sum() + abs(weights["bias"][0]))
    if diagnostics.distance > CONVERGED * y_spread + rounding:
        remarks.append(
            f"The loop stopped short of least squares: its fitted values are off by {diagnostics.distance:.3g} "
            "(root mean square). The default train.batch_size, train.epochs and train.lr give the exact fit."
        )
    story = describe_fit(data)
    about_errors = describe_errors(data)
    values = {
        "story": story,
        "equation": equation,
        "errors": about_errors,
        "remarks": remarks,
        "coefficients": table,
        "design": design,
        "left_out": data.rows.store.roles.left_out,
        "residual_plot": diagnostics.residual_plot(),
        "leverage_plot": diagnostics.leverage_plot(),
    }
    lines = ["", story, equation, about_errors, *remarks, ""]
    return Explanation(lines, tables={"coefficients.csv": table}, values=values)


def describe_fit(data: Data) -> str:
    design = data.spec
    rows = len(data.split.train)
    story = f"The saved model is this fit, to {rows:,} rows."
    if len(data.split.test):
        story += " It never saw your test set."
    elif data.split.left_out or (data.config.data.test_fraction and rows > 2):
        story = f"After scoring, it was refitted on all {rows:,} rows. The saved model is this refit."
    if design.weight_column:
        story += f" The fit is weighted by {design.weight_column}, and the scores are not."
    if design.log_target:
        story += f" Predictions and scores are in the units of {data.rows.target_name}, and estimate its median."
    return story


def equation_text(design: Design, target: str | list[str], coefficients: np.ndarray) -> str:
    powers = design.power_count
    names = design.term_names[:powers] + [f"[{name}]" for name in design.term_names[powers:]]
    parts = [f"{coefficients[0]:.10g}"] if design.intercept else []
    for name, value in zip(names, coefficients[1:], strict=True):
        sign = "-" if value < 0 else "+"
        parts.append(f"{sign} {abs(value):.10g} * {name}" if parts else f"{value:.10g} * {name}")
    if len(parts) > TERMS_PRINTED:
        parts[TERMS_PRINTED:] = [f"... and {len(parts) - TERMS_PRINTED:,} more terms, in coefficients.csv"]
    left = f"log({target})" if design.log_target else target
    return f"{left} = " + (" " if len(parts) < 4 else "\n    ").join(parts)
