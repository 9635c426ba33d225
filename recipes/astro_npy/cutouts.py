"""A .npy or FITS cutout as a network should see it. This file needs only NumPy, so you can copy it out.

    dataset = DatasetFolder(root, loader=partial(load_cutout, size=(126, 126)), extensions=EXTENSIONS)

FITS files need astropy too, and `resample` needs OpenCV.
"""

import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np

FITS_EXTENSIONS = (".fits", ".fit", ".fts", ".fz")
EXTENSIONS = (".npy", *FITS_EXTENSIONS)
MAX_VALUES = 50_000_000  # in one file
MAX_PLAIN_BANDS = 16  # a longer axis is never taken for the bands just because it is the shortest
SOFTENING = 10.0  # the stretch is linear up to about this many sigma, and logarithmic above
FILL_CODES = (-(2**31), -32768, -32767, *(sign * (10**digits - 1) for sign in (-1, 1) for digits in range(2, 8)))


class BadCutout(ValueError):
    def __init__(self, kind: str, path: Path | str, detail: str) -> None:
        super().__init__(f"{path} {detail}.")
        self.kind, self.detail = kind, detail

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return ValueError, (str(self),)  # to leave a loader's worker


def load_cutout(
    path: Path | str,
    size: tuple[int, int],
    hdu: int | str | None = None,
    layout: str = "auto",
    resample: bool = False,
    noise: float | None = None,
) -> np.ndarray:
    """(bands, height, width) of native float32, in which the background is 0."""
    return prepare(read_cutout(path, hdu, layout), size, resample, noise, path)


def read_cutout(path: Path | str, hdu: int | str | None = None, layout: str = "auto") -> np.ndarray:
    """(bands, height, width), with the file's own values and type. `layout` is auto, chw or hwc."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about headers, which are often a little off the standard
            array = _read_fits(path, hdu) if is_fits(path) else _read_npy(path)
    except (BadCutout, ImportError):
        raise
    except Exception as error:  # astropy has many ways to say it
        raise BadCutout("damaged file", path, f"is cut short or damaged ({str(error).partition('. ')[0]})") from None
    return bands_first(array, layout, path)


def bands_first(array: np.ndarray, layout: str = "auto", path: Path | str = "The cutout") -> np.ndarray:
    """An image or a cube as (bands, height, width). `path` names it in errors."""
    if array.dtype.kind not in "buif":
        raise BadCutout("not an image", path, f"holds {array.dtype}, and not real numbers")

    while array.ndim > 3 and 1 in array.shape:  # as radio images have axes for frequency and polarisation
        array = array.squeeze(array.shape.index(1))
    if array.ndim not in (2, 3) or not array.size:
        raise BadCutout("not an image", path, f"has the shape {array.shape}")
    if array.ndim == 2:
        return array[None]
    if layout == "auto":
        layout = _layout_of(array.shape, path)
    return array if layout == "chw" else array.transpose(2, 0, 1)


def is_fits(path: Path | str) -> bool:
    return Path(path).name.lower().removesuffix(".gz").endswith(FITS_EXTENSIONS)


def _layout_of(shape: tuple[int, ...], path: Path | str) -> str:
    def is_clearly_shorter(axis: int, others: tuple[int, ...]) -> bool:
        return axis <= MAX_PLAIN_BANDS and (min(others) > MAX_PLAIN_BANDS or min(others) >= 2 * axis)

    first, middle, last = shape
    if is_clearly_shorter(last, (first, middle)):
        return "hwc"
    if is_fits(path) or is_clearly_shorter(first, (middle, last)) or first != middle == last:
        return "chw"
    if first == middle != last:
        return "hwc"
    detail = f"is {shape}, and its bands may be first or last. Set the layout to chw or hwc"
    raise BadCutout("unclear layout", path, detail)


def _read_npy(path: Path | str) -> np.ndarray:
    with Path(path).open("rb") as file:
        is_old = np.lib.format.read_magic(file) == (1, 0)
        shape, _, dtype = (np.lib.format.read_array_header_1_0 if is_old else np.lib.format.read_array_header_2_0)(file)
    if dtype.hasobject:
        raise BadCutout("pickled array", path, "holds pickled objects, which could run code. Save it as plain numbers")
    _require_small(path, shape)
    return np.load(path, allow_pickle=False)


def image_units(path: Path | str) -> list[str]:
    """The number and name of each unit of a FITS file that holds an image."""
    from astropy.io import fits

    with warnings.catch_warnings(), Path(path).open("rb") as file:
        warnings.simplefilter("ignore")
        with fits.open(file) as units:
            images = [(place, unit) for place, unit in enumerate(units) if unit.is_image and len(unit.shape) > 1]
    return [f"{place} {unit.name}".strip() for place, unit in images]


def image_unit(units: Any, hdu: int | str | None, path: Path | str) -> Any:
    """Of an open FITS file, the image with this number or name, or else the first image."""
    for place, unit in enumerate(units):
        is_wanted = hdu is None or str(hdu).upper() in (str(place), unit.name.upper())
        if is_wanted and unit.is_image and len(unit.shape) > 1:
            return unit
    raise BadCutout("not an image", path, "has no image" if hdu is None else f"has no image in HDU {hdu}")


def _read_fits(path: Path | str, hdu: int | str | None) -> np.ndarray:
    from astropy.io import fits

    with Path(path).open("rb") as file, fits.open(file, memmap=False) as units:
        unit = image_unit(units, hdu, path)
        _require_small(path, unit.shape)
        array = np.asarray(unit.data)
        # astropy makes an integer image's blank pixels NaN, unless they are unsigned.
        if array.dtype.kind == "u" and "BLANK" in unit.header:
            return np.where(array == unit.header["BLANK"] + unit.header.get("BZERO", 0), np.nan, array)
        return array


def _require_small(path: Path | str, shape: tuple[int, ...]) -> None:
    if math.prod(shape) > MAX_VALUES:
        raise BadCutout("too large", path, f"claims the shape {shape}, and the limit is {MAX_VALUES:,} values")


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
    flux, own_noise = without_background(cutout)
    if not flux.any():
        raise BadCutout("blank cutout", name, "is blank")
    flux = _resampled(flux, size) if resample else _centred(flux, size)
    if not flux.any():
        raise BadCutout("blank cutout", name, f"is blank in its central {size[0]}x{size[1]}")
    # One scale for all bands, and one factor for all bands of a pixel, so that their ratios are kept.
    flux /= SOFTENING * (noise or own_noise)
    brightness = np.sqrt(np.square(flux).mean(axis=0)).clip(1e-9)
    return (flux * (np.arcsinh(brightness) / brightness)).astype(np.float32)


def without_background(cutout: np.ndarray) -> tuple[np.ndarray, float]:
    """The cutout with each band's background and holes at 0, and the mean noise of its bands."""
    flux = np.array(cutout, np.float64, order="C")  # native order and no overflow, whatever the file had
    for band in flux:
        holes = holes_in(band)
        band -= 0 if holes.all() else np.median(band[~holes])
        band[holes] = 0
    levels = [_noise(band) for band in flux if band.any()]
    return flux, float(np.mean(levels)) if levels else 0.0


