"""The story: load, split, baseline, fit, score, refit, report. And prediction, from the run folder alone."""

import shutil
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from trainbook.common.console import say_predicted
from trainbook.common.data.row_errors import stop_or_skip
from trainbook.common.data.table.sentinels import Sentinels
from trainbook.common.errors import Diverged, require
from trainbook.common.runs.csv_out import write_csv
from trainbook.common.runs.folder import RunFolder
from trainbook.common.runs.model import replay_probe, save_probe
from trainbook.common.runs.report import COLOURS, figure_address, new_figure
from trainbook.common.runs.results import finish
from trainbook.common.tasks.baselines import capped_sample
from trainbook.common.tasks.regression import dots, drawn_points, score_regression
from trainbook.common.tasks.scores import value_scores
from trainbook.common.training.backends import backend_module
from trainbook.common.training.checkpoint import Weights
from trainbook.common.training.run import Run

from . import dataset
from .config import ROWS_AT_ONCE, Config
from .data import Data
from .design import Design
from .equation import equation, notices
from .layout import read_by_name
from .whitening import Whitened

PROBE_TOLERANCE = 1e-10


def check(config: Config, data: Path, test_data: Path | None) -> None:
    dataset.load(config, data, test_data)


def train(run: Run) -> None:
    config = run.config
    data = dataset.load(config, run.data, run.test_data)
    split, design = data.split, data.held_out_design
    whitened = whiten(data, design, split.train)
    run.begin(data.fingerprint, asdict(data.design))

    classical = least_squares(data, whitened.kept, config)
    weights = fit(run, whitened)
    guess = Model(design, whitened.map_back(weights), config).predict(data.numbers[split.test], data.words[split.test])
    held_out_notices = notices(design, whitened, weights)

    # The held-out rows have done their job, and the equation should not go without them.
    story = f"The saved model is this fit, to {len(split.train):,} rows."
    if len(split.test):
        story += " It never saw your test set."
    if len(data.all_rows) > len(split.train):
        del whitened  # before the next one takes as much memory
        design, story = (
            data.design,
            f"After scoring, it was refitted on all {len(data.all_rows):,} rows. The saved model is this refit.",
        )
        whitened = whiten(data, design, data.all_rows)
        weights = fit(run.another_fit("refit"), whitened)
    fitted = equation(design, whitened, weights, bool(np.isnan(data.numbers).any(axis=1)[data.all_rows].any()))
    saved = whitened.map_back(weights) | (design.filler.arrays() if design.filler else {})
    remarks = data.leaks + notices(design, whitened, weights)
    remarks += [f"In the scored fit: {notice}" for notice in held_out_notices if notice not in remarks]
    write_csv(run.folder / "coefficients.csv", ["term", "coefficient", "standard_error"], fitted.rows)
    model = Model(design, saved, config)
    save_probe(run.folder, probe_rows(design), model.answer)

    residuals = whitened.residuals(weights) * whitened.y_scale
    details = {"equation": fitted, "story": story, "remarks": remarks, "left_out": data.left_out, "design": design}
    details["split_notes"] = data.split_notes
    details["saved_plot"] = saved_fit_plot(data, model, residuals)
    results = score_regression(run, split, data.targets, guess, classical, data.sources.name_of, details)
    if classical and np.isclose(results.test["rmse"] or 0, classical["rmse"], rtol=1e-6, atol=1e-9 * whitened.y_scale):
        results.classical_verdict = "The network equals closed-form least squares, as it should, and beats the mean."
    results.closing_lines = ["", story, fitted.text(), *remarks, ""]
    example = data.sources.example()
    if run.is_sample:
        example = Path(shutil.copyfile(example, run.folder / "examples.csv"))
    finish(run, split, data.sources.name_of, results, saved, example)


def predict(saved: RunFolder, source: Path, config: Config) -> Iterator[list[Any]]:
    """The rows of the output, header first."""
    design = Design.from_saved(saved.read("model.json"), saved.weights())
    numeric, worded = [number.name for number in design.numbers], [category.name for category in design.categories]
    sentinels = Sentinels.parse(design.missing)
    sentinels.add(Sentinels.parse(config.data.missing))
    columns = read_by_name(source, numeric, worded, design.layout, config.data, sentinels)
    unusable = stop_or_skip(columns.errors, config.data)
    model = Model(design, saved.weights(), config)
    replay_probe(saved, model.answer, PROBE_TOLERANCE)

    rows = np.setdiff1d(np.arange(len(columns.lines)), list(unusable))
    numbers, words = columns.numbers[rows], columns.words[rows]
    dataset.report_doubts(design, numbers, words, "these rows")
    values = iter(model.predict(numbers, words).tolist())
    yield ["input", "prediction"]
    yield from ([row + 1, "" if row in unusable else next(values)] for row in range(len(columns.lines)))
    say_predicted(len(columns.lines), len(unusable), "row")


