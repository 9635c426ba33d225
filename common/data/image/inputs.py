"""Images to predict, from files or from Python, read exactly as training's were."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from ...errors import require
from ..class_folders import loose_files
from ..dataset import Input
from ..row_errors import RowErrors, stop_or_skip
from ..settings import DataSettings
from .bit_depths import require_trained_depth
from .decoding import EXTENSIONS
from .images import BadImage, Decoded, on_threads, read_image
from .recordio import ImageFile, read_records, record_files

ImageSource = ImageFile | np.ndarray  # an array is (height, width) or (height, width, channels)


def image_inputs(
    source: Path | Sequence[Any],
    size: Sequence[int],
    settings: DataSettings,
    bits: int | None,
    peaks: list[int] | None,
) -> Iterator[Input]:
    """A row for each image of a file, a folder or a list. Its value is as `read_images` gives it."""
    named: Sequence[tuple[str, ImageSource]]
    if isinstance(source, Path) and (packed := record_files(source, EXTENSIONS)):
        named = [(f"{file.name}:{record.number}", record) for file in packed for record, _ in read_records(file)]
    elif isinstance(source, Path):
        named = loose_files(source, EXTENSIONS)
    else:
        listed = enumerate((image_source(item, f"Item {number}") for number, item in enumerate(source, 1)), 1)
        named = [(str(each if isinstance(each, Path) else number), each) for number, each in listed]
    errors: RowErrors = {}
    for row, image in enumerate(read_images([each for _, each in named], size, bits, peaks)):
        name, origin = named[row]
        if isinstance(image, BadImage):
            place = origin if isinstance(origin, ImageFile) else f"Item {name}"
            errors[row] = [(image.kind, f"{place} {image.detail}.")]
        yield Input(name, None if row in errors else image)
    stop_or_skip(errors, settings, noun="file")


def read_images(
    sources: Sequence[ImageSource], size: Sequence[int], bits: int | None, peaks: list[int] | None
) -> Iterator[np.ndarray | BadImage]:
    """Each as (3, height, width) of uint8 or uint16. After the last, their depth is checked against `peaks`."""
    found = []
    for image in on_threads(lambda source: read_image(source, size[0], size[1], bits), sources):
        if isinstance(image, Decoded):
            found.append(image.peak)
        yield image.pixels if isinstance(image, Decoded) else image
    require_trained_depth(found, peaks, bits)


def image_source(item: Any, what: str) -> ImageSource:
    """A path, a Pillow image or an array from Python, checked. `what` names it in a message."""
    if isinstance(item, str | os.PathLike):
        return Path(item).expanduser()
    if isinstance(item, Image.Image):
        upright = ImageOps.exif_transpose(item)
        item = np.asarray(upright if item.mode.startswith(("I", "F")) else upright.convert("RGBA"))
    require(hasattr(item, "__array__"), f"{what} is a {type(item).__name__}, and must be an image's path or array.")
    pixels = np.asarray(item)
    if pixels.ndim == 3 and pixels.shape[0] <= 4 < pixels.shape[2]:
        pixels = pixels.transpose(1, 2, 0)
    require(
        pixels.size and (pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] <= 4)),
        f"{what} has the shape {pixels.shape}. An image is height x width, or has up to four channels, first or last.",
    )
    require(
        pixels.ndim == 3 or not 3 <= pixels.shape[1] <= 4 < pixels.shape[0],
        f"{what} has the shape {pixels.shape}, as one row of a colour image has. Put a lone image in a list.",
    )
    if pixels.dtype.kind == "f" and 0 <= pixels.min() <= pixels.max() <= 1:
        return pixels
    require(
        pixels.dtype.kind == "u" and pixels.dtype.itemsize <= 2,
        f"{what} is {pixels.dtype}, and its white is unknown. Give uint8, uint16, or floats from 0 to 1.",
    )
    return pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
