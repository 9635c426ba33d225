"""A fit in the data's own units: its coefficients, their standard errors, and what to know before using them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from trainbook.common.console import listing
from trainbook.common.data.dataset import Data
from trainbook.common.errors import require
from trainbook.common.runs.csv_out import write_csv
from trainbook.common.runs.report import Explanation
from trainbook.common.tasks import plots
from trainbook.common.tasks.regression import root_mean_square
from trainbook.common.training.checkpoint import Weights

from .design import Design, Features
from .whitening import COLLINEAR, Whitening, chunks, qr_triangle

NEARLY_COLLINEAR = 1e-6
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


def explain(data: Data, weights: Weights, folder: Path) -> Explanation:
    """Write coefficients.csv, and say what the saved model is."""
    design, rows, y = data.spec, data.split.train, data.truth[data.split.train]
    residuals, gradient = np.empty(len(rows)), np.zeros(len(design.term_names))
    for chunk in chunks(len(rows)):
        terms = design.terms(data.rows.inputs[rows[chunk]])
        residuals[chunk] = y[chunk] - terms @ weights["weight"][0] - weights["bias"]
        gradient += residuals[chunk] @ design.whitening.apply(terms) / len(rows)
    fitted = equation(data, weights, residuals)
    write_csv(folder / "coefficients.csv", ["term", "coefficient", "standard_error"], fitted.rows)

    remarks = data.rows.leaks + collinearity_notices(design.term_names, design.whitening, len(rows))
    distance = np.hypot.reduce([residuals.mean() * design.intercept, *gradient])  # from the best fitted values
    rounding = 1e-14 * (np.abs(weights["weight"]).sum() + abs(weights["bias"][0]))
    if distance > CONVERGED * root_mean_square(y - y.mean() * design.intercept) + rounding:
        remarks.append(
            f"The loop stopped short of least squares: its fitted values are off by {distance:.3g} "
            "(root mean square). The default train.batch_size, train.epochs and train.lr give the exact fit."
        )
    story = f"The saved model is this fit, to {len(rows):,} rows."
    if len(data.split.test):
        story += " It never saw your test set."
    elif data.split.held_back() or (data.config.data.test_fraction and len(rows) > 2):
        story = f"After scoring, it was refitted on all {len(rows):,} rows. The saved model is this refit."
    values = {"equation": fitted, "story": story, "remarks": remarks, "design": design, "left_out": data.rows.left_out}
    values["saved_plot"] = fit_plot(data, weights, residuals)
    return Explanation(["", story, fitted.text(), *remarks, ""], values)


def equation(data: Data, weights: Weights, residuals: np.ndarray) -> Equation:
    """On whitened terms the weights' errors are independent and equal, so they map to the data's units simply."""
    design, y = data.spec, data.truth[data.split.train]
    with np.errstate(all="ignore"):
        to_units = design.to_data_units()
        coefficients = to_units @ np.append(weights["bias"], weights["weight"])
        from_whitened = to_units @ design.whitening.to_terms() * root_mean_square(y - y.mean() * design.intercept)
        sensitivities = np.hypot.reduce(np.abs(from_whitened), axis=1)
    require(
        np.isfinite(sensitivities).all() and np.abs(to_units.diagonal()).min() > 1e-300,
        "A coefficient is too large or too small for float64. Change the data's units, or lower model.degree.",
    )
    freedom = len(y) - len(design.whitening.kept) - design.intercept
    noise = residuals / root_mean_square(y - y.mean() * design.intercept) / np.sqrt(max(freedom, 1))
    errors = root_mean_square(noise) * sensitivities
    if np.isnan(data.rows.inputs.numbers).any(axis=1)[data.split.train].any():  # a filled row has a larger error
        errors = np.hypot.reduce(np.abs(from_whitened @ robust_spread(data, noise)), axis=1)
    names = ["intercept", *design.term_names]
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


def robust_spread(data: Data, noise: np.ndarray) -> np.ndarray:
    """A matrix S for which S @ S.T is White's covariance of the (bias, weights) for the whitened terms."""
    design, rows = data.spec, data.split.train

    def gradients(chunk: slice) -> np.ndarray:
        x = design.whitening.apply(design.terms(data.rows.inputs[rows[chunk]]))
        return noise[chunk, None] * np.column_stack([np.ones(len(x)), x])

    return qr_triangle(map(gradients, chunks(len(rows)))).T / np.sqrt(len(rows))


def collinearity_notices(term_names: list[str], whitening: Whitening, rows: int) -> list[str]:
    names, unexplained, found = np.array(term_names, object), whitening.unexplained, []
    if (terms := len(names) + whitening.intercept) > rows:
        found.append(
            f"There are more terms ({terms:,}) than rows ({rows:,}), so many equations fit "
            "equally well, and this one may predict badly. Choose fewer columns with data.features."
        )
    if len(dropped := names[unexplained <= COLLINEAR]):
        found.append(f"Collinear with earlier terms, and so left at 0: {listing(dropped)}.")
    if len(fragile := names[(unexplained > COLLINEAR) & (unexplained < NEARLY_COLLINEAR)]):
        found.append(f"Nearly collinear with earlier terms, so the coefficients are fragile: {listing(fragile)}.")
    return found


def fit_plot(data: Data, weights: Weights, residuals: np.ndarray) -> str:
    """The saved fit over its own rows, as a curve if there is one feature; and its residuals in the file's order."""
    design: Design = data.spec
    points = plots.drawn_points(residuals)
    rows, line_colour = data.split.train[points], plots.COLOURS["training"]
    style = {"color": plots.COLOURS["validation"], **plots.dots(len(points))}
    figure, (fit_axes, residual_axes) = plots.new_figure(2, height=3.8)
    if len(design.numbers) == 1 and not design.categories:
        x = design.numbers[0].centre + design.numbers[0].scale * np.linspace(-1, 1, 200)
        terms = design.terms(Features(x[:, None], np.empty((200, 0), object)))
        fit_axes.plot(x, terms @ weights["weight"][0] + weights["bias"], color=line_colour)
        fit_axes.scatter(data.rows.inputs.numbers[rows, 0], data.truth[rows], **style)
        fit_axes.set(xlabel="feature", ylabel="target")
    else:
        fitted = data.truth[rows] - residuals[points]
        fit_axes.plot([fitted.min(), fitted.max()], [fitted.min(), fitted.max()], color=line_colour)
        fit_axes.scatter(fitted, data.truth[rows], **style)
        fit_axes.set(xlabel="fitted", ylabel="target")
    residual_axes.axhline(0, color=line_colour, linewidth=1)
    residual_axes.scatter(rows + 1, residuals[points], **style)
    residual_axes.set(xlabel="row", ylabel="residual: target - fitted")
    return plots.figure_address(figure)
