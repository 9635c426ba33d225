"""One .npy or FITS file as (bands, height, width), with its own values."""

import math
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from ...errors import UserError
from ..files import extension
from .errors import BadArray
from .fits import (
    AUTO,
    FITS_EXTENSIONS,
    band_of,
    bands_of_cube,
    choose_units,
    is_fits,
    open_fits,
    pixels_of,
    planes_named,
)

ARRAY_EXTENSIONS = (".npy", *FITS_EXTENSIONS)
MAX_VALUES = 50_000_000  # in one file
MAX_PLAIN_BANDS = 16  # a longer axis is never taken for the bands just because it is the shortest


def is_array_file(path: Path) -> bool:
    return extension(path) in ARRAY_EXTENSIONS


def read_array(path: Path, hdu: int | str | None = AUTO, layout: str = "auto") -> np.ndarray:
    """`hdu` is as in `choose_units`, and `layout` is auto, chw or hwc."""
    with naming_damage(path):
        arrays = _read_fits(path, hdu) if is_fits(path) else [_read_npy(path)]
    images = [bands_first(array, layout, path) for array in arrays]
    if len({image.shape[1:] for image in images}) > 1:
        raise BadArray("not an image", path, "has bands of different sizes")
    return np.concatenate(images)


def named_bands(paths: Sequence[Path], hdu: str | None) -> str | None:
    """What `auto` means for these files: their commonest bands by name, so that their order does not matter."""
    found = Counter[str]()
    for path in filter(is_fits, paths[:: len(paths) // 50 + 1] if hdu == AUTO else []):
        with suppress(BadArray), naming_damage(path), open_fits(path) as units:  # a bad file is reported later
            chosen = choose_units(units, AUTO, path)
            bands = map(band_of, chosen) if len(chosen) > 1 else bands_of_cube(chosen[0])
            found[",".join(bands) or AUTO] += 1
    return found.most_common(1)[0][0] if found else hdu


def from_python(item: Any, layout: str, name: Path | str) -> np.ndarray:
    """An array in memory, as `read_array` would give it. Masked pixels become NaN."""
    if not hasattr(item, "__array__"):
        raise BadArray("not an array", name, f"is a {type(item).__name__}, and not a path or an array")
    array = np.asarray(item)
    return bands_first(np.where(item.mask, np.nan, array) if np.ma.is_masked(item) else array, layout, name)


@contextmanager
def naming_damage(path: Path) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # about headers, which are often a little off the standard
            yield
    except (BadArray, UserError, MemoryError):
        raise
    except Exception as error:  # each library has many ways to say it
        raise BadArray("damaged file", path, f"is cut short or damaged ({str(error).partition('. ')[0]})") from None


def bands_first(array: np.ndarray, layout: str = "auto", path: Path | str = "The array") -> np.ndarray:
    """An image or a cube as (bands, height, width). `path` names it in errors."""
    if array.dtype.kind not in "buif":
        raise BadArray("not an image", path, f"holds {array.dtype}, and not real numbers")

    while array.ndim > 3 and 1 in array.shape:  # as radio images have axes for frequency and polarisation
        array = array.squeeze(array.shape.index(1))
    if array.ndim not in (2, 3) or not array.size:
        raise BadArray("not an image", path, f"has the shape {array.shape}")
    if array.ndim == 2:
        return array[None]
    if layout == "auto":
        layout = _layout_of(array.shape, path)
    return array if layout == "chw" else array.transpose(2, 0, 1)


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
    raise BadArray("unclear layout", path, detail)


def npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """The shape, whether the order is Fortran's, and the type. It leaves the file at the first value."""
    is_old = np.lib.format.read_magic(file) == (1, 0)
    return (np.lib.format.read_array_header_1_0 if is_old else np.lib.format.read_array_header_2_0)(file)


def require_readable(path: Path, shape: tuple[int, ...], dtype: np.dtype | None = None) -> None:
    if dtype is not None and dtype.hasobject:
        raise BadArray("pickled array", path, "holds pickled objects, which could run code. Save it as plain numbers")
    if math.prod(shape) > MAX_VALUES:
        raise BadArray("too large", path, f"claims the shape {shape}, and the limit is {MAX_VALUES:,} values")


def _read_npy(path: Path) -> np.ndarray:
    with path.open("rb") as file:
        shape, _, dtype = npy_header(file)
    require_readable(path, shape, dtype)
    return np.load(path, allow_pickle=False)


def _read_fits(path: Path, hdu: int | str | None) -> list[np.ndarray]:
    with open_fits(path) as units:
        chosen = choose_units(units, hdu, path)
        require_readable(path, (len(chosen), *max((unit.shape for unit in chosen), key=math.prod)))
        if planes := planes_named(chosen[0], hdu):
            return list(pixels_of(chosen[0])[planes])
        return [pixels_of(unit) for unit in chosen]


def save_bands(images: np.ndarray, folder: Path) -> list[str]:
    """Save each (bands, height, width) as a .npy file, and give the paths."""
    paths = [str(folder / f"{place}.npy") for place in range(len(images))]
    for path, image in zip(paths, images, strict=True):
        np.save(path, image)
    return paths
