"""One .npy or FITS file, or an array in memory, as (bands, height, width) with its own values."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from ...console import say
from ...errors import UserError
from ..files import extension
from .errors import BadArray
from .fits import AUTO, FITS_EXTENSIONS, choose_images, described, images_in, is_fits, open_fits

ARRAY_EXTENSIONS = (".npy", *FITS_EXTENSIONS)
MAX_VALUES = 50_000_000  # in one image
MAX_PLAIN_BANDS = 16  # a longer axis is never taken for the bands just because it is the shortest


class NpyFile:
    """A .npy file, which may lie inside a .npz file. Only its header is read at first, and nothing is unpickled."""

    def __init__(self, path: Any) -> None:
        self.path = path
        with path.open("rb") as file:
            is_old = np.lib.format.read_magic(file) == (1, 0)
            read_header = np.lib.format.read_array_header_1_0 if is_old else np.lib.format.read_array_header_2_0
            self.shape, self.is_fortran, self.dtype = read_header(file)
            self.start = file.tell()  # of the values

    def read(self) -> np.ndarray:
        require_readable(self.path, self.shape, self.dtype)
        with self.path.open("rb") as file:
            return np.lib.format.read_array(file, allow_pickle=False)


def is_array_file(path: Path) -> bool:
    return extension(path) in ARRAY_EXTENSIONS


def read_array(item: Any, hdu: int | str | None = AUTO, layout: str = "auto") -> np.ndarray:
    """`item` is a path or an array, whose masked pixels become NaN. `hdu` and `layout` are the settings."""
    if hasattr(item, "__array__"):
        array = np.where(item.mask, np.nan, item) if np.ma.is_masked(item) else np.asarray(item)
        return bands_first(array, layout, "The array")
    if not isinstance(item, Path):
        raise BadArray("not an array", "The item", f"is a {type(item).__name__}, and not a path or an array")
    with naming_damage(item):
        arrays = _read_fits(item, hdu) if is_fits(item) else [NpyFile(item).read()]
    images = [bands_first(array, layout, item) for array in arrays]
    if len({image.shape[1:] for image in images}) > 1:
        raise BadArray("not an image", item, "has bands of different sizes. Choose some with data.hdu")
    return np.concatenate(images)


def named_bands(sample: Sequence[Any], hdu: str | None) -> str | None:
    """`hdu`, with `auto` replaced by these files' commonest bands by name, so that their order does not matter.

    If the files have several images, it says which are read.
    """
    found = Counter[str]()
    paths = [item for item in sample if isinstance(item, Path)]
    for path in filter(is_fits, paths[:: len(paths) // 50 + 1]):
        with suppress(BadArray), naming_damage(path), open_fits(path) as units:  # a bad file is reported later
            images = images_in(units)
            chosen = choose_images(images, hdu, path)
            if not found and len(images) > 1:
                say(f"{path.name} has the FITS images {described(images)}. Read: {described(chosen)} (see data.hdu).")
            found[",".join(each.band for each in chosen) if len(chosen) > 1 else AUTO] += 1
    return found.most_common(1)[0][0] if found and hdu == AUTO else hdu


@contextmanager
def naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (UserError, MemoryError):
        raise
    except Exception as error:  # each library has many ways to say it
        raise BadArray("damaged file", path, f"is cut short or damaged ({str(error).partition('. ')[0]})") from None


def require_readable(path: Path, shape: tuple[int, ...], dtype: np.dtype | None = None) -> None:
    if dtype is not None and dtype.hasobject:
        raise BadArray("pickled array", path, "holds pickled objects, which could run code. Save it as plain numbers")
    if math.prod(shape) > MAX_VALUES:
        raise BadArray("too large", path, f"claims the shape {shape}, and the limit is {MAX_VALUES:,} values")


def save_bands(images: np.ndarray, folder: Path) -> list[str]:
    """Save each (bands, height, width) as a .npy file, and give the paths."""
    paths = [str(folder / f"{place}.npy") for place in range(len(images))]
    for path, image in zip(paths, images, strict=True):
        np.save(path, image)
    return paths


def _read_fits(path: Path, hdu: int | str | None) -> list[np.ndarray]:
    with open_fits(path) as units:
        chosen = choose_images(images_in(units), hdu, path)
        shapes = {each.place: each.unit.shape for each in chosen}
        require_readable(path, (len(shapes), *max(shapes.values(), key=math.prod)))
        return [each.pixels() for each in chosen]


def bands_first(array: np.ndarray, layout: str, name: Path | str) -> np.ndarray:
    """An image or a cube as (bands, height, width). `layout` is auto, chw or hwc."""
    if array.dtype.kind not in "buif":
        raise BadArray("not an image", name, f"holds {array.dtype}, and not real numbers")
    while array.ndim > 3 and 1 in array.shape:  # as radio images have axes for frequency and polarisation
        array = array.squeeze(array.shape.index(1))
    if array.ndim not in (2, 3) or not array.size:
        raise BadArray("not an image", name, f"has the shape {array.shape}")
    if array.ndim == 2:
        return array[None]
    if layout == "auto":
        layout = _layout_of(array.shape, name)
    return array if layout == "chw" else array.transpose(2, 0, 1)


def _layout_of(shape: tuple[int, ...], name: Path | str) -> str:
    def is_clearly_shorter(axis: int, others: int) -> bool:
        return axis <= MAX_PLAIN_BANDS and (others > MAX_PLAIN_BANDS or others >= 2 * axis)

    first, middle, last = shape
    if is_clearly_shorter(last, min(first, middle)):
        return "hwc"
    if is_fits(name) or is_clearly_shorter(first, min(middle, last)) or first != middle == last:
        return "chw"
    if first == middle != last:
        return "hwc"
    detail = f"is {shape}, and its bands may be first or last. Set data.layout=chw or data.layout=hwc"
    raise BadArray("unclear layout", name, detail)
