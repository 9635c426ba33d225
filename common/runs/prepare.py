"""From the user's files to what a training loop gets: read, split, and learn the preprocessing."""

from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..config.settings import Settings
from ..console import say
from ..data.dataset import Data, Rows
from ..data.folds import draw_folds
from ..data.settings import Order
from ..data.splits import Split, Subset
from ..errors import require
from ..recipe import Recipe
from ..tasks import TASKS, Regression, task_class
from .earlier import EarlierRun


def load_data(recipe: Recipe, config: Settings, data: Path, test_data: Path | None = None) -> Data:
    """Read, split and prepare, and say what was found."""
    rows = recipe.pipeline().read(config, data, test_data)
    split = draw_split(recipe, rows, config)
    fold_splits(rows, split, config)
    return prepare_data(recipe, rows, split, config)


def draw_split(recipe: Recipe, rows: Rows, config: Settings) -> Split:
    """The function that draws it gets a config whose seed is the split's."""
    own, seeded = recipe.pipeline().split, replace(config, seed=config.split_seed())
    require(
        own or not getattr(config.data, "group", None) or rows.arrangement.groups is not None,
        "data.group has no effect here: the recipe's `read` must put the groups in Rows.arrangement.",
    )
    split = (own or TASKS[recipe.task_for(config)].split)(rows, seeded)
    if split.times is None and getattr(config.data, "split", None) == Order.ordered:
        split.times = np.arange(len(rows.given))
    require(
        len(split.validation) or not config.train.patience,
        "train.patience watches the validation score, and this run has no validation rows.",
    )
    for line in split.describe():
        say(line)
    return split


def fold_splits(rows: Rows, split: Split, config: Settings) -> list[Split]:
    if not (folds := config.data.folds):
        return []
    splits = draw_folds(split, rows.given, folds, config.data.validation_fraction, config.split_seed())
    how = "" if split.times is None else " Each is trained on earlier rows than it is tested on."
    say(f"Cross-validation: {folds} folds test {sum(len(each.test) for each in splits):,} rows.{how}")
    return splits


def prepare_data(recipe: Recipe, rows: Rows, split: Split, config: Settings, earlier: EarlierRun | None = None) -> Data:
    """The settings that depend on the data are resolved here, in a copy that cannot be changed afterwards."""
    config = deepcopy(config)
    task, truth = task_class(recipe.task_for(config), rows.target_name).fit(rows, split, config)
    if isinstance(task, Regression) and not recipe.standardise_target:
        task = Regression(task.target)
    spec = recipe.pipeline().prepare(rows, split, task.outputs, config)
    if earlier:
        spec, task = earlier.continued(spec, task, rows.inputs[split.train[0]])
    config.freeze()
    return Data(rows, split, spec, task, config, truth)


def refit_split(rows: Rows, split: Split) -> Split:
    """Every usable row for training, but for those of a test set of the user's."""
    train = np.sort(np.concatenate([split.train, split.validation, split.test, np.array(split.held_back(), np.int64)]))
    return replace(split, train=train[rows.given[train] != Subset.test], validation=train[:0], test=train[:0])
