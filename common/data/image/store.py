"""Images or arrays of one shape: decoded once into the memory-mapped cache, or one at a time for prediction."""

import hashlib
import inspect
import json
import math
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from joblib import cpu_count

from ..array.errors import BadArray
from ..cache import MapsPixels, cached, require_room
from ..examples import Examples
from ..row_errors import BadImage
from .decoding import why_unopenable
from .images import MAX_THREADS, THUMBNAIL_SIDE, as_16_bits

ITEMS_AT_ONCE = 64  # these two limit what is read ahead for the threads
VALUES_AT_ONCE = 2**22


class Decoded(NamedTuple):
    pixels: np.ndarray  # of the reader's shape
    note: dict[str, Any]  # for `review`, as JSON can hold it
    whole: Any  # for `signature`: the image before any setting changed it


class Noted(NamedTuple):
    row: int  # the first that has the image
    source: str  # its class, or the folder that holds it
    note: dict[str, Any]


class ArrayReader:
    """Turns a file or an array into pixels. A subclass is a dataclass, whose repr holds all that they depend on.

    `load` and `decode` raise BadArray for an item that cannot be used.
    """

    dtype: type = np.uint8  # of the pixels. If one image of uint8 has 16 bits, all are widened

    @property
    def shape(self) -> tuple[int, int, int]:
        """Channels, height and width."""
        raise NotImplementedError

    def load(self, item: Any) -> Any:
        """The part of the work that must stay on one thread."""
        return item

    def decode(self, loaded: Any) -> Decoded:
        raise NotImplementedError

    def signature(self, decoded: Decoded) -> tuple[bytes, np.ndarray]:
        """Sixteen bytes that are equal for exact copies, and a 16x16 thumbnail by which near-copies are found."""
        raise NotImplementedError

    def review(self, notes: list[Noted], examples: Examples) -> None:
        """Check the usable images together, and say what was found."""


@dataclass
class Arrays(MapsPixels):
    """Many images in the cache. One that has an error is all zeros."""

    entry: Path
    fingerprint: str  # of the items' bytes
    shape: tuple[int, ...]
    dtype: str
    notes: list[dict[str, Any]]
    errors: dict[int, BadImage]

    @cached_property
    def pixels(self) -> np.ndarray:
        return np.asarray(np.memmap(self.entry / "pixels", self.dtype, "r", shape=self.shape))

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, place: Any) -> np.ndarray:
        return self.pixels[place]

    def keys(self) -> np.ndarray:
        return np.fromfile(self.entry / "keys", "S16")

    def thumbnails(self) -> np.ndarray:
        return np.fromfile(self.entry / "thumbnails", np.float32).reshape(-1, THUMBNAIL_SIDE, THUMBNAIL_SIDE)


def store_arrays(items: Callable[[], Iterable[Any]], reader: ArrayReader) -> Arrays:
    """The entry is keyed by the items' bytes, so a change is noticed whatever a file's date says."""
    digests = list(on_threads(_digest, items()))
    fingerprint = hashlib.sha256(repr(digests).encode()).hexdigest()
    code = Path(inspect.getfile(type(reader))).parent
    entry = cached((fingerprint, reader), partial(_write, items(), len(digests), reader), code)
    saved = json.loads((entry / "notes.json").read_text())
    return Arrays(
        entry=entry,
        fingerprint=fingerprint,
        shape=(len(digests), *reader.shape),
        dtype=saved["dtype"],
        notes=saved["notes"],
        errors={place: BadImage(*error) for place, error in saved["errors"]},
    )


def decode_all(items: Iterable[Any], reader: ArrayReader, keep: Callable[[Decoded], Any]) -> Iterator[Any]:
    """For each item, its BadImage or what `keep` takes of it, so that its full-size pixels can be freed at once."""
    loaded = (_attempt(reader.load, item) for item in items)
    return on_threads(partial(_attempt, lambda each: keep(reader.decode(each))), loaded)


def _attempt(step: Callable[[Any], Any], item: Any) -> Any:
    try:
        return item if isinstance(item, BadImage) else step(item)
    except BadArray as error:
        return BadImage(error.kind, error.detail)


def on_threads(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """Like map. It works a little ahead of its reader, so neither items nor results pile up in memory."""
    with ThreadPoolExecutor(min(cpu_count(), MAX_THREADS)) as pool:
        batch = []
        values = 0
        for item in items:
            batch.append(item)
            values += getattr(item, "size", 0)
            if values >= VALUES_AT_ONCE or len(batch) == ITEMS_AT_ONCE:
                yield from pool.map(function, batch)
                batch = []
                values = 0
        yield from pool.map(function, batch)


def _digest(item: Any) -> bytes | BadImage:
    if isinstance(item, np.ndarray):
        return hashlib.sha256(f"{item.dtype}{item.shape}".encode() + item.tobytes()).digest()
    if not isinstance(item, Path):
        return hashlib.sha256(item.read_bytes()).digest()
    if error := why_unopenable(item):
        return error
    with item.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _write(items: Iterable[Any], count: int, reader: ArrayReader, folder: Path) -> None:
    blank: np.ndarray = np.zeros(reader.shape, reader.dtype)
    keys = np.zeros(count, "S16")
    thumbnails = np.zeros((count, THUMBNAIL_SIDE, THUMBNAIL_SIDE), np.float32)
    require_room(folder, count * blank.nbytes + thumbnails.nbytes)
    errors = []
    notes: list[dict[str, Any]] = [{}] * count
    with (folder / "pixels").open("wb+") as file:
        for place, found in enumerate(
            decode_all(items, reader, lambda it: (it.pixels, it.note, *reader.signature(it)))
        ):
            if isinstance(found, BadImage):
                errors.append((place, found))
                pixels = blank
            else:
                pixels, notes[place], keys[place], thumbnails[place] = found
            if pixels.dtype == np.uint16 and blank.dtype == np.uint8:
                blank = as_16_bits(blank)
                _widen(file, place, math.prod(reader.shape))
            file.write(np.ascontiguousarray(as_16_bits(pixels) if blank.dtype == np.uint16 else pixels).data)
    keys.tofile(folder / "keys")
    thumbnails.tofile(folder / "thumbnails")
    (folder / "notes.json").write_text(json.dumps({"dtype": blank.dtype.name, "errors": errors, "notes": notes}))


def _widen(file: BinaryIO, images: int, values: int) -> None:
    """Rewrite the images so far in 16 bits. It goes from the end, so that nothing is overwritten unread."""
    for place in reversed(range(images)):
        file.seek(place * values)
        narrow = np.frombuffer(file.read(values), np.uint8)
        file.seek(2 * place * values)
        file.write(as_16_bits(narrow).data)
    file.seek(2 * images * values)
