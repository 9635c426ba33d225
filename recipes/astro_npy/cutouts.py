"""A cutout as a network should see it. `load_cutout` can be the loader of a dataset of your own:

dataset = DatasetFolder(root, loader=partial(load_cutout, size=(126, 126)), extensions=EXTENSIONS)
"""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from trainbook.common.data.array.bands import EXTENSIONS as EXTENSIONS
from trainbook.common.data.array.bands import read_bands
from trainbook.common.data.array.errors import BadArray
from trainbook.common.data.array.holes import fill_holes, noise_of

SOFTENING = 10.0  # the stretch is linear up to about this many sigma, and logarithmic above


class Flux(NamedTuple):
    """A cutout in its own units, less its background."""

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
    return prepare(read_bands(path, hdu, layout), size, resample=resample, noise=noise, name=path)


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
    return stretched(without_background(cutout), size, resample=resample, noise=noise, name=name)


def without_background(cutout: np.ndarray) -> Flux:
    """Subtract each band's median, set its holes to 0, and measure the noise.

    If a source fills most of its cutout, the median is not the sky, and the stretch will be nearly linear.
    """
    values = np.array(cutout, np.float64, order="C")  # native order and no overflow, whatever the file had
    count = 0
    for band in values:
        background, holes = fill_holes(band)
        band -= background
        count += holes
    levels = [noise_of(band) for band in values if band.any()]
    return Flux(values, float(np.mean(levels)) if levels else 0.0, count)


def stretched(
    flux: Flux, size: tuple[int, int], resample: bool, noise: float | None, name: Path | str = ""
) -> np.ndarray:
    """Bring the flux to `size`, and compress its bright pixels with asinh. `name` is for the error about a blank."""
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
