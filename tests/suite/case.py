"""One recipe as tests/test_recipes.py sees it: tables of its generated examples, and ways to read and train on them.

Each recipe has a tests/RECIPE/cases.py, which holds three things:

    SETTINGS      make a run take about a second, without the network. It must have at least two epochs.
    NAMED_BY      the setting that names the columns of the input.
    example(stem, rng, signal, nudge)
                  gives the cells of one input, by column. A file is written at `stem` with a suffix, and its cell is
                  its Path. `signal`, from 0 to 1, is to be predicted. A `nudge` of 1 gives a near-copy of what 0 gives.
"""

from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd

import trainbook
from trainbook.catalog import find_recipe
from trainbook.common.config.compose import compose_settings
from trainbook.common.config.settings import Device
from trainbook.common.data.settings import Task
from trainbook.common.training.backends import why_unusable

from ..helpers import load_data, missing_extras

CLASSES = ["low", "high"]
ROWS = 60


class Case:
    def __init__(self, name):
        self.name = name
        self.recipe = find_recipe(name)
        self.own = import_module(f"..{name}.cases", __package__)
        self.settings = ["device=cpu", "baseline.classical=false", *self.own.SETTINGS]
        config = compose_settings(self.recipe, self.settings)
        self.has_classes = self.recipe.task_for(config) == Task.classification
        self.has_validation = config.data.validation_fraction > 0
        self.target = "label" if self.has_classes else "target"

    def why_not_here(self):
        """Why the recipe cannot train on this machine, if it cannot."""
        if missing := missing_extras(self.name):
            return f"{missing[0]} is not installed"
        reasons = [why_unusable(backend, Device.cpu) for backend in self.recipe.backends]
        return reasons[0] if all(reasons) else None

    def inputs(self, folder, numbers=range(ROWS), nudge=0):
        """A frame of these examples' inputs. Their files are written under `folder`."""
        files = folder / f"{self.name}_files"
        files.mkdir(parents=True, exist_ok=True)
        rows = [
            self.own.example(
                files / f"item{number:03}{'n' * nudge}", np.random.default_rng(number), signal(number), nudge
            )
            for number in numbers
        ]
        return pd.DataFrame(rows)

    def examples(self, folder, numbers=range(ROWS), nudge=0):
        """The same, with the column to predict."""
        return self.inputs(folder, numbers, nudge).assign(**{self.target: self.truth(numbers)})

    def truth(self, numbers=range(ROWS)):
        return [CLASSES[number % 2] if self.has_classes else signal(number) for number in numbers]

    def load(self, source, *settings, test=None):
        return load_data(self.name, source, *self.settings, *settings, test=test)

    def train(self, source, out, *settings):
        return trainbook.train(self.name, source, *self.settings, *settings, out=out)


def signal(number):
    """Low for an even number and high for an odd one, and different for each."""
    return round(0.6 * (number % 2) + number * 37 % 401 / 1000, 3)


def file_columns(frame):
    return [name for name in frame if isinstance(frame[name].iloc[0], Path)]


def as_cells(frame, folder):
    """The frame as a table in `folder` would have it, with each path as text that starts from there."""
    paths = {name: [path.relative_to(folder).as_posix() for path in frame[name]] for name in file_columns(frame)}
    return frame.assign(**paths)


def save(frame, path):
    """Write a table in the format that its suffix names."""
    cells = as_cells(frame, path.parent)
    if path.suffix == ".jsonl":
        cells.to_json(path, orient="records", lines=True)
    elif path.suffix == ".parquet":
        cells.to_parquet(path, index=False)
    elif path.suffix == ".fits":
        columns = {name: np.array(cells[name].tolist()) for name in cells}
        import_module("astropy.table").Table(columns).write(path)
    else:
        cells.to_csv(path, index=False)
    return path
