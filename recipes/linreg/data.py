"""What is learnt from the table before the loop: the design, how to fill and whiten it, and how sure the fit is."""

from typing import Self

import numpy as np

from trainbook.common.console import warn
from trainbook.common.data.spec import TrainingSet
from trainbook.common.data.table.features import Features
from trainbook.common.errors import require

from .config import Config
from .design import Design
from .diagnostics import Diagnostics
from .filling import CELLS_LEARNT, Filler
from .uncertainty import Dependence, Uncertainty
from .whitening import Whitening

MOST_LOGISTIC_STEPS = 100  # it stops when the loss does: after about 8, or 30 if the classes are separated
MAX_TERMS = 2000
MAX_CELLS = 200_000_000  # rows x terms; training holds about six float64 copies
NOTHING_VARIES = "No feature varies over the training rows. Add rows, or set data.test_fraction=0."


class Spec(Design):
    """The design, with the two hooks that make it from a table."""

    @classmethod
    def inputs(cls, config: Config, trained: Self | None) -> Features:
        features = super().inputs(config, trained)
        if not trained:
            features.logged = config.model.log
            features.keeps_constants = not config.model.intercept
        elif config.interval:
            require(not trained.is_logistic, "interval is for numbers, and this model predicts classes.")
            require(
                trained.uncertainty,
                "This run has no prediction intervals: it is from release 0.1.0, or it had too few rows. Train again.",
            )
            features.roles.weights = trained.weight_column
        return features

    @classmethod
    def fit(cls, data: TrainingSet) -> Self:
        rows = data.rows
        model = data.config.model
        require(not len(data.split.all_validation), "This recipe has no validation split. Move it out, or into train.")
        is_logistic = bool(data.task.classes)
        is_one_batch = data.config.train.batch_size >= len(rows.inputs)
        require(is_one_batch or not is_logistic, "A logistic fit takes all rows at once. Leave out train.batch_size.")
        if not data.config.train.epochs:
            # Over all rows, the first step arrives and the rest remove its rounding. Minibatches need many passes.
            data.config.train.epochs = MOST_LOGISTIC_STEPS if is_logistic else 4 if is_one_batch else 40
        products = cls.named_pairs(rows, model.products, "model.products")
        require_room(data, products)
        design = cls.fit_features(
            data,
            degree=model.degree,
            intercept=model.intercept,
            products=products,
            log_target=rows.target_name in rows.store.roles.logged,
            is_logistic=is_logistic,
        )
        for place, category in enumerate(design.categories):
            category.has_reference = model.intercept or place > 0  # otherwise the first keeps all its levels, as in R
        require(design.term_names, NOTHING_VARIES)

        inputs = rows.inputs[data.split.train]
        y = design.response(data.truth[data.split.train])
        if design.numbers:
            most = max(CELLS_LEARNT // len(design.term_names), 4 * len(design.term_names))  # enough for a covariance
            some = np.random.default_rng(0).permutation(len(y))[:most]
            design.filler = Filler.fit(design.main_terms(design.values(inputs[some])), y[some], design.power_count)
        terms = design.terms(inputs)
        design.whitening = Whitening(terms, inputs.weights, model.intercept)
        require(len(design.whitening.kept), NOTHING_VARIES)
        if not is_logistic:  # a logistic fit's errors depend on its weights, so they come after the loop
            design.uncertainty = Uncertainty.of_least_squares(
                Diagnostics(terms, y, inputs.weights, design.whitening),
                dependence=Dependence.of(rows.store, data.split.train, data.config),
                is_filled=np.isnan(inputs.numbers).any(axis=1),
            )
        if len(data.split.test):
            for notice in design.whitening.notices(design.term_names, len(y)):
                warn(f"In the scored fit: {notice}")
        return design


def require_room(data: TrainingSet, products: list[list[str]]) -> None:
    """Refuse a model that would not fit in memory. The levels are those of the whole table, as in the refit."""
    model = data.config.model
    rows = len(data.rows.inputs)
    levels = data.rows.store.roles.levels
    references = len(levels) if model.intercept else max(len(levels) - 1, 0)
    terms = len(data.rows.store.roles.numeric) * model.degree + sum(levels.values()) - references
    terms += sum((levels.get(left, 2) - 1) * (levels.get(right, 2) - 1) for left, right in products)
    terms *= max(data.task.outputs - 1, 1)  # each class but the first has them all
    require(
        terms <= MAX_TERMS and rows * terms <= MAX_CELLS,
        f"That makes {terms:,} terms on {rows:,} rows. The limits are {MAX_TERMS:,} terms, and {MAX_CELLS:,} for rows "
        "times terms. Leave columns out with data.drop, or lower model.degree.",
    )
