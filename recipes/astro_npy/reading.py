"""The shape and the settings with which every cutout is read, in training and in prediction."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from trainbook.common.console import counted, listing, say, warn
from trainbook.common.data.array.errors import BadArray
from trainbook.common.data.array.files import from_python, is_array_file, named_bands
from trainbook.common.data.array.stacks import Stack
from trainbook.common.data.files import extension
from trainbook.common.data.settings import height_and_width
from trainbook.common.errors import require

from .config import MAX_BANDS, MAX_BATCH_VALUES, MAX_SIDE, Config
from .cutouts import EXTENSIONS, Flux, read_cutout, stretched, without_background

STORED = np.float16  # in the cache. Prediction rounds the same way, so that it sees what training saw
SHAPES_SAMPLED = 2000
LEVELS_SAMPLED = 200
OTHER_UNITS = 30  # a cutout whose noise is this many times above or below the usual is probably in other units


@dataclass(frozen=True)
class Reading:
    """How a file becomes the network's input. The fields from `hdu` to `flip` are settings under `data`."""

    bands: int
    height: int
    width: int
    hdu: str | None
    layout: str
    resample: bool
    noise: float | None
    rotate: bool = False
    flip: bool = False
    is_rgb: bool = False  # the cutouts are colour pictures, which a report shows as they are

    def read(self, item: Any, name: Path | str) -> np.ndarray:
        """A file or an array as (bands, height, width), with its own values."""
        if not isinstance(item, Path):
            return from_python(item, self.layout, name)
        if not item.is_file():
            raise BadArray("missing file", name, "is not a file")
        if extension(item) not in EXTENSIONS:
            raise BadArray("not a cutout", name, f"is not a file that ends in {listing(EXTENSIONS)}")
        raw = read_cutout(item, self.hdu, self.layout)
        if not is_array_file(item) and self.bands in (1, 3) and (raw == raw[0]).all():
            return raw[:1].repeat(self.bands, axis=0)  # a grey picture may be saved with one channel or with three
        return raw

    def flux(self, raw: np.ndarray, name: Path | str) -> Flux:
        if len(raw) != self.bands:
            detail = f"has {counted(len(raw), 'band')} of {raw.shape[1]}x{raw.shape[2]}"
            raise BadArray("other band count", name, f"{detail}, and the model takes {self.bands}")
        return without_background(raw)

    def prepare(self, flux: Flux, name: Path | str) -> np.ndarray:
        return stretched(flux, (self.height, self.width), self.resample, self.noise, name).astype(STORED)

    def is_in_other_units(self, noise: float) -> bool:
        """Whether a cutout's own noise is far from the level that all share, if they share one."""
        return self.noise is not None and not 1 / OTHER_UNITS <= noise / self.noise <= OTHER_UNITS


def warn_of_other_units(names: list[str]) -> None:
    if names:
        warn(
            f"Far fainter or brighter than the model's noise level: {counted(len(names), 'cutout')} "
            f"({listing(names, 2)}). The model goes by absolute flux, so check that they are in training's units."
        )


def choose_reading(config: Config, trained: list[Path] | Stack) -> Reading:
    """The commonest band count and shape, and perhaps one noise level, from a spread of the training cutouts."""
    settings, shapes = config.data, Counter[tuple[int, ...]]()
    sample: list[Any]
    is_rgb = False
    if isinstance(trained, Stack):
        sample, hdu = [next(iter(trained))], settings.hdu
    else:
        files = [path for path in trained if path.is_file()]
        sample, hdu = files[:: len(files) // SHAPES_SAMPLED + 1], named_bands(files, settings.hdu)
    reading = Reading(0, 0, 0, hdu, str(settings.layout), settings.resample, settings.noise)
    for item in sample:
        with suppress(BadArray):  # reported later, with all the others
            raw = reading.read(item, "")
            shapes[raw.shape] += 1
            is_picture = not is_array_file(item) if isinstance(item, Path) else raw.dtype == np.uint8
            is_rgb |= is_picture and len(raw) == 3 and not (raw == raw[0]).all()
    shapes = shapes or Counter([(1, 4, 4)])
    bands = Counter(shape[0] for shape in shapes.elements()).most_common(1)[0][0]
    if is_rgb and not any(isinstance(item, Path) and is_array_file(item) for item in sample):
        bands = 3  # a grey picture can pass for a colour one, but not the reverse
        shapes = Counter((3, *shape[1:]) for shape in shapes.elements())
    # Where shapes tie, the largest loses nothing.
    size = max((count, shape[1] * shape[2], shape[1:]) for shape, count in shapes.items() if shape[0] == bands)[2]
    height, width = height_and_width(settings.size, 4, MAX_SIDE) if settings.size else size
    require(
        4 <= max(height, width) <= MAX_SIDE and bands <= MAX_BANDS,
        f"The cutouts have {counted(bands, 'band')} of {height}x{width}. The limits are {MAX_BANDS} bands, and from 4 "
        f"to {MAX_SIDE:,} for the longer side. See data.size, data.resample and data.layout.",
    )
    most = MAX_BATCH_VALUES // (bands * height * width)
    require(
        config.train.batch_size <= most,
        f"With {counted(bands, 'band')} of {height}x{width}, train.batch_size is at most {most:,}. Or lower data.size.",
    )
    reading = replace(reading, bands=bands, height=height, width=width, is_rgb=is_rgb)
    if not settings.noise and (settings.keep_flux or (settings.keep_flux is None and settings.target)):
        spread = sample[:: len(sample) // LEVELS_SAMPLED + 1]
        items = islice(trained, LEVELS_SAMPLED) if isinstance(trained, Stack) else spread
        settings.noise = shared_noise(items, reading, is_required=bool(settings.keep_flux))
    settings.keep_flux = settings.noise is not None
    return replace(reading, noise=settings.noise)


def shared_noise(items: Iterable[Any], reading: Reading, is_required: bool) -> float | None:
    """The usual noise level. Dividing each cutout by its own would lose its flux, on which a redshift depends."""
    levels = []
    for item in items:
        with suppress(BadArray):
            levels.append(reading.flux(reading.read(item, ""), "").noise)
    if not (levels := [level for level in levels if level]):
        return None
    usual = float(f"{np.median(levels):.3g}")
    if not is_required and np.mean([replace(reading, noise=usual).is_in_other_units(each) for each in levels]) > 0.05:
        warn(
            f"The cutouts' noise runs from {min(levels):.3g} to {max(levels):.3g}, as if their units differed, so each "
            "is divided by its own. If they have one unit and their flux matters, set data.keep_flux=true."
        )
        return None
    say(f"Every cutout is divided by the same noise level, {usual:g}, so that its flux is kept.")
    return usual
