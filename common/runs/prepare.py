"""From the user's files to what a training loop gets: read, split, and learn the preprocessing."""

from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..config.settings import Settings
from ..console import say
from ..data.dataset import Data
from ..data.draws import Subset, draw_at_random
from ..data.folds import draw_folds
from ..data.reading import read_training_rows
from ..data.rows import Rows
from ..data.spec import Spec, TrainingSet
from ..data.splits import Split, split_rows
from ..errors import UserError, require
from ..recipe import Recipe
from ..tasks import TASKS
from .earlier import EarlierRun


def load_data(recipe: Recipe, config: Settings, data: Path, test_data: Path | None = None) -> Data:
    """Read, split and prepare, and say what was found."""
    rows = read_rows(recipe, config, data, test_data)
    preparation = Preparation(recipe, config, rows)
    split = preparation.draw_split()
    preparation.draw_folds(split)
    prepared = preparation.data(split, config)
    describe(prepared)
    return prepared


def read_rows(recipe: Recipe, config: Settings, data: Path, test_data: Path | None) -> Rows:
    return read_training_rows(recipe.pipeline().spec, config, recipe.task_for(config), data, test_data)


@dataclass
class Preparation:
    """Splits the rows, and makes the `Data` for a split: the run's own, a fold's or the refit's."""

    recipe: Recipe
    config: Settings  # as given
    rows: Rows
    earlier: EarlierRun | None = None  # the run that --init names
    resumed: Spec | None = None  # that of the checkpoint, on resuming

    def __post_init__(self) -> None:
        self.task_class = TASKS[self.recipe.task_for(self.config)]
        self.truth = self.task_class.read_truth(self.rows)

    def draw_split(self) -> Split:
        try:
            split = split_rows(
                relations=self.rows.relations,
                strata=self.truth.strata,
                given=self.rows.given,
                unusable=self.truth.unusable | self.rows.unusable,
                settings=self.rows.examples.query.settings,
                seed=self.config.split_seed(),
                date_column=self.rows.examples.date_column,
                draw=self.recipe.pipeline().draw or draw_at_random,
                label_sets=self.truth.label_sets,
                keeps_repeats=self.rows.store.keeps_repeats,
            )
        except UserError as error:
            raise UserError(f"{error}{self.rows.store.split_advice}") from None
        if self.earlier:
            split = self.earlier.without_known_rows(self.rows, self.truth.values, split, self.config)
        require(
            len(split.validation) or not self.config.train.patience,
            "train.patience watches the validation score, and this run has no validation rows.",
        )
        return split.choosing_by_new_rows()

    def draw_folds(self, split: Split) -> list[Split]:
        """Say what the split is, and give one for each fold of a cross-validation, if the run has one."""
        for line in split.describe():
            say(line)
        settings = self.config.data
        if not settings.folds:
            return []
        folds = draw_folds(
            split,
            strata=self.truth.strata,
            given=self.rows.given,
            folds=settings.folds,
            validation_fraction=settings.validation_fraction,
            seed=self.config.split_seed(),
        )
        how = "" if split.times is None else " Each is trained on earlier rows than it is tested on."
        say(f"Cross-validation: {len(folds)} folds test {sum(len(fold.test) for fold in folds):,} rows.{how}")
        return folds

    def data(self, split: Split, config: Settings) -> Data:
        """Fit the task and the spec. Settings that depend on the data are resolved in a copy, which is then frozen."""
        config = deepcopy(config)
        task = self.task_class.fit(self.rows, self.truth, split.train, config)
        if not self.recipe.standardise_target:
            task = task.unscaled()
        earlier_spec = self.earlier.spec if self.earlier else self.resumed
        training = TrainingSet(self.rows, split, config, task.outputs, earlier_spec, task, self.truth.values)
        spec = self.recipe.pipeline().spec.fit(training)
        spec.columns = self.rows.examples.layout
        if self.earlier:
            spec, task = self.earlier.continued(spec, task, self.rows.inputs[split.train[0]])
        config.freeze()
        return Data(self.rows, split, spec, task, config, self.truth.values)


def describe(data: Data) -> None:
    for line in data.task.describe(data.rows, data.truth, data.split):
        say(line)


def refit_split(rows: Rows, split: Split) -> Split:
    """Every usable row for training, but for those of a test set of the user's."""
    usable = np.union1d(split.used, split.left_out).astype(np.int64)
    none = usable[:0]
    return replace(split, train=usable[rows.given[usable] != Subset.test], validation=none, familiar=none, test=none)
