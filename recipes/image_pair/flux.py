"""Pairs of FITS or .npy images. Their values have no white, so one stretch, which is the same for all, stands in.

A scale for each image would erase a change of brightness, and 8 or 16 bits would erase faint sources.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from trainbook.common.console import counted, say, warn
from trainbook.common.data.array.errors import BadArray
from trainbook.common.data.array.files import from_python, is_array_file, named_bands, read_array
from trainbook.common.data.array.fits import is_fits, units_read
from trainbook.common.data.array.holes import holes_in, noise_of
from trainbook.common.data.cache import cached, require_room
from trainbook.common.data.files import fingerprint
from trainbook.common.data.image.images import THUMBNAIL_SIDE, BadImage, shrunk, thumbnail
from trainbook.common.data.image.store import ImageStore

from .config import Data as DataSettings

SOFTENING = 3  # data.scale is this many standard deviations of the pixels, by a measure that ignores sources
FILES_SAMPLED = 200
OTHER_UNITS = 30  # an image whose contrast is this many times beyond training's range is probably in other units

# For the description of an exported network.
STEPS = [
    "Read each image as (bands, height, width), and give NaN, infinite and fill pixels their band's median.",
    "Repeat one band three times, or the second of two. Average more than three in three runs, as np.array_split cuts.",
    "Resize it to `height` and `width` with OpenCV's INTER_AREA, in float64.",
    "Take asinh((value - zero) / scale), with the numbers under `flux`. The three bands stand for red, green and blue.",
]


@dataclass(frozen=True)
class Flux:
    """How every file becomes three planes of float32, in training and in prediction."""

    hdu: str | None  # these four are settings under `data`
    layout: str
    zero: float
    scale: float
    bands: int
    contrasts: list[float]  # the least and the greatest of the training images

    def read(self, item: Any) -> np.ndarray:
        """A path or an array as (bands, height, width) of float64."""
        image = measured(item, self.hdu, self.layout)
        if len(image) != self.bands:
            detail = f"has {counted(len(image), 'band')}, and the model takes {self.bands}"
            raise BadArray("other band count", "An image", detail)
        return image

    def stretched(self, image: np.ndarray, height: int, width: int) -> np.ndarray:
        """It is resized first, since only the mean of the values themselves keeps the flux."""
        runs = np.array_split(image, min(len(image), 3))
        planes = shrunk(np.array([run.mean(axis=0) for run in runs]), height, width)
        return np.arcsinh((planes[np.minimum([0, 1, 2], len(runs) - 1)] - self.zero) / self.scale).astype(np.float32)

    def images(self, items: Sequence[Any], height: int, width: int) -> Iterator[np.ndarray | BadImage]:
        """For prediction."""
        (least, greatest), strange = self.contrasts, 0
        for item in items:
            try:
                image = self.read(item)
            except BadArray as error:
                yield BadImage(error.kind, error.detail)
                continue
            strange += not least / OTHER_UNITS <= (contrast(image) or least) <= greatest * OTHER_UNITS
            yield self.stretched(image, height, width)
        if strange:
            warn(f"Far fainter or brighter than in training: {counted(strange, 'image')}. Are they in the same units?")


def measured(item: Any, hdu: str | None, layout: str) -> np.ndarray:
    """The item's bands, with each one's holes at its median."""
    if not isinstance(item, Path):
        raw = from_python(item, layout, "An image")
    elif not item.is_file():
        raise BadArray("missing image", item, "does not exist")
    elif not is_array_file(item):
        raise BadArray("other kind of file", item, "is not a FITS or .npy file, so it shares no scale with those")
    else:
        raw = read_array(item, hdu, layout)
    image = np.array(raw, np.float64, order="C")
    for band in image:
        holes = holes_in(band)
        if holes.all():
            raise BadArray("blank image", "An image", "has a band without any measured pixel")
        band[holes] = np.median(band[~holes])
    return image


def contrast(values: np.ndarray) -> float:
    deviations = values - np.median(values)
    return float(noise_of(deviations)) if deviations.any() else 0.0


def choose_flux(paths: Sequence[Path], settings: DataSettings) -> tuple[Flux, tuple[int, int]]:
    """From a spread of the training list's files: the stretch, which `settings` then records, and their usual size."""
    hdu, layout, rng = named_bands(paths, settings.hdu), str(settings.layout), np.random.default_rng(0)
    shapes, pixels, contrasts = Counter[tuple[int, ...]](), [], []
    for place in rng.permutation(len(paths))[:FILES_SAMPLED]:
        with suppress(BadArray):  # reported later, with all the others
            image = measured(paths[place], hdu, layout)
            if not shapes and is_fits(paths[place]) and (units := units_read(paths[place], hdu)):
                say(units)
            shapes[image.shape] += 1
            pixels.append(rng.choice(image.ravel(), 4096))
            contrasts.append(contrast(image))
    sample, contrasts = np.array(pixels) if pixels else np.zeros(1), list(filter(None, contrasts)) or [1.0]
    if settings.zero is None:
        settings.zero = float(np.median(sample))
    settings.scale = settings.scale or SOFTENING * (contrast(sample) or min(contrasts))
    bands, height, width = max(shapes, key=shapes.__getitem__, default=(1, 8, 8))
    say(f"Every image is stretched alike, as asinh((value - {settings.zero:.4g}) / {settings.scale:.4g}).")
    if bands > 3:
        say(f"The network takes three bands, so the {bands} are averaged with their neighbours.")
    return Flux(hdu, layout, settings.zero, settings.scale, bands, [min(contrasts), max(contrasts)]), (height, width)


def store_arrays(paths: Sequence[Path], size: tuple[int, int], flux: Flux) -> ImageStore:
    content = fingerprint((f"{place} {path.suffix}", path) for place, path in enumerate(paths) if path.is_file())
    key = "arrays", content, len(paths), size, flux
    entry = cached(key, partial(_write, paths, size, flux), code=Path(__file__).parent)
    notes = json.loads((entry / "notes.json").read_text())
    errors = {place: BadImage(*error) for place, error in notes["errors"]}
    keys, originals = np.fromfile(entry / "keys", "S16"), Counter(map(tuple, notes["originals"]))
    return ImageStore(entry / "pixels", "float32", size, keys, [None] * len(paths), errors, originals, content)


def _write(paths: Sequence[Path], size: tuple[int, int], flux: Flux, folder: Path) -> None:
    """The same files as a store of pictures has."""
    blank, keys = np.zeros((3, *size), np.float32), np.zeros(len(paths), "S16")
    thumbnails = np.zeros((len(paths), THUMBNAIL_SIDE, THUMBNAIL_SIDE), np.float32)
    require_room(folder, len(paths) * blank.nbytes + thumbnails.nbytes)
    errors, originals = [], []
    with (folder / "pixels").open("wb") as file:
        for place, path in enumerate(paths):
            try:
                image = flux.read(path)
            except BadArray as error:
                errors.append((place, (error.kind, error.detail)))
                file.write(blank.data)
                continue
            file.write(flux.stretched(image, *size).tobytes())
            originals.append(image.shape[1:])
            # No setting may change the split, so copies are found on the image's own scale.
            keys[place] = hashlib.sha256(image.data).digest()[:16]
            thumbnails[place] = thumbnail(np.arcsinh((image - np.median(image)) / (contrast(image) or 1)))
    keys.tofile(folder / "keys")
    thumbnails.tofile(folder / "thumbnails")
    (folder / "notes.json").write_text(json.dumps({"errors": errors, "originals": originals}))
