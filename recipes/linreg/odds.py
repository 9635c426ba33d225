"""A logistic fit as odds ratios, with those that separation leaves without an estimate named."""

from itertools import compress, product
from typing import NamedTuple

import numpy as np
import scipy  # it loads each of its parts on first use, so `predict` starts sooner

from trainbook.common.console import listing
from trainbook.common.data.dataset import Data
from trainbook.common.training.checkpoint import Weights

from .config import Errors
from .effects import TERMS_PRINTED, Findings, as_text
from .likelihood import FLAT, SETTLED, Likelihood
from .uncertainty import NORMAL, Coefficient, Dependence, Uncertainty, coefficient_table

IMPOSSIBLE = 10 * SETTLED  # a probability that the loop would have gone on lowering for ever, if it is separated


class OddsRatio(NamedTuple):
    """A row of coefficients.csv. The coefficient is in log odds of `label` against the first class."""

    label: str
    term: str
    coefficient: float | None  # None if the term is separated
    standard_error: float | None
    z: float | None
    p: float | None
    low: float | None
    high: float | None
    odds_ratio: float | None
    odds_ratio_low: float | None
    odds_ratio_high: float | None


class LogisticFit:
    """Under separation, the likelihood only rises as some weights grow, and the rows that they concern become certain.

    Such rows tell nothing more. The directions in which the other rows leave the loss flat are the separated ones.
    """

    def __init__(self, data: Data, weights: Weights) -> None:
        likelihood = Likelihood(data)
        inputs = data.rows.inputs[data.split.train]
        row_weights = likelihood.row_weights[:, None]
        self.weights = np.column_stack([weights["bias"], weights["weight"]])[1:].ravel()
        self.reference, *self.labels = list[str](data.task.classes)
        self.terms = list(product(self.labels, data.spec.coefficient_names))
        is_own = likelihood.y[:, None] == np.arange(data.task.outputs)
        probabilities = scipy.special.softmax(data.spec.terms(inputs) @ weights["weight"].T + weights["bias"], axis=1)
        possible = probabilities * (is_own | (probabilities * row_weights > IMPOSSIBLE))
        in_doubt = possible[(possible > 0).sum(axis=1) > 1]
        self.apart = list(compress(data.task.classes, ~in_doubt.any(axis=0)))  # classes that are never in doubt
        sizes, directions = np.linalg.eigh(likelihood.hessian(possible / possible.sum(axis=1, keepdims=True)))
        self.separated = directions[:, sizes <= FLAT]
        self.to_terms = np.kron(np.eye(len(self.labels)), likelihood.whitening.to_terms()[:, likelihood.fitted])

        others = directions[:, sizes > FLAT]
        information = others.T @ likelihood.hessian(probabilities) @ others * len(inputs)
        root = np.linalg.solve(np.linalg.cholesky(information), others.T).T  # root @ root.T is the covariance
        x = likelihood.x[:, likelihood.fitted]
        errors = ((is_own - probabilities) * row_weights).T[1:]
        self.distance = np.linalg.norm((errors @ x).ravel() @ root)  # from the maximum, in standard errors

        dependence = Dependence.of(data.rows.store, data.split.train, data.config)
        freedom = len(x) - root.shape[1]
        self.uncertainty = None
        if dependence.kind == Errors.ordinary:  # as in R, a weight then counts as so many rows
            self.uncertainty = Uncertainty(self.to_terms @ root / np.sqrt(inputs.weights.mean()), 0, NORMAL, NORMAL)
        elif freedom > 0 and not dependence.is_one_cluster():
            self.uncertainty = Uncertainty.sandwich(
                bread=self.to_terms @ root @ root.T,
                x=np.tile(x, len(self.labels)),
                errors=errors,
                residuals=errors,
                dependence=dependence,
                freedom=freedom if dependence.kind == Errors.clustered else NORMAL,
            )

    def table(self, combinations: np.ndarray) -> list[Coefficient]:
        """`combinations @ (bias, weights)` for each class but the first. A separated one is NaN."""
        combinations = np.kron(np.eye(len(self.labels)), combinations)
        of_whitened = combinations @ self.to_terms
        sizes = np.abs(of_whitened).max(axis=1)
        is_separated = np.abs(of_whitened @ self.separated).max(axis=1, initial=0) > 1e-6 * sizes
        names = [f"{label}: {term}" if len(self.labels) > 1 else term for label, term in self.terms]
        table = coefficient_table(names, combinations, self.weights, self.uncertainty, fitted=sizes)
        return [Coefficient(row.term, np.nan) if lost else row for row, lost in zip(table, is_separated, strict=True)]


def explain_odds(data: Data, weights: Weights) -> Findings:
    fit = LogisticFit(data, weights)
    table = fit.table(data.spec.to_data_units())
    remarks = []
    if fit.apart:
        remarks.append(
            f"Perfect separation: the features tell every training row of {listing(fit.apart)} from the other classes. "
            "Odds of or against such a class have no estimate and are left blank, and its probabilities are too sure. "
            "Drop any feature that gives the class away, or add rows."
        )
    elif separated := [row.term for row in table if np.isnan(row.coefficient)]:
        remarks.append(
            f"Quasi-complete separation, so these have no estimate and are left blank: {listing(separated, 30)}. "
            "They rule a class in or out for some rows, whose probabilities are too sure. Merge rare values, or see "
            "data.drop. The other estimates hold."
        )
    if fit.distance**2 > IMPOSSIBLE:
        remarks.append(
            f"The loop stopped short of the maximum likelihood, by {fit.distance:.2g} standard errors, so separation "
            "may have gone unnoticed. The default train.epochs and train.lr give the exact fit."
        )

    odds_of = f"the odds of {fit.labels[0] if len(fit.labels) == 1 else 'each class'} against {fit.reference}"
    lines = [f"One unit of each term multiplies {odds_of} by (with the 95% interval):"]
    width = max(len(row.term) for row in table[:TERMS_PRINTED])
    for row in (as_text(row, is_odds=True) for row in table[:TERMS_PRINTED]):
        lines.append(f"  {row.term:{width}}  {row.estimate:9}  {row.interval}".rstrip())
    if len(table) > TERMS_PRINTED:
        lines.append(f"  ... and {len(table) - TERMS_PRINTED:,} more terms, in coefficients.csv")
    return Findings(
        summary="\n".join(lines),
        subject=odds_of,
        csv=list(map(odds_ratio, fit.terms, table)),
        table=table,
        effects=fit.table(data.spec.whitening.steps),
        uncertainty=fit.uncertainty,
        remarks=remarks,
    )


def odds_ratio(label_and_term: tuple[str, str], row: Coefficient) -> OddsRatio:
    with np.errstate(over="ignore"):
        ratios = np.exp(np.array([row.coefficient, row.low, row.high], float))
    numbers = [None if value is None or np.isnan(value) else float(value) for value in (*row[1:], *ratios)]
    return OddsRatio(*label_and_term, *numbers)