def _noise(deviations: np.ndarray) -> float:
    # Pixels exactly at the background are holes, or clipped or masked, and would pass for an absence of noise.
    sizes = np.abs(deviations[deviations != 0])
    return max(1.4826 * np.median(sizes), 1e-5 * sizes.max())  # a simulation may have none


def holes_in(band: np.ndarray) -> np.ndarray:
    """Where there is no measurement: NaN, infinity, or a fill value."""
    band = band.astype(np.float64, copy=False)
    holes, coded = ~np.isfinite(band), np.isin(band, FILL_CODES)
    ordinary = ~holes & ~coded
    if not ordinary.any():
        return holes
    # The extremes go first, since 1e20 would make every code look near the sky.
    for value in dict.fromkeys([band[ordinary].max(), band[ordinary].min(), 0.0, *np.unique(band[coded])]):
        pixels = band == value
        if pixels.any() and _is_fill(value, pixels, band[ordinary & ~holes & ~pixels]):
            holes |= pixels
    return holes


def _is_fill(value: float, pixels: np.ndarray, others: np.ndarray) -> bool:
    """Whether `value`, found at `pixels`, is too far from the band's other values to be sky or source."""
    if not len(others) or others.min() == others.max():
        return False
    sky, count = np.median(others), pixels.sum()
    distance, noise = abs(value - sky), _noise(others - sky)
    depth, height = sky - others.min(), others.max() - sky
    rim = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    surrounds_others = count > len(others) and rim.mean() >= 7 / 8
    others_are_source_on_sky = depth > 2 * noise and height > 5 * noise
    if 0 <= value < sky and surrounds_others and not others_are_source_on_sky:
        return False  # the background of a masked or clipped source

    is_code = value == 0 or value in FILL_CODES
    if is_code and value < sky:
        # A dark feature would have a slope that leads down to it. A hole has at most a few blended pixels.
        return distance > 6 * noise and np.sum(np.abs(others - value) < distance / 2) < count / 2
    # How far real pixels go in this direction. A saturated core has wings, so it is not far beyond them.
    reach = max(noise, depth if value < sky else height)
    if is_code:
        return distance > 10 * reach
    if count > 1:
        return distance > (10 if value < sky else 100) * reach
    return distance > 1e6 * reach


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
    import cv2

    method = cv2.INTER_AREA if np.all(np.less_equal(size, flux.shape[1:])) else cv2.INTER_LINEAR
    return np.array([cv2.resize(band, size[::-1], interpolation=method) for band in flux])
