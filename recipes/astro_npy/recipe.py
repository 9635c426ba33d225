"""The story: load, split, fit, baseline, score, report. And prediction, from the run folder alone."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from trainbook.common.console import say
from trainbook.common.data.class_folders import loose_files
from trainbook.common.data.image.images import for_display
from trainbook.common.data.settings import Layout
from trainbook.common.runs.folder import RunFolder
from trainbook.common.runs.model import replay_probe, save_probe
from trainbook.common.runs.results import example_files, finish
from trainbook.common.tasks.baselines import logistic_regression
from trainbook.common.tasks.classification import Input, logits_in_batches, predicted_rows, score_classifier
from trainbook.common.training.backends import backend_module
from trainbook.common.training.checkpoint import Weights
from trainbook.common.training.run import Run

from . import dataset
from .config import Config
from .cutouts import EXTENSIONS, BadCutout, holes_in
from .pixel_scales import require_trained_scale
from .spec import Reading, Spec


def check(config: Config, data: Path, test_data: Path | None) -> None:
    dataset.load(config, data, test_data)


def train(run: Run) -> None:
    config = run.config
    data = dataset.load(config, run.data, run.test_data)
    split, name_of, cutout_of = data.split, data.files.names.__getitem__, data.pixels.__getitem__
    backend = backend_module(__package__, config)
    if config.model.pretrained and not run.resumed:
        backend.pretrained_weights(config.model.pretrained, data.spec)  # a wrong file must leave no folder
    run.begin(data.fingerprint, asdict(data.spec))

    backend.fit(run, data)
    if not run.team.leads:
        return

    classical = logistic_regression(split, cutout_of, config, config.train.balance)
    model = Model(data.spec, run.checkpoint.best, config)
    logits = logits_in_batches(model.forward, map(cutout_of, split.test), len(split.classes), config.train.batch_size)
    results = score_classifier(run, split, logits, classical, name_of, picture_of=lambda row: picture(cutout_of(row)))
    if config.train.balance:  # among uneven classes, always naming the commonest has a fine accuracy
        results.headline = "macro_f1"
    save_probe(run.folder, probe_cutouts(), model.answer)
    finish(run, split, name_of, results, run.checkpoint.best, example_files(run, split, name_of))


def predict(saved: RunFolder, source: Path, config: Config) -> Iterator[list[str]]:
    """The rows of the output, header first."""
    spec, settings = Spec.from_json(saved.read("model.json")), config.data
    layout = spec.reading.layout if settings.layout == Layout.auto else settings.layout
    reading = replace(spec.reading, hdu=settings.hdu or spec.reading.hdu, layout=layout)
    model = Model(spec, saved.weights(), config)
    replay_probe(saved, model.answer)
    scales = None if settings.any_scale else spec.pixel_scales
    return predicted_rows(inputs(source, reading, scales), model.forward, spec.classes, config)


def inputs(source: Path, reading: Reading, scales: list[float] | None) -> Iterator[Input]:
    ragged = holed = 0
    for name, path in loose_files(source, EXTENSIONS):
        try:
            raw = reading.read(path)
            cutout = reading.prepare(raw, path)
            if scales:
                require_trained_scale(path, reading.hdu, scales)
        except BadCutout as error:
            yield Input(name, None, (error.kind, str(error)))
        else:
            ragged, holed = ragged + (raw.shape != cutout.shape), holed + any(holes_in(band).any() for band in raw)
            yield Input(name, cutout)
    if ragged or holed:
        say(f"Cutouts brought to {reading.height}x{reading.width}: {ragged:,}. With NaN or fill pixels: {holed:,}.")


class Model:
    """A trained network with its preprocessing."""

    def __init__(self, spec: Spec, weights: Weights, config: Config) -> None:
        self.reading = spec.reading
        self.forward = backend_module(__package__, config).load(spec, weights, config.device)

    def answer(self, probe: list[list[list[float | None]]]) -> np.ndarray:
        return self.forward(self.tiled(probe))

    def tiled(self, probe: list[list[list[float | None]]]) -> np.ndarray:
        """Each small pattern is tiled to a little off the model's size, so that it is both padded and cropped."""
        reading, cutouts = self.reading, []
        for pattern in np.array(probe, float) * (self.reading.noise or 1):
            rows, columns = np.arange(reading.height + 1) % 7, np.arange(max(reading.width - 1, 2)) % 7
            bands = pattern[rows][:, columns] * np.arange(1, reading.bands + 1)[:, None, None]
            cutouts.append(reading.prepare(bands, "The probe"))
        return np.array(cutouts, np.float32)


def probe_cutouts() -> list[list[list[float | None]]]:
    """Generated patterns, with a background, bright pixels and a NaN."""
    patterns = (5 + np.random.default_rng(0).normal(size=(3, 7, 7)) ** 3).round(3).tolist()
    patterns[0][2][3] = None
    return patterns


def picture(cutout: np.ndarray) -> np.ndarray:
    """The first, middle and last band as blue, green and red, with the first row at the bottom, as in FITS."""
    bands = cutout[[-1, len(cutout) // 2, 0], ::-1].astype(np.float32)
    return for_display((255 * (bands + 0.2).clip(0) / (max(bands.max(), 1) + 0.2)).astype(np.uint8))
