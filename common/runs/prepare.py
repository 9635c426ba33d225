"""From the user's files to what a training loop gets: read, split, and learn the preprocessing."""

from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..config.settings import Settings
from ..console import say
from ..data.dataset import Data, Rows
from ..data.splits import Split, Subset
from ..recipe import Recipe
from ..tasks import TASKS, Regression


def load_data(recipe: Recipe, config: Settings, data: Path, test_data: Path | None = None) -> Data:
    """Read, split and prepare, and say what was found."""
    rows = recipe.pipeline().read(config, data, test_data)
    return prepare_data(recipe, rows, draw_split(recipe, rows, config), config)


def draw_split(recipe: Recipe, rows: Rows, config: Settings) -> Split:
    split = (recipe.pipeline().split or TASKS[recipe.task].split)(rows, config)
    for line in split.describe():
        say(line)
    return split


def prepare_data(recipe: Recipe, rows: Rows, split: Split, config: Settings) -> Data:
    """The settings that depend on the data are resolved here, in a copy that cannot be changed afterwards."""
    config = deepcopy(config)
    task, truth = TASKS[recipe.task].fit(rows, split, config)
    if isinstance(task, Regression) and not recipe.standardise_target:
        task = Regression(task.target)
    spec = recipe.pipeline().prepare(rows, split, task.outputs, config)
    config.freeze()
    return Data(rows, split, spec, task, config, truth)


def refit_split(rows: Rows, split: Split) -> Split:
    """Every usable row for training, but for those of a test set of the user's."""
    train = np.sort(np.concatenate([split.train, split.validation, split.test, np.array(split.held_back(), np.int64)]))
    return replace(split, train=train[rows.given[train] != Subset.test], validation=train[:0], test=train[:0])
