"""The story: load, split, fit, baseline, score, report. And prediction, from the run folder alone."""

from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from trainbook.common.data import idx
from trainbook.common.data.class_folders import loose_files
from trainbook.common.data.image.bit_depths import require_trained_depth
from trainbook.common.data.image.decoding import EXTENSIONS
from trainbook.common.data.image.images import (
    Decoded,
    for_display,
    on_threads,
    probe_images,
    read_image,
    shrunk,
    through_files,
)
from trainbook.common.errors import require
from trainbook.common.runs.folder import RunFolder
from trainbook.common.runs.model import replay_probe, save_probe
from trainbook.common.runs.results import example_files, finish
from trainbook.common.tasks.baselines import logistic_regression
from trainbook.common.tasks.classification import Input, predicted_rows, score_classifier
from trainbook.common.training.backends import backend_module
from trainbook.common.training.checkpoint import Weights
from trainbook.common.training.run import Run

from . import dataset
from .config import Config
from .data import Data, on_byte_scale
from .spec import Spec


def check(config: Config, data: Path, test_data: Path | None) -> None:
    dataset.load(config, data, test_data)


def train(run: Run) -> None:
    config, backend = run.config, backend_module(__package__, run.config)
    data = dataset.load(config, run.data, run.test_data)
    split, name_of = data.split, data.source.names.__getitem__
    backend.build(data.spec, config.device)  # a wrong model.name must leave no folder
    run.begin(data.fingerprint, asdict(data.spec))

    backend.fit(run, data)

    classical = logistic_regression(split, data.image, config)
    model = Model(data.spec, run.checkpoint.best, config)
    logits = backend.logits_of(model.forward, data, split.test, config.train.batch_size)
    results = score_classifier(run, split, logits, classical, name_of, picture_of=partial(picture, data))
    save_probe(run.folder, probe_images(), model.answer)
    backend.export(model.net, run.folder)
    finish(run, split, name_of, results, run.checkpoint.best, example_files(run, split, name_of))


def predict(saved: RunFolder, source: Path, config: Config) -> Iterator[list[str]]:
    """The rows of the output, header first."""
    spec = Spec(**saved.read("model.json"))
    # A run folder never decides what code is run, so the Dataset has to be named again.
    require(
        bool(config.data.dataset) == spec.from_dataset,
        "This model learnt from your own Dataset, whose transforms it needs. Name it again with data.dataset."
        if spec.from_dataset
        else "This model learnt from image files, so it predicts those, and does not take data.dataset.",
    )
    model = Model(spec, saved.weights(), config)
    replay_probe(saved, model.answer)
    return predicted_rows(model.inputs(source, config), model.forward, spec.classes, config)


class Model:
    """A trained network with its preprocessing."""

    def __init__(self, spec: Spec, weights: Weights, config: Config) -> None:
        backend = backend_module(__package__, config)
        self.spec, self.net = spec, backend.load(spec, weights, config.device)
        self.forward = partial(backend.infer, self.net)

    def inputs(self, source: Path, config: Config) -> Iterator[Input]:
        size = self.spec.shape[1:]
        idx_files = [source] if idx.IMAGES.fullmatch(source.name) else list(idx.image_files(source).values())
        if self.spec.from_dataset:
            from .own_dataset import OwnImages, open_datasets

            images = OwnImages(open_datasets(config.data, source)[-1:], config.data.layout, self.spec)
            yield from (Input(str(row + 1), images[row]) for row in range(len(images)))
        elif idx_files:
            for path in idx_files:
                for row, image in enumerate(idx.read_idx(path, 3), 1):
                    yield Input(f"{path.name}:{row}", self.fitted(shrunk(image[None], *size)))
        else:
            yield from self.files(loose_files(source, EXTENSIONS), config.data.bits or self.spec.bits)

    def files(self, files: list[tuple[str, Path]], bits: int | None) -> Iterator[Input]:
        _, height, width = self.spec.shape
        images, peaks = on_threads(lambda file: read_image(file[1], height, width, bits), files), []
        for (name, path), image in zip(files, images, strict=True):
            if isinstance(image, Decoded):
                peaks.append(image.peak)
                yield Input(name, self.fitted(image.pixels))
            else:
                yield Input(name, None, (image.kind, f"{path} {image.detail}."))
        require_trained_depth(peaks, self.spec.peaks, bits)

    def fitted(self, pixels: np.ndarray) -> np.ndarray:
        """With the model's channels: colours are averaged for a grey model, and grey is repeated for a coloured one."""
        pixels, channels = on_byte_scale(pixels), self.spec.shape[0]
        return pixels.mean(axis=0, keepdims=True) if channels == 1 else pixels[np.arange(channels) % len(pixels)]

    def answer(self, probe: list[Any]) -> np.ndarray:
        images = np.array([self.fitted(image.pixels) for image in through_files(probe, *self.spec.shape[1:])])
        return self.forward(images if self.spec.is_bytes else (images / 64 - 2) * self.spec.std + self.spec.mean)


def picture(data: Data, row: int) -> np.ndarray:
    image = data.source.images[row][:3]
    if image.dtype.kind == "f":
        image = (255 * (image - image.min()) / (np.ptp(image) or 1)).astype(np.uint8)
    return for_display(image[np.arange(3) % len(image)])
