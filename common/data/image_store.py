"""Many images, each decoded once into the memory-mapped cache."""

import hashlib
import json
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ..console import counted, listing, say
from .cache import MapsPixels, cached, require_room
from .images import BadImage, as_16_bits, on_threads, read_image, why_unopenable


@dataclass
class ImageStore(MapsPixels):
    file: Path
    dtype: str  # uint8, or uint16 if any image has 16 bits
    size: tuple[int, int]
    keys: np.ndarray  # for each path; equal exactly where the resized pixels are
    faults: dict[int, BadImage]
    originals: Counter[tuple[int, ...]]  # the images' own sizes
    fingerprint: str

    @cached_property
    def pixels(self) -> np.ndarray:
        """(paths, 3, height, width). An image with a fault is black."""
        return np.asarray(np.memmap(self.file, self.dtype, "r", shape=(len(self.keys), 3, *self.size)))

    def describe(self) -> None:
        sizes = listing((f"{height}x{width} ({count:,})" for (height, width), count in self.originals.most_common()), 3)
        say(
            f"{counted(self.originals.total(), 'image')} of {sizes}, each resized to {self.size[0]}x{self.size[1]} "
            f"(height x width) and kept in {8 * np.dtype(self.dtype).itemsize} bits."
            + " Their sizes differ, and the network cannot see by how much."
            * (len(self.originals) > 1)
        )


def store_images(paths: list[Path], size: tuple[int, int]) -> ImageStore:
    """The entry is keyed by the files' bytes, so a change is noticed whatever the file's date says."""
    fingerprint = hashlib.sha256(repr(list(on_threads(_digest, paths))).encode()).hexdigest()
    entry = cached(("images", fingerprint, size), lambda folder: _write(folder, paths, size))
    notes = json.loads((entry / "notes.json").read_text())
    faults = {place: BadImage(*fault) for place, fault in notes["faults"]}
    originals = Counter(map(tuple, notes["originals"]))
    keys = np.fromfile(entry / "keys", "S16")
    return ImageStore(entry / "pixels", notes["dtype"], size, keys, faults, originals, fingerprint)


def _digest(path: Path) -> bytes | BadImage:
    if fault := why_unopenable(path):
        return fault
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _write(folder: Path, paths: list[Path], size: tuple[int, int]) -> None:
    black = np.zeros((3, *size), np.uint8)
    require_room(folder, len(paths) * black.nbytes)
    faults, originals, is_wide = [], [], False
    with (folder / "pixels").open("wb+") as file, (folder / "keys").open("wb") as keys:
        for place, image in enumerate(on_threads(lambda path: read_image(path, *size), paths)):
            if isinstance(image, BadImage):
                faults.append((place, image))
                pixels = black
            else:
                originals.append(image.original)
                pixels = image.pixels
            if pixels.dtype == np.uint16 and not is_wide:
                is_wide = True
                for earlier in reversed(range(place)):  # from the end, so that nothing is overwritten unread
                    file.seek(earlier * black.nbytes)
                    narrow = np.frombuffer(file.read(black.nbytes), np.uint8)
                    file.seek(2 * earlier * black.nbytes)
                    file.write(as_16_bits(narrow).data)
                file.seek(2 * place * black.nbytes)
            wide = as_16_bits(pixels)
            file.write((wide if is_wide else pixels).data)
            keys.write(hashlib.sha256(wide.data).digest()[:16])
    notes = {"dtype": "uint16" if is_wide else "uint8", "faults": faults, "originals": originals}
    (folder / "notes.json").write_text(json.dumps(notes))
