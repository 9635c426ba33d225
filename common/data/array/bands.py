"""Any file or array as (bands, height, width) with its own values, and the shape that a set of them shares."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from ...console import counted, listing
from ...errors import require
from ..files import extension
from ..image import decoding
from ..image.store import readable
from ..settings import MAX_SIDE, height_and_width
from .errors import BadArray
from .files import ARRAY_EXTENSIONS, is_array_file, named_bands, read_array

EXTENSIONS = (*ARRAY_EXTENSIONS, *decoding.EXTENSIONS)
MAX_BANDS = 256
MAX_BATCH_VALUES = 2**28  # images x bands x height x width


def read_bands(path: Path | str, hdu: int | str | None = "auto", layout: str = "auto") -> np.ndarray:
    """A .npy file, a FITS file or a picture, in its own order of rows. `layout` is auto, chw or hwc."""
    path = Path(path)
    if _is_picture(path):
        return decoding.decode(path).pixels.transpose(2, 0, 1)
    return read_array(path, hdu, layout)


def _is_picture(item: Any) -> bool:
    return isinstance(item, Path) and extension(item) in decoding.EXTENSIONS


@dataclass(frozen=True, kw_only=True)
class BandFormat:
    """The shape that a network takes, and where a file has its bands. It is saved in model.json."""

    bands: int = 0
    height: int = 0
    width: int = 0
    hdu: str | None  # data.hdu, with `auto` replaced by the bands' names if the files give them
    layout: str  # data.layout
    resample: bool = False  # data.resample
    is_rgb: bool = False  # the images are colour pictures, which a report shows as they are

    @classmethod
    def of_sample(cls, sample: list[Any], config: Any) -> Self:
        """The commonest number of bands among these files or arrays, and data.size or their commonest size."""
        data = config.data
        found = cls(hdu=named_bands(sample, data.hdu), layout=str(data.layout), resample=data.resample)
        shapes = []
        is_rgb = False
        for item, image in found.read_all(sample):
            shapes.append(image.shape)
            is_picture = _is_picture(item) if isinstance(item, Path) else image.dtype == np.uint8
            is_rgb |= is_picture and len(image) == 3 and not (image == image[0]).all()
        has_arrays = any(is_array_file(item) for item in sample if isinstance(item, Path))
        if is_rgb and not has_arrays:  # a grey picture can pass for colour, but not the reverse
            shapes = [(3, *shape[1:]) for shape in shapes]
        shapes = shapes or [(1, 4, 4)]
        bands = Counter(shape[0] for shape in shapes).most_common(1)[0][0]
        sizes = Counter(shape[1:] for shape in shapes if shape[0] == bands)
        usual = max(sizes, key=lambda size: (sizes[size], size[0] * size[1], size))  # in a tie, the largest crops least
        height, width = height_and_width(data.size, 4, MAX_SIDE) if data.size else usual
        _require_within_limits(bands, height, width, config.train.batch_size)
        return replace(found, bands=bands, height=height, width=width, is_rgb=is_rgb)

    def read_all(self, sample: list[Any]) -> Iterator[tuple[Any, np.ndarray]]:
        """Each good item of a sample, with its image."""
        return readable(sample, lambda item: (item, self.read(item)))

    def read(self, item: Any) -> np.ndarray:
        """A file or an array, at its own size. Once the number of bands is chosen, it must have that many."""
        if isinstance(item, Path) and extension(item) not in EXTENSIONS:
            raise BadArray("unsupported file", item, f"is not a file that ends in {listing(EXTENSIONS)}")
        image = read_bands(item) if _is_picture(item) else read_array(item, self.hdu, self.layout)
        if _is_picture(item) and self.bands in (1, 3) and (image == image[0]).all():
            image = image[:1].repeat(self.bands, axis=0)  # a grey picture may be saved with one channel or three
        if self.bands and len(image) != self.bands:
            detail = f"has {counted(len(image), 'band')} of {image.shape[1]}x{image.shape[2]}"
            raise BadArray("other band count", "The image", f"{detail}, and the model takes {self.bands}")
        return image


def _require_within_limits(bands: int, height: int, width: int, batch_size: int) -> None:
    shape = f"{counted(bands, 'band')} of {height}x{width}"
    require(
        4 <= max(height, width) <= MAX_SIDE and bands <= MAX_BANDS,
        f"The cutouts have {shape}. The limits are {MAX_BANDS} bands, and from 4 to {MAX_SIDE:,} for the longer side. "
        "See data.size, data.resample and data.layout.",
    )
    most = MAX_BATCH_VALUES // (bands * height * width)
    require(batch_size <= most, f"With {shape}, train.batch_size is at most {most:,}. Or lower data.size.")
