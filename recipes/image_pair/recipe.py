"""The story: load, split, fit, baseline, score, report. And prediction, from the run folder alone."""

from collections.abc import Iterator
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from trainbook.common.console import say_predicted
from trainbook.common.data.image.bit_depths import require_trained_depth
from trainbook.common.data.image.images import (
    BadImage,
    Decoded,
    as_16_bits,
    for_display,
    on_threads,
    probe_images,
    read_image,
    shrunk,
    through_files,
)
from trainbook.common.data.row_errors import stop_or_skip
from trainbook.common.errors import require
from trainbook.common.runs.csv_out import write_csv
from trainbook.common.runs.folder import RunFolder
from trainbook.common.runs.model import replay_probe, save_probe
from trainbook.common.runs.report import picture_address
from trainbook.common.runs.results import finish
from trainbook.common.tasks.baselines import ridge
from trainbook.common.tasks.regression import score_regression
from trainbook.common.training.backends import backend_module
from trainbook.common.training.checkpoint import Weights
from trainbook.common.training.run import Run

from . import dataset
from .config import MAX_BATCH_PIXELS, Config
from .data import Data
from .pair_list import read_unlabelled
from .spec import Spec

WORST_SHOWN = 12


def check(config: Config, data: Path, test_data: Path | None) -> None:
    dataset.load(config, data, test_data)


def train(run: Run) -> None:
    config = run.config
    data = dataset.load(config, run.data, run.test_data)
    split, name_of = data.split, data.sources.name_of
    run.begin(data.fingerprint, asdict(data.spec))

    backend_module(__package__, config).fit(run, data)
    if not run.team.leads:
        return

    classical = ridge(split, data.targets, lambda row: coarse_pixels(data, row), "8x8 pixels and differences", config)
    model = Model(data.spec, run.checkpoint.best, config)
    guess = data.predict(model.forward, split.test, config.train.batch_size)
    details = {"target": data.spec.target, "worst": worst_pairs(data, guess)}
    results = score_regression(run, split, data.targets, guess, classical, name_of, details)
    save_probe(run.folder, probe_images(), model.answer)
    example = data.sources.example()
    finish(run, split, name_of, results, run.checkpoint.best, keep_examples(run, data) if run.is_sample else example)


def predict(saved: RunFolder, source: Path, config: Config) -> Iterator[list[Any]]:
    """The rows of the output, header first."""
    spec = Spec(**saved.read("model.json"))
    require(source.is_file(), f"{source} is a folder. Name a list of pairs.")
    pairs = read_unlabelled(source, config.data, spec.columns)
    model = Model(spec, saved.weights(), config)
    replay_probe(saved, model.answer)

    yield ["input", "prediction"]
    unreadable, peaks = set(pairs.errors), []
    images = on_threads(lambda name: model.read(pairs.locate(name)), pairs.names.ravel().tolist())
    for start in range(0, len(pairs.lines), model.batch_size):
        rows, batch = range(start, min(start + model.batch_size, len(pairs.lines))), []
        for row in rows:
            pair = list(islice(images, 2))
            for name, image in zip(pairs.names[row], pair, strict=True):
                if isinstance(image, BadImage) and row not in unreadable:
                    pairs.blame(row, name, image)
            if row not in pairs.errors:
                batch += pair
        peaks += [image.peak for image in batch if isinstance(image, Decoded)]
        values = iter(model.predict(batch).tolist() if batch else [])
        yield from ([row + 1, "" if row in pairs.errors else next(values)] for row in rows)
    require_trained_depth(peaks, spec.peaks, model.bits)
    say_predicted(len(pairs.lines), len(stop_or_skip(pairs.errors, config.data, pairs.advice())), "pair")


class Model:
    """A trained network with its preprocessing."""

    def __init__(self, spec: Spec, weights: Weights, config: Config) -> None:
        self.spec, self.bits = spec, config.data.bits or spec.bits
        self.batch_size = min(config.train.batch_size, MAX_BATCH_PIXELS // (spec.height * spec.width))
        self.forward = backend_module(__package__, config).load(spec, weights, config.device)

    def read(self, path: Path) -> Decoded | BadImage:
        return read_image(path, self.spec.height, self.spec.width, self.bits)

    def predict(self, images: list[Any]) -> np.ndarray:
        """`images` are decoded, two for each pair."""
        return dataset.values_of(self.forward, np.stack([as_16_bits(image.pixels) for image in images]), self.spec)

    def answer(self, probe: list[Any]) -> np.ndarray:
        values = self.predict(through_files(probe, self.spec.height, self.spec.width))
        # The probe's tolerance is a share of the largest of these, so a large mean must not be among them.
        return np.append(values - self.spec.target_mean, self.spec.target_std)


def coarse_pixels(data: Data, row: int) -> np.ndarray:
    first, second = (shrunk(image, 8, 8).astype(np.float32) for image in data.store.pixels[data.pairs[row]])
    return np.concatenate([first, second, np.abs(first - second)], axis=None) / np.iinfo(data.store.dtype).max


def worst_pairs(data: Data, guess: np.ndarray) -> list[dict[str, Any]]:
    rows, truth = data.split.test, data.targets[data.split.test]
    return [
        {
            "input": data.sources.name_of(rows[place]),
            "truth": truth[place],
            "prediction": guess[place],
            "names": data.names[rows[place]],
            "pictures": [picture_address(for_display(image)) for image in data.store.pixels[data.pairs[rows[place]]]],
        }
        for place in np.argsort(-np.abs(guess - truth), kind="stable")[:WORST_SHOWN]
    ]


def keep_examples(run: Run, data: Data) -> Path:
    """The sample is deleted after the run, so keep a few of its pairs for trying `predict`."""
    names = data.names[np.concatenate([data.split.test, data.split.train])[:3]]
    for name in names.flat:
        (run.folder / "examples" / name).parent.mkdir(parents=True, exist_ok=True)
        (run.folder / "examples" / name).write_bytes((run.data.parent / name).read_bytes())
    write_csv(run.folder / "examples/pairs.csv", ["first", "second"], names)
    return run.folder / "examples/pairs.csv"
