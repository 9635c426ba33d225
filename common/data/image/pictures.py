"""The base spec of a recipe that reads ordinary pictures, as RGB of one size."""

import hashlib
import tempfile
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from PIL import Image, ImageOps

from ...console import counted, listing, say
from ...errors import require
from ..array.stack_inputs import FilesOrStacks
from ..examples import Examples
from ..file_inputs import Files
from ..spec import Preprocessing, TrainingSet
from .bit_depths import peak_range, require_one_depth, require_trained_depth
from .decoding import EXTENSIONS, decode
from .idx import is_idx_file, list_idx
from .images import as_16_bits, for_display, resized_rgb, thumbnail
from .recordio import list_records
from .spec import ArraySpec, training_items
from .store import ArrayReader, BadImage, Decoded, Noted, decode_all

SIZES_SAMPLED = 50


@dataclass
class PictureReader(ArrayReader):
    """Gives upright RGB in uint8 or uint16, or only the first channel of images that are known to be grey."""

    height: int
    width: int
    bits: int | None = None  # data.bits
    channels: int = 3
    trained_peaks: list[int] | None = field(default=None, repr=False)
    resize: str = "area"  # the name of a Resize

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.channels, self.height, self.width

    def decode(self, loaded: Any) -> Decoded:
        picture = decode(loaded, self.bits)
        pixels = resized_rgb(picture.pixels, self.height, self.width, self.resize)[: self.channels]
        return Decoded(pixels, {"size": picture.pixels.shape[:2], "peak": picture.peak}, picture.pixels)

    def signature(self, decoded: Decoded) -> tuple[bytes, np.ndarray]:
        """The key is of three channels of 16 bits, so it is the same if a picture is saved as grey or in 8 bits."""
        whole = decoded.whole.transpose(2, 0, 1)
        key = hashlib.sha256()
        for channel in range(3):
            key.update(np.ascontiguousarray(as_16_bits(whole[channel % len(whole)])).data)
        return key.digest()[:16], thumbnail(whole)

    def review(self, notes: list[Noted], examples: Examples) -> None:
        peaks = [each.note["peak"] for each in notes]
        require_trained_depth(peaks, self.trained_peaks, self.bits)
        if not examples.query.task:
            return
        require_one_depth(peaks, [each.source for each in notes])
        counts = Counter("{}x{}".format(*each.note["size"]) for each in notes)
        sizes = listing((f"{size} ({n:,})" if len(counts) > 1 else size for size, n in counts.most_common()), 3)
        if list(counts) != [size := f"{self.height}x{self.width}"]:
            sizes += f", each resized to {size}"
        say(f"{counted(len(notes), 'image')} of {sizes} (height x width).")
        if len(counts) > 1:
            say("Their sizes differ, and the network cannot see by how much.")


@dataclass(kw_only=True)
class PictureSpec(ArraySpec):
    """Its inputs are (3, height, width) of uint8, or of uint16 if any file has 16 bits."""

    size: list[int]  # the height and width to which files are resized
    bits: int | None = None  # training's data.bits, which predict uses unless it is given another
    peaks: list[int] | None = None  # the training files' depth, as in bit_depths.py; None: predict does not check it
    resize: str = "area"  # the name of a Resize

    keeps_grey: ClassVar[bool] = False  # whether `encode` takes one channel, which is all that IDX files have

    @classmethod
    def choose_size(cls, usual: tuple[int, int], config: Any) -> tuple[int, int]:
        """The height and width to resize to, given those that the training images usually have."""
        return usual

    @classmethod
    def measure(cls, data: TrainingSet) -> dict[str, Any]:
        """The fields of this class, for a subclass's `fit`."""
        store = data.rows.store
        reader = store.reader
        peaks = peak_range([note.get("peak", 0) for note in store.arrays.notes])
        return {"size": [reader.height, reader.width], "bits": reader.bits, "peaks": peaks, "resize": reader.resize}

    @classmethod
    def inputs(cls, config: Any, trained: Self | None) -> Files:
        return FilesOrStacks(config.data, EXTENSIONS, pack_reader=pack_reader, as_array=as_pixels)

    @classmethod
    def new_reader(cls, examples: Examples, config: Any) -> PictureReader:
        height, width = cls.choose_size(usual_size(examples), config)
        return PictureReader(height, width, config.data.bits, cls._channels(examples))

    def reader(self, examples: Examples, config: Any) -> PictureReader:
        height, width = self.size
        bits = config.data.bits or self.bits
        return PictureReader(height, width, bits, self._channels(examples), self.peaks, self.resize)

    @classmethod
    def _channels(cls, examples: Examples) -> int:
        return 1 if cls.keeps_grey and all(is_idx_file(each.table.path) for each in examples.listings) else 3

    def pictures(self, value: np.ndarray) -> list[np.ndarray]:
        if value.dtype.kind == "f":
            value = (255 * (value - value.min()) / (np.ptp(value) or 1)).astype(np.uint8)
        return [for_display(value[np.arange(3) % len(value)])]

    def continued_from(self, earlier: Self) -> Self:
        return replace(earlier, columns=self.columns, peaks=self.peaks)

    def probe(self) -> list[Any]:
        """Six small generated colour images that are not square."""
        return np.random.default_rng(0).integers(256, size=(6, 3, 5, 7)).tolist()

    def probe_inputs(self, probe: list[Any]) -> list[np.ndarray]:
        """They are saved and read again, so that the probe checks the decoding and the resizing too."""
        reader = PictureReader(self.size[0], self.size[1], resize=self.resize)
        with tempfile.TemporaryDirectory(prefix="trainbook-") as folder:
            return [reader.decode(Path(path)).pixels for path in save_pictures(probe, Path(folder))]

    def raw_probe(self, folder: Path) -> list[Any]:
        return save_pictures(self.probe(), folder)

    def preprocessing(self) -> Preprocessing:
        return Preprocessing("images", {"size": self.size})


def pack_reader(path: Path) -> Any:
    """The function that lists the images of a RecordIO or IDX file, or None for any other file."""
    if is_idx_file(path):
        return list_idx
    return list_records if path.suffix.lower() == ".rec" else None


def save_pictures(images: list[Any], folder: Path) -> list[str]:
    """Save each (3, height, width) as a PNG file, and give the paths."""
    paths = [str(folder / f"{place}.png") for place in range(len(images))]
    for path, pixels in zip(paths, images, strict=True):
        Image.fromarray(np.dstack(pixels).astype(np.uint8)).save(path)
    return paths


def usual_size(examples: Examples) -> tuple[int, int]:
    """The height and width that most training images have, going by a sample.

    If they vary, it is a square of their median side. Images that are twice as wide as high, or the reverse, would
    suffer in a square, so they get their median height and median width.
    """
    some = decode_all(training_items(examples, SIZES_SAMPLED), PictureReader(1, 1), lambda image: image.note)
    sizes = [note["size"] for note in some if not isinstance(note, BadImage)] or [(8, 8)]
    ((size, count),) = Counter(sizes).most_common(1)
    if 2 * count > len(sizes):
        return size
    height, width = (int(side) for side in np.median(sizes, axis=0))
    if max(height, width) >= 2 * min(height, width):
        return height, width
    return int(np.median(sizes)), int(np.median(sizes))


def as_pixels(item: Any, what: str) -> np.ndarray:
    """A Pillow image or an array from Python, checked, with its channels last. `what` names it in a message."""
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
