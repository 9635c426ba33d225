"""Many images, each decoded once into the memory-mapped cache."""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from ...console import counted, listing, say
from ..cache import MapsPixels, cached, require_room
from .copies import image_copies
from .decoding import decode, why_unopenable
from .images import THUMBNAIL_SIDE, BadImage, as_16_bits, cv2, on_threads, resized_rgb, thumbnail
from .recordio import ImageFile


@dataclass
class ImageStore(MapsPixels):
    file: Path
    dtype: str  # uint8, or uint16 if any image has 16 bits; a store of measurements has float32
    size: tuple[int, int]
    keys: np.ndarray  # for each path; equal exactly where the upright, full-size pixels are
    peaks: list[int | None]  # see bit_depths.py. An image with an error has 0
    errors: dict[int, BadImage]
    originals: Counter[tuple[int, ...]]  # the images' own sizes
    fingerprint: str

    @cached_property
    def pixels(self) -> np.ndarray:
        """(paths, 3, height, width). An image with an error is black."""
        return np.asarray(np.memmap(self.file, self.dtype, "r", shape=(len(self.keys), 3, *self.size)))

    @property
    def thumbnails(self) -> np.ndarray:
        """(paths, 16, 16) of float32, from the full-size images. An image with an error has zeros."""
        return np.fromfile(self.file.with_name("thumbnails"), np.float32).reshape(-1, THUMBNAIL_SIDE, THUMBNAIL_SIDE)

    def image(self, place: int) -> np.ndarray:
        return self.pixels[place]

    def describe(self) -> None:
        counts = {f"{height}x{width}": count for (height, width), count in self.originals.most_common()}
        sizes = listing((f"{size} ({count:,})" if len(counts) > 1 else size for size, count in counts.items()), 3)
        if list(counts) != [size := f"{self.size[0]}x{self.size[1]}"]:
            sizes += f", each resized to {size}"
        bits = 8 * np.dtype(self.dtype).itemsize
        say(f"{counted(self.originals.total(), 'image')} of {sizes} (height x width), kept in {bits} bits.")
        if len(self.originals) > 1:
            say("Their sizes differ, and the network cannot see by how much.")


def store_images(paths: Sequence[ImageFile], size: tuple[int, int], bits: int | None = None) -> ImageStore:
    """The entry is keyed by the files' bytes, so a change is noticed whatever the file's date says."""
    fingerprint = hashlib.sha256(repr(list(on_threads(_digest, paths))).encode()).hexdigest()
    entry = cached(("images", fingerprint, size, bits), lambda folder: _write(folder, paths, size, bits))
    notes = json.loads((entry / "notes.json").read_text())
    errors = {place: BadImage(*error) for place, error in notes["errors"]}
    originals = Counter(map(tuple, notes["originals"]))
    keys = np.fromfile(entry / "keys", "S16")
    return ImageStore(entry / "pixels", notes["dtype"], size, keys, notes["peaks"], errors, originals, fingerprint)


def cached_copies(thumbnails: np.ndarray) -> np.ndarray:
    """A group number for each image, which its near-copies share. Finding them takes seconds in a large set."""
    key = "image copies", hashlib.sha256(np.ascontiguousarray(thumbnails).data).digest()
    entry = cached(key, lambda folder: np.save(folder / "groups.npy", image_copies(thumbnails)))
    return np.load(entry / "groups.npy")


def _digest(path: ImageFile) -> bytes | BadImage:
    if not isinstance(path, Path):
        return hashlib.sha256(path.read_bytes()).digest()
    if error := why_unopenable(path):
        return error
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


class _Prepared(NamedTuple):
    pixels: np.ndarray
    key: bytes
    thumbnail: np.ndarray
    original: tuple[int, ...]
    peak: int | None


def _prepare(path: ImageFile, size: tuple[int, int], bits: int | None) -> _Prepared | BadImage:
    """All that is kept of an image, so that its full-size pixels can be freed at once."""
    picture = decode(path, bits)
    if isinstance(picture, BadImage):
        return picture
    full, peak = picture
    return _Prepared(resized_rgb(full, *size), _key(full), thumbnail(full.transpose(2, 0, 1)), full.shape[:2], peak)


def _key(pixels: np.ndarray) -> bytes:
    """A hash of the picture as three channels of 16 bits, so it is the same if saved as grey or RGB, in 8 or 16."""
    key = hashlib.sha256()
    for channel in range(3):
        plane = cv2.extractChannel(pixels, channel % pixels.shape[2])
        for start in range(0, len(plane), 64):  # a few rows at a time stay in the processor's cache
            key.update(as_16_bits(plane[start : start + 64]).data)
    return key.digest()[:16]


def _write(folder: Path, paths: Sequence[ImageFile], size: tuple[int, int], bits: int | None) -> None:
    black = np.zeros((3, *size), np.uint8)
    blank = _Prepared(black, bytes(16), thumbnail(black), size, 0)
    require_room(folder, len(paths) * (black.nbytes + blank.thumbnail.nbytes))
    errors, originals, peaks, is_wide = [], [], [], False
    with (
        (folder / "pixels").open("wb+") as file,
        (folder / "keys").open("wb") as keys,
        (folder / "thumbnails").open("wb") as thumbnails,
    ):
        for place, image in enumerate(on_threads(lambda path: _prepare(path, size, bits), paths)):
            if isinstance(image, BadImage):
                errors.append((place, image))
                image = blank
            else:
                originals.append(image.original)
            if image.pixels.dtype == np.uint16 and not is_wide:
                is_wide = True
                _widen(file, place, black.size)
            file.write((as_16_bits(image.pixels) if is_wide else image.pixels).data)
            keys.write(image.key)
            thumbnails.write(image.thumbnail.data)
            peaks.append(image.peak)
    notes = {"dtype": "uint16" if is_wide else "uint8", "errors": errors, "originals": originals, "peaks": peaks}
    (folder / "notes.json").write_text(json.dumps(notes))


def _widen(file: BinaryIO, images: int, values: int) -> None:
    """Rewrite the images so far in 16 bits. It goes from the end, so that nothing is overwritten unread."""
    for place in reversed(range(images)):
        file.seek(place * values)
        narrow = np.frombuffer(file.read(values), np.uint8)
        file.seek(2 * place * values)
        file.write(as_16_bits(narrow).data)
    file.seek(2 * images * values)
