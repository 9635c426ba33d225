"""A cutout as a network should see it. `load_cutout` can be the loader of a dataset of your own:

dataset = DatasetFolder(root, loader=partial(load_cutout, size=(126, 126)), extensions=EXTENSIONS)
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from trainbook.common.data.array.errors import BadArray
from trainbook.common.data.array.files import ARRAY_EXTENSIONS, read_array
from trainbook.common.data.array.holes import holes_in, noise_of
from trainbook.common.data.files import extension
from trainbook.common.data.image import decoding
from trainbook.common.data.image.images import cv2
from trainbook.common.data.row_errors import BadImage

EXTENSIONS = (*ARRAY_EXTENSIONS, *decoding.EXTENSIONS)
SOFTENING = 10.0  # the stretch is linear up to about this many sigma, and logarithmic above


class Flux(NamedTuple):
    values: np.ndarray  # (bands, height, width), with each band's background and holes at 0
    noise: float  # the mean of the bands' noise levels
    holes: int  # how many pixels had no measurement


def load_cutout(
    path: Path | str,
    size: tuple[int, int],
    hdu: int | str | None = "auto",
    layout: str = "auto",
    resample: bool = False,
    noise: float | None = None,
) -> np.ndarray:
    """(bands, height, width) of native float32, in which the background is 0."""
    return prepare(read_cutout(path, hdu, layout), size, resample, noise, path)


def read_cutout(path: Path | str, hdu: int | str | None = "auto", layout: str = "auto") -> np.ndarray:
    """(bands, height, width), with the file's own values and order of rows. `layout` is auto, chw or hwc."""
    path = Path(path)
    if extension(path) not in decoding.EXTENSIONS:
        return read_array(path, hdu, layout)
    picture = decoding.decode(path)
    if isinstance(picture, BadImage):
        raise BadArray(picture.kind, path, picture.detail)
    return picture.pixels.transpose(2, 0, 1)


def prepare(
    cutout: np.ndarray,
    size: tuple[int, int],
    resample: bool = False,
    noise: float | None = None,
    name: Path | str = "The cutout",
) -> np.ndarray:
    """Subtract each band's background, divide by the noise, bring to `size`, and stretch.

    `noise` is in the cutout's units. By default each cutout's own is measured.
    """
    return stretched(without_background(cutout), size, resample, noise, name)


def without_background(cutout: np.ndarray) -> Flux:
    values, count = np.array(cutout, np.float64, order="C"), 0  # native order and no overflow, whatever the file had
    for band in values:
        holes = holes_in(band)
        band -= 0 if holes.all() else np.median(band[~holes])
        band[holes] = 0
        count += int(holes.sum())
    levels = [noise_of(band) for band in values if band.any()]
    return Flux(values, float(np.mean(levels)) if levels else 0.0, count)


def stretched(flux: Flux, size: tuple[int, int], resample: bool, noise: float | None, name: Path | str) -> np.ndarray:
    if not flux.values.any():
        raise BadArray("blank cutout", name, "is blank")
    values = _resampled(flux.values, size) if resample else _centred(flux.values, size)
    if not values.any():
        raise BadArray("blank cutout", name, f"is blank in its central {size[0]}x{size[1]}")
    # One scale for all bands, and one factor for all bands of a pixel, so that their ratios are kept.
    values /= SOFTENING * (noise or flux.noise)
    brightness = np.sqrt(np.square(values).mean(axis=0)).clip(1e-9)
    return (values * (np.arcsinh(brightness) / brightness)).astype(np.float32)


def _centred(flux: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Cropped or padded about the centre. Pixels keep their size on the sky."""
    fitted = np.zeros((len(flux), *size))
    overlap = np.minimum(flux.shape[1:], size)
    source, target = (
        [slice(start, start + side) for start, side in zip((shape - overlap) // 2, overlap, strict=True)]
        for shape in (flux.shape[1:], size)
    )
    fitted[:, target[0], target[1]] = flux[:, source[0], source[1]]
    return fitted


def _resampled(flux: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    method = cv2.INTER_AREA if np.all(np.less_equal(size, flux.shape[1:])) else cv2.INTER_LINEAR
    return np.array([cv2.resize(band, size[::-1], interpolation=method) for band in flux])
