"""The shape and the settings with which every cutout is read, in training and in prediction."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from trainbook.common.console import counted, listing
from trainbook.common.data.files import extension
from trainbook.common.data.settings import height_and_width
from trainbook.common.errors import require

from .config import MAX_BANDS, MAX_BATCH_VALUES, MAX_SIDE, Config
from .cutouts import EXTENSIONS, BadCutout, bands_first, prepare, read_cutout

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
        if isinstance(item, Path):
            if not item.is_file() or extension(item) not in EXTENSIONS:
                raise BadCutout("not a cutout", name, f"is not a file that ends in {listing(EXTENSIONS)}")
            return read_cutout(item, self.hdu, self.layout)
        if not hasattr(item, "__array__"):
            raise BadCutout("not a cutout", name, f"is a {type(item).__name__}, and not a path or an array")
        array = np.asarray(item)
        if np.ma.is_masked(item):
            array = np.where(item.mask, np.nan, array)
        return bands_first(array, self.layout, name)

    def prepare(self, raw: np.ndarray, name: Path | str) -> np.ndarray:
        if len(raw) != self.bands:
            detail = f"has {counted(len(raw), 'band')} of {raw.shape[1]}x{raw.shape[2]}"
            raise BadCutout("other band count", name, f"{detail}, and the model takes {self.bands}")
        return prepare(raw, (self.height, self.width), self.resample, self.noise, name).astype(STORED)


def choose_reading(config: Config, paths: list[Path]) -> Reading:
    """The commonest band count and shape, among a spread of the training files."""
    settings, shapes = config.data, Counter[tuple[int, ...]]()
    for path in paths[:: len(paths) // SHAPES_SAMPLED + 1]:
        with suppress(BadCutout):  # reported later, with all the others
            shapes[read_cutout(path, settings.hdu, settings.layout).shape] += 1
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
    return Reading(bands, height, width, settings.hdu, str(settings.layout), settings.resample, settings.noise)
