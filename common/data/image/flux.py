"""FITS or .npy images as three planes. Their values have no white, so one stretch, the same for all, stands in.

A scale for each image would erase a change of brightness, and 8 or 16 bits would erase faint sources.
"""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...console import counted, say, warn
from ..array.errors import BadArray
from ..array.files import is_array_file, named_bands, read_array
from ..array.holes import fill_holes, median, noise_of
from ..examples import Examples
from ..settings import PairSettings
from .images import shrunk, thumbnail
from .store import ArrayReader, Decoded, Noted, readable

SOFTENING = 3  # data.scale is this many standard deviations of the pixels, by a measure that ignores sources
FILES_SAMPLED = 200
OTHER_UNITS = 30  # an image whose contrast is this many times beyond training's range is probably in other units


@dataclass(frozen=True)
class Flux:
    """What was measured on the training files. It is saved in model.json."""

    hdu: str | None  # these four are settings under `data`
    layout: str
    zero: float
    scale: float
    bands: int
    contrasts: list[float]  # the least and the greatest of the training images


@dataclass
class FluxReader(ArrayReader):
    """Gives three planes of stretched float32."""

    height: int
    width: int
    flux: Flux

    dtype = np.float32

    @property
    def shape(self) -> tuple[int, int, int]:
        return 3, self.height, self.width

    def load(self, item: Any) -> np.ndarray:
        return _read(item, self.flux.hdu, self.flux.layout)

    def decode(self, loaded: np.ndarray) -> Decoded:
        if len(loaded) != self.flux.bands:
            detail = f"has {counted(len(loaded), 'band')}, and the model takes {self.flux.bands}"
            raise BadArray("other band count", "An image", detail)
        image = _filled(loaded)
        return Decoded(self.stretched(image), {"contrast": _contrast(image)}, image)

    def stretched(self, image: np.ndarray) -> np.ndarray:
        """Resize and then stretch, since only the mean of the values themselves keeps the flux."""
        runs = np.array_split(image, min(len(image), 3))
        planes = shrunk(np.array([run.mean(axis=0) for run in runs]), self.height, self.width)
        planes = planes[np.minimum([0, 1, 2], len(runs) - 1)]
        return np.arcsinh((planes - self.flux.zero) / self.flux.scale).astype(np.float32)

    def signature(self, decoded: Decoded) -> tuple[bytes, np.ndarray]:
        """Copies are found on the image's own scale, so that no setting changes the split."""
        image = decoded.whole
        scaled = (image - median(image)) / (decoded.note["contrast"] or 1)
        return hashlib.sha256(image.data).digest()[:16], thumbnail(np.arcsinh(scaled))

    def review(self, notes: list[Noted], examples: Examples) -> None:
        if examples.query.is_training_set:
            say(f"{counted(len(notes), 'image')}, each resized to {self.height}x{self.width} (height x width).")
            return
        least, greatest = self.flux.contrasts
        contrasts = [each.note["contrast"] or least for each in notes]
        if strange := sum(not least / OTHER_UNITS <= each <= greatest * OTHER_UNITS for each in contrasts):
            warn(f"Far fainter or brighter than in training: {counted(strange, 'image')}. Are they in the same units?")


def choose_flux(paths: Sequence[Path], settings: PairSettings) -> tuple[Flux, tuple[int, int]]:
    """The stretch and the usual size, from a sample of the training list's files.

    Some of the files are held out later. That leaks nothing, since no target is read and all images get one stretch.
    """
    hdu = named_bands(paths, settings.hdu)
    layout = str(settings.layout)
    rng = np.random.default_rng(0)
    shapes = Counter[tuple[int, ...]]()
    pixels = []
    contrasts = []
    some = [paths[place] for place in rng.permutation(len(paths))[:FILES_SAMPLED]]
    for image in readable(some, lambda path: _filled(_read(path, hdu, layout))):
        shapes[image.shape] += 1
        pixels.append(rng.choice(image.ravel(), 4096))
        contrasts.append(_contrast(image))
    sample = np.array(pixels) if pixels else np.zeros(1)
    contrasts = list(filter(None, contrasts)) or [1.0]
    bands, height, width = max(shapes, key=shapes.__getitem__, default=(1, 8, 8))
    flux = Flux(
        hdu=hdu,
        layout=layout,
        zero=float(np.median(sample)) if settings.zero is None else settings.zero,
        scale=settings.scale or SOFTENING * (_contrast(sample) or min(contrasts)),
        bands=bands,
        contrasts=[min(contrasts), max(contrasts)],
    )
    say(f"Every image is stretched alike, as asinh((value - {flux.zero:.4g}) / {flux.scale:.4g}).")
    if bands > 3:
        say(f"The network takes three bands, so the {bands} are averaged with their neighbours.")
    return flux, (height, width)


def _read(item: Any, hdu: str | None, layout: str) -> np.ndarray:
    """A path or an array as (bands, height, width)."""
    if isinstance(item, Path) and not is_array_file(item):
        raise BadArray("other kind of file", item, "is not a FITS or .npy file, so it shares no scale with those")
    return read_array(item, hdu, layout)


def _filled(raw: np.ndarray) -> np.ndarray:
    """A copy in float64, with each band's holes at its median."""
    image = np.array(raw, np.float64, order="C")
    if any(fill_holes(band)[1] == band.size for band in image):
        raise BadArray("blank image", "An image", "has a band without any measured pixel")
    return image


def _contrast(values: np.ndarray) -> float:
    deviations = values - median(values)
    return float(noise_of(deviations)) if deviations.any() else 0.0