def whiten(data: Data, design: Design, rows: np.ndarray) -> Whitened:
    whitened = Whitened(data.terms(design, rows), data.targets[rows], design.intercept)
    require(len(whitened.kept), "No feature varies over the training rows. Add rows, or set data.test_fraction=0.")
    return whitened


def fit(run: Run, whitened: Whitened) -> Weights:
    backend_module(__package__, run.config).fit(run, whitened)
    # Too high a rate needs many steps to reach infinity. The weights began at most 1 from the minimum.
    if not whitened.distance(run.checkpoint.best) < 1 + 1e-6:
        raise Diverged(f"Training diverged. Try a train.lr below {run.config.train.lr:g}; the default of 1 is exact.")
    return run.checkpoint.best


def least_squares(data: Data, kept: np.ndarray, config: Config) -> dict[str, Any] | None:
    """The closed-form answer on the same terms, by SVD, without the whitening or the loop."""
    if not config.baseline.classical or not len(data.split.test):
        return None
    rows = capped_sample(data.split, config)
    design, y = data.held_out_design, data.targets[rows]
    x = data.terms(design, rows)
    x = x if len(kept) == x.shape[1] else x[:, kept]
    x_mean, y_mean = (x.mean(axis=0), y.mean()) if design.intercept else (0, 0)
    x -= x_mean
    guess = (data.terms(design, data.split.test)[:, kept] - x_mean) @ np.linalg.lstsq(x, y - y_mean, rcond=1e-14)[0]
    scores = value_scores(data.targets[data.split.test], guess + y_mean)
    return {"name": "closed-form least squares", "rows": len(rows), **scores}


class Model:
    """A trained dense layer with its preprocessing."""

    def __init__(self, design: Design, weights: Weights, config: Config) -> None:
        self.design, self.batch_size = design, min(config.train.batch_size, ROWS_AT_ONCE)
        self.largest_weight = np.abs(weights["weight"]).max()
        layer = {name: weights[name] for name in ("weight", "bias")}
        self.forward = backend_module(__package__, config).load(layer, len(design.term_names()), config.device)

    def predict(self, numbers: np.ndarray, words: np.ndarray) -> np.ndarray:
        values = np.empty(len(numbers))
        for start in range(0, len(numbers), self.batch_size):
            batch = slice(start, start + self.batch_size)
            values[batch] = self.forward(self.design.terms(numbers[batch], words[batch]))
        return values

    def answer(self, probe: dict[str, list[list[Any]]]) -> np.ndarray:
        values = self.predict(np.array(probe["numbers"], float), np.array(probe["words"], object))
        # The probe's tolerance is a share of the largest of these. Large weights that cancel set the rounding.
        return np.append(values, self.largest_weight)


def probe_rows(design: Design) -> dict[str, list[list[Any]]]:
    """Generated rows across each feature's range, and a last one of missing numbers and unseen categories."""
    rng = np.random.default_rng(0)
    numbers: list[list[Any]] = [[n.centre + n.scale * rng.uniform(-1, 1) for n in design.numbers] for _ in range(4)]
    if design.numbers:
        numbers[-1][0] = None  # to be filled from the rest of its row
    words = [[each.levels[rng.integers(len(each.levels))].swapcase() for each in design.categories] for _ in range(4)]
    return {"numbers": [*numbers, [None] * len(design.numbers)], "words": [*words, ["\u2603"] * len(design.categories)]}


def saved_fit_plot(data: Data, model: Model, residuals: np.ndarray) -> str:
    """The saved fit over its own rows: as a curve if there is one feature, and its residuals in the file's order."""
    points = drawn_points(residuals)
    rows, style = data.all_rows[points], {"color": COLOURS["validation"], **dots(len(points))}
    figure, (fit_axes, residual_axes) = new_figure(2, height=3.8)
    if data.numbers.shape[1] == 1 and not data.words.shape[1]:
        (number,) = model.design.numbers
        x = number.centre + number.scale * np.linspace(-1, 1, 200)
        fit_axes.plot(x, model.predict(x[:, None], np.empty((200, 0), object)), color=COLOURS["training"])
        fit_axes.scatter(data.numbers[rows, 0], data.targets[rows], **style)
        fit_axes.set(xlabel="feature", ylabel="target")
    else:
        fitted = data.targets[rows] - residuals[points]
        fit_axes.plot([fitted.min(), fitted.max()], [fitted.min(), fitted.max()], color=COLOURS["training"])
        fit_axes.scatter(fitted, data.targets[rows], **style)
        fit_axes.set(xlabel="fitted", ylabel="target")
    residual_axes.axhline(0, color=COLOURS["training"], linewidth=1)
    residual_axes.scatter(rows + 1, residuals[points], **style)
    residual_axes.set(xlabel="row", ylabel="residual: target - fitted")
    return figure_address(figure)
