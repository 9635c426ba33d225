"""The shape and the settings with which every cutout is read, in training and in prediction."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from trainbook.common.console import counted, listing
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


@dataclass(frozen=True)
class Reading:
    """How a file becomes the network's input. The fields after `width` are settings under `data`."""

    bands: int
    height: int
    width: int
    hdu: str | None
    layout: str
    resample: bool
    noise: float | None
    rotate: bool = False
    flip: bool = False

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


def choose_reading(config: Config, trained: list[Path] | Stack) -> Reading:
    """The commonest band count and shape, among a spread of the training cutouts."""
    settings, shapes = config.data, Counter[tuple[int, ...]]()
    sample: list[Any]
    if isinstance(trained, Stack):
        sample, hdu = [next(iter(trained))], settings.hdu
    else:
        files = [path for path in trained if path.is_file()]
        sample, hdu = files[:: len(files) // SHAPES_SAMPLED + 1], named_bands(files, settings.hdu)
    reading = Reading(0, 0, 0, hdu, str(settings.layout), settings.resample, settings.noise)
    for item in sample:
        with suppress(BadArray):  # reported later, with all the others
            shapes[reading.read(item, "").shape] += 1
    shapes = shapes or Counter([(1, 4, 4)])
    bands = Counter(shape[0] for shape in shapes.elements()).most_common(1)[0][0]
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
    return replace(reading, bands=bands, height=height, width=width)
