"""Images or arrays of one shape: decoded once into the memory-mapped cache, or one at a time for prediction."""

import hashlib
import inspect
import json
import stat
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from joblib import cpu_count

from ...progress import with_progress
from ..array.errors import BadArray
from ..cache import MapsPixels, cached, require_room
from ..examples import Examples
from .images import THUMBNAIL_SIDE, as_16_bits

MAX_THREADS = 8  # each may hold a whole decoded image
VALUES_AHEAD = 2**22  # in the arrays that wait for a thread

# What a reader saw in one image, as JSON can hold it. For one that cannot be used, `error` is a BadImage.
Note = dict[str, Any]


class BadImage(NamedTuple):
    """What is kept of a BadArray."""

    kind: str
    detail: str


class Decoded(NamedTuple):
    pixels: np.ndarray  # of the reader's shape
    note: Note  # for `review`
    whole: Any  # for `signature`: the image before any setting changed it


class Noted(NamedTuple):
    row: int  # the first that has the image
    source: str  # its class, or the folder that holds it
    note: Note


class ArrayReader:
    """Turns a file or an array into pixels. A subclass is a dataclass, whose repr holds all that they depend on.

    `load` and `decode` raise BadArray for an item that cannot be used.
    """

    dtype: type = np.uint8  # of the pixels. If one image has 16 bits instead, all are widened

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
    """Many images in the cache. One that cannot be used is all zeros."""

    entry: Path
    fingerprint: str  # of the items' bytes
    shape: tuple[int, ...]
    dtype: str
    notes: list[Note]

    @cached_property
    def pixels(self) -> np.ndarray:
        return np.asarray(np.memmap(self.entry / "pixels", self.dtype, "r", shape=self.shape))

    @property
    def errors(self) -> list[int]:
        """The places of the images that cannot be used."""
        return [place for place, note in enumerate(self.notes) if "error" in note]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, place: Any) -> np.ndarray:
        return self.pixels[place]

    def keys(self) -> np.ndarray:
        return np.fromfile(self.entry / "keys", "S16")

    def thumbnails(self) -> np.ndarray:
        return np.fromfile(self.entry / "thumbnails", np.float32).reshape(-1, THUMBNAIL_SIDE, THUMBNAIL_SIDE)


def store_arrays(items: Callable[[], Iterable[Any]], count: int, reader: ArrayReader) -> Arrays:
    """The entry is keyed by the items' bytes, so a change is noticed whatever a file's date says."""
    digests = list(with_progress(on_threads(partial(_attempt, _digest), items()), count, "Checking the images"))
    fingerprint = hashlib.sha256(repr(digests).encode()).hexdigest()
    code = Path(inspect.getfile(type(reader))).parent
    entry = cached((fingerprint, reader), partial(_write, items, count, reader, reader.dtype), code)
    return Arrays(entry, fingerprint, (count, *reader.shape), **json.loads((entry / "notes.json").read_text()))


def decode_all(items: Iterable[Any], reader: ArrayReader, keep: Callable[[Decoded], Any]) -> Iterator[Any]:
    """For each item, its BadImage or what `keep` takes of it, so that its full-size pixels can be freed at once."""
    loaded = (_attempt(reader.load, item) for item in items)
    return on_threads(partial(_attempt, lambda each: keep(reader.decode(each))), loaded)


def readable(sample: Sequence[Any], read: Callable[[Any], Any]) -> Iterator[Any]:
    """What `read` gives for each good item of a sample. The bad ones are reported later, with all the others."""
    results = (_attempt(read, item) for item in with_progress(sample, len(sample), "Sampling the images"))
    return (each for each in results if not isinstance(each, BadImage))


def on_threads(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """Like map. It works only a little ahead of its reader, so neither items nor results pile up in memory."""
    threads = min(cpu_count(), MAX_THREADS)
    ahead = deque[tuple[Future[Any], int]]()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            ahead.append((pool.submit(function, item), getattr(item, "size", 0)))
            while len(ahead) > 4 * threads or sum(values for _, values in ahead) > VALUES_AHEAD:
                yield ahead.popleft()[0].result()
        yield from (future.result() for future, _ in ahead)


def _attempt(step: Callable[[Any], Any], item: Any) -> Any:
    try:
        return item if isinstance(item, BadImage) else _why_unopenable(item) or step(item)
    except BadArray as error:
        return BadImage(error.kind, error.detail)


def _why_unopenable(item: Any) -> BadImage | None:
    if not isinstance(item, Path):
        return None
    try:
        if not stat.S_ISREG(item.stat().st_mode):
            return BadImage("missing image", "is not a file")
        item.open("rb").close()
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return BadImage("missing image", "does not exist")
    except OSError as error:
        return BadImage("missing image", f"cannot be opened ({error.strerror})")
    return None


def _digest(item: Any) -> bytes:
    if isinstance(item, np.ndarray):
        return hashlib.sha256(f"{item.dtype}{item.shape}".encode() + item.tobytes()).digest()
    if not isinstance(item, Path):
        return hashlib.sha256(item.read_bytes()).digest()
    with item.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _write(items: Callable[[], Iterable[Any]], count: int, reader: ArrayReader, dtype: type, folder: Path) -> None:
    blank: np.ndarray = np.zeros(reader.shape, dtype)
    keys = np.zeros(count, "S16")
    thumbnails = np.zeros((count, THUMBNAIL_SIDE, THUMBNAIL_SIDE), np.float32)
    notes: list[Note] = [{}] * count
    require_room(folder, count * blank.nbytes + thumbnails.nbytes)
    decoded = decode_all(items(), reader, lambda each: (each.pixels, each.note, *reader.signature(each)))
    with (folder / "pixels").open("wb") as file:
        for place, found in enumerate(with_progress(decoded, count, "Decoding the images")):
            if isinstance(found, BadImage):
                pixels = blank
                notes[place] = {"error": found}
            else:
                pixels, notes[place], keys[place], thumbnails[place] = found
            if pixels.itemsize > blank.itemsize:  # the first image of 16 bits, so all are written again
                file.close()
                _write(items, count, reader, np.uint16, folder)
                return
            file.write((as_16_bits(pixels) if dtype is np.uint16 else pixels).tobytes())
    keys.tofile(folder / "keys")
    thumbnails.tofile(folder / "thumbnails")
    (folder / "notes.json").write_text(json.dumps({"dtype": blank.dtype.name, "notes": notes}))
