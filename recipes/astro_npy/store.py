"""Every cutout, checked and stretched once, and kept in a memory map in the cache."""

import hashlib
import json
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter

from trainbook.common.console import counted, listing, say
from trainbook.common.data.cache import MapsPixels, cached, require_room
from trainbook.common.data.image.copies import image_copies
from trainbook.common.data.image.images import shrunk
from trainbook.common.data.row_errors import RowErrors

from .cutouts import BadCutout, holes_in, image_units, is_fits, prepare, without_background
from .pixel_scales import pixel_scale
from .reading import STORED, Reading

THUMBNAIL = (16, 16)


class CutoutStore(MapsPixels):
    """store[row] is (bands, height, width), as the network sees it. A file that cannot be used is all zeros."""

    def __init__(self, paths: list[Path], fingerprint: str, reading: Reading) -> None:
        self.paths, self.reading = paths, reading
        self.folder = cached((fingerprint, reading), self._write, Path(__file__).parent)
        self.notes: dict[str, list[Any]] = json.loads((self.folder / "notes.json").read_text())

    @cached_property
    def pixels(self) -> np.ndarray:
        shape = len(self.paths), self.reading.bands, self.reading.height, self.reading.width
        return np.asarray(np.memmap(self.folder / "cutouts", STORED, "r", shape=shape))

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, row: int) -> np.ndarray:
        return self.pixels[row]

    def keys(self) -> np.ndarray:
        return np.fromfile(self.folder / "keys", "S16")

    def copies(self) -> np.ndarray:
        return image_copies(np.fromfile(self.folder / "thumbnails", np.float32).reshape(-1, *THUMBNAIL))

    def errors(self) -> RowErrors:
        return {row: [(kind, f"{self.paths[row]} {detail}.")] for row, kind, detail in self.notes["errors"]}

    def describe(self, names: Sequence[str]) -> None:
        reading, errors = self.reading, self.errors()
        cutouts = counted(len(self) - len(errors), "cutout")
        say(f"{cutouts} of {counted(reading.bands, 'band')}, at {reading.height}x{reading.width}.")
        if ragged := [names[row] for row in self.notes["ragged"]]:
            how = "resampled" if reading.resample else "padded or cropped about the centre"
            say(f"Of another shape, and {how}: {counted(len(ragged), 'cutout')} ({listing(ragged, 2)}).")
        if holed := [names[row] for row, _ in self.notes["holes"]]:
            pixels = counted(sum(count for _, count in self.notes["holes"]), "NaN, infinite or fill pixel")
            say(f"Set to the background: {pixels} in {counted(len(holed), 'cutout')} ({listing(holed, 2)}).")
        fits = next((path for row, path in enumerate(self.paths) if row not in errors and is_fits(path)), None)
        if fits and reading.hdu is None and len(units := image_units(fits)) > 1:
            say(f"{fits.name} has several images ({listing(units)}). Only the first is read, unless you set data.hdu.")

    def _write(self, folder: Path) -> None:
        """Write `cutouts` for the network, `keys` and `thumbnails` for finding copies, and `notes.json`."""
        reading = self.reading
        blank = np.zeros((reading.bands, reading.height, reading.width), STORED)
        keys, thumbnails = np.zeros(len(self), "S16"), np.zeros((len(self), *THUMBNAIL), np.float32)
        require_room(folder, len(self) * blank.nbytes + thumbnails.nbytes)
        notes: dict[str, list[Any]] = {"errors": [], "ragged": [], "holes": [], "scales": []}
        with (folder / "cutouts").open("wb") as file:
            for row, path in enumerate(self.paths):
                try:
                    raw = reading.read(path, path)
                    cutout = reading.prepare(raw, path)
                except BadCutout as error:
                    notes["errors"].append((row, error.kind, error.detail))
                    file.write(blank.data)
                    continue
                file.write(cutout.data)
                # No setting may change the split, so the key is of the whole cutout, in units of its own noise.
                is_whole = raw.shape == cutout.shape and reading.noise is None
                keys[row] = least_hash(cutout if is_whole else prepare(raw, raw[0].shape).astype(STORED))
                thumbnails[row] = thumbnail_of(raw)
                if raw.shape != cutout.shape:
                    notes["ragged"].append(row)
                if holes := sum(int(holes_in(band).sum()) for band in raw):
                    notes["holes"].append((row, holes))
                if scale := pixel_scale(path, reading.hdu):
                    notes["scales"].append((row, scale))
        keys.tofile(folder / "keys")
        thumbnails.tofile(folder / "thumbnails")
        (folder / "notes.json").write_text(json.dumps(notes))


def least_hash(cutout: np.ndarray) -> bytes:
    """The same for all eight quarter turns and mirror images, which people often save as files of their own."""
    views = (np.rot90(view, quarters, (1, 2)) for view in (cutout, cutout[..., ::-1]) for quarters in range(4))
    return min(hashlib.sha256(view.tobytes()).digest()[:16] for view in views)


def thumbnail_of(raw: np.ndarray) -> np.ndarray:
    """A small picture of the cutout's noise. Many sources look alike, but only copies share their noise."""
    image = without_background(raw)[0].mean(axis=0)
    image = cv2.resize(image, (64, 64), interpolation=cv2.INTER_AREA if min(image.shape) >= 64 else cv2.INTER_LINEAR)
    small = shrunk(gaussian_filter(image, 2)[None], *THUMBNAIL)[0]  # finer noise would not survive in a resized copy
    detail = small - gaussian_filter(small, 1)
    variance = gaussian_filter(detail**2, 1)
    if not variance.any():
        return detail
    # The quietest tenth of the picture is taken for sky. Where it varies much more, there is a source to fade out.
    sky_variance = np.quantile(variance[variance > 0], 0.1)
    return detail / np.sqrt(sky_variance) / (1 + (variance / (6 * sky_variance)) ** 2)
