"""Pairs of images to standardised batches. reading.py reads them, and linked_splits.py splits them."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from trainbook.common.console import listing, say
from trainbook.common.data.dataset import Data, Preprocessing, Rows, Spec
from trainbook.common.data.image.bit_depths import peak_range
from trainbook.common.data.image.images import for_display, mean_and_std, probe_images, shrunk, through_files
from trainbook.common.data.image.store import ImageStore
from trainbook.common.data.settings import listed_names
from trainbook.common.data.splits import Split
from trainbook.common.tasks.baselines import Baseline, linear_model

from .augment import symmetric_views
from .config import Config

EPSILON = 1e-5  # in BatchNorm, and under the root of a feature's length
SHARPNESS = 10.0  # multiplies cosines before their softmax


@dataclass(kw_only=True)
class PairRows(Rows):
    """inputs[row] is (6, height, width) of uint8 or uint16: the first image's RGB, and then the second's."""

    store: ImageStore  # each image once
    pairs: np.ndarray  # (rows, 2): places in the store
    paths: np.ndarray  # (rows, 2): as they were written
    groups: np.ndarray  # each row's value of data.group, or an empty string
    references: list[int]  # the places of the images that data.reference names
    columns: list[str]  # the names of the path columns, in order; empty if the list had no header


@dataclass(frozen=True)
class PairSpec(Spec):
    name: str  # these three are the settings under `model`, where `features` is model.width
    features: int
    reach: int
    height: int
    width: int
    pixel_mean: float  # of the training images, where white is 1
    pixel_std: float
    symmetries: list[str]
    columns: list[str]  # as in PairRows
    bits: int | None = None  # training's data.bits, which predict uses unless it is given another
    peaks: list[int] | None = None  # the training files' depth, as in bit_depths.py; None: predict does not check it

    def head_layers(self) -> list[tuple[int, int, int]]:
        """Each convolution after the comparison, as (channels in, channels out, stride), down to 4x4 or less."""
        layers = [((2 * self.reach + 1) ** 2 + 1 + 2 * self.features, 2 * self.features, 1)]
        side, wide = math.ceil(max(self.height, self.width) / 4), 4 * self.features
        while side > 4:
            layers += [(layers[-1][1], wide, 2), (wide, wide, 1)]
            side = math.ceil(side / 2)
        return layers

    def encode(self, inputs: list[np.ndarray]) -> np.ndarray:
        """(batch, 6, height, width), standardised."""
        batch = np.empty((len(inputs), 6, self.height, self.width), np.float32)
        for values, pair in zip(batch, inputs, strict=True):
            white = np.iinfo(pair.dtype).max
            np.subtract(pair, self.pixel_mean * white, out=values, dtype=np.float32)
            values *= 1 / (self.pixel_std * white)
        return batch

    def views(self, batch: Any) -> list[Any]:
        return symmetric_views(batch, self.symmetries)

    def pictures(self, value: np.ndarray) -> list[np.ndarray]:
        return [for_display(value[:3]), for_display(value[3:])]

    def probe(self) -> list[Any]:
        return probe_images()

    def probe_inputs(self, probe: list[Any]) -> list[np.ndarray]:
        images = np.array([image.pixels for image in through_files(probe, self.height, self.width)])
        return list(images.reshape(-1, 6, self.height, self.width))

    def preprocessing(self) -> Preprocessing:
        steps = [
            "Read each image as RGB, upright by its EXIF orientation, with anything transparent over mid-grey.",
            "Resize it to `height` and `width` with OpenCV's INTER_AREA, in its own integer type.",
            f"Divide by 255, or by {2 ** (self.bits or 16) - 1:,} for a 16-bit file.",
            "Stack the first image's red, green and blue, and then the second's.",
            "`columns` names the two, if training did. The `symmetries` are averaged inside.",
        ]
        values = {name: getattr(self, name) for name in ("height", "width", "columns", "symmetries")}
        return Preprocessing("pairs", steps, values)


def prepare(rows: PairRows, split: Split, outputs: int, config: Config) -> PairSpec:
    """Measure the training pixels, and resolve the settings that depend on the training pairs."""
    store, model, settings = rows.store, config.model, config.data
    white, trained = np.iinfo(store.dtype).max, [rows.targets[row] for row in split.train]
    mean, std = mean_and_std(lambda place: store.pixels[place] / white, np.unique(rows.pairs[split.train]))
    symmetries = list(dict.fromkeys(listed_names(settings.symmetries)))
    config.resolve(len(split.train))
    declared = listing(symmetries) or "none declared, so no image is flipped or swapped"
    say(f"Training targets run from {min(trained):.6g} to {max(trained):.6g}. Symmetries: {declared}.")
    if settings.shift:
        say(f"Training moves both images alike, by up to data.shift={settings.shift}. Use 0 if position is the target.")
    network, depth = (model.name, model.width, model.reach), (settings.bits, peak_range(store.peaks))
    return PairSpec(*network, *store.size, mean, max(std, 1e-6), symmetries, rows.columns, *depth)


def baseline(data: Data) -> Baseline:
    def coarse_pixels(pair: np.ndarray) -> np.ndarray:
        small = shrunk(pair, 8, 8).astype(np.float32)
        return np.concatenate([small, np.abs(small[:3] - small[3:])], axis=None)

    return linear_model(data, coarse_pixels, "8x8 pixels and differences")
