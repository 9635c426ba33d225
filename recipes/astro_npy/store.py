"""Every cutout, checked and stretched once, and kept in a memory map in the cache."""

import hashlib
import json
from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter

from trainbook.common.console import counted, listing, say
from trainbook.common.data.array.errors import BadArray
from trainbook.common.data.array.fits import is_fits, units_read
from trainbook.common.data.cache import MapsPixels, cached, require_room
from trainbook.common.data.image.copies import image_copies
from trainbook.common.data.image.images import shrunk
from trainbook.common.data.row_errors import RowErrors

from .cutouts import Flux, stretched
from .pixel_scales import pixel_scale
from .reading import STORED, Reading
from .sources import Sources

THUMBNAIL = (16, 16)


class CutoutStore(MapsPixels):
    """store[row] is (bands, height, width), as the network sees it. A file that cannot be used is all zeros."""

    def __init__(self, sources: Sources, reading: Reading) -> None:
        self.parts, self.places, self.reading = sources.parts, sources.places, reading
        self.folder = cached((sources.content, len(self), reading), self._write, Path(__file__).parent)
        self.notes: dict[str, list[Any]] = json.loads((self.folder / "notes.json").read_text())

    @cached_property
    def pixels(self) -> np.ndarray:
        shape = len(self), self.reading.bands, self.reading.height, self.reading.width
        return np.asarray(np.memmap(self.folder / "cutouts", STORED, "r", shape=shape))

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, row: int) -> np.ndarray:
        return self.pixels[row]

    def keys(self) -> np.ndarray:
        return np.fromfile(self.folder / "keys", "S16")

    def copies(self) -> np.ndarray:
        return image_copies(np.fromfile(self.folder / "thumbnails", np.float32).reshape(-1, *THUMBNAIL))

    def errors(self) -> RowErrors:
        return {row: [(kind, f"{self.places[row]} {detail}.")] for row, kind, detail in self.notes["errors"]}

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
        for units in self.notes["units"]:
            say(units)

    def _write(self, folder: Path) -> None:
        """Write `cutouts` for the network, `keys` and `thumbnails` for finding copies, and `notes.json`."""
        reading = self.reading
        blank = np.zeros((reading.bands, reading.height, reading.width), STORED)
        keys, thumbnails = np.zeros(len(self), "S16"), np.zeros((len(self), *THUMBNAIL), np.float32)
        require_room(folder, len(self) * blank.nbytes + thumbnails.nbytes)
        notes: dict[str, list[Any]] = {"errors": [], "ragged": [], "holes": [], "scales": [], "units": []}
        with (folder / "cutouts").open("wb") as file:
            for row, item in enumerate(chain.from_iterable(self.parts)):
                try:
                    flux = reading.flux(reading.read(item, ""), "")
                    cutout = reading.prepare(flux, "")
                except BadArray as error:
                    notes["errors"].append((row, error.kind, error.detail))
                    file.write(blank.data)
                    continue
                file.write(cutout.data)
                # No setting may change the split, so the key is of the whole cutout, in units of its own noise.
                whole = cutout
                if flux.values.shape != cutout.shape or reading.noise:
                    whole = stretched(flux, flux.values[0].shape, False, None, "").astype(STORED)
                keys[row], thumbnails[row] = least_hash(whole), thumbnail_of(flux)
                if flux.values.shape != cutout.shape:
                    notes["ragged"].append(row)
                if flux.holes:
                    notes["holes"].append((row, flux.holes))
                if isinstance(item, Path) and is_fits(item):
                    if scale := pixel_scale(item, reading.hdu):
                        notes["scales"].append((row, scale))
                    if not notes["units"] and (units := units_read(item, reading.hdu)):
                        notes["units"].append(units)
        keys.tofile(folder / "keys")
        thumbnails.tofile(folder / "thumbnails")
        (folder / "notes.json").write_text(json.dumps(notes))


def least_hash(cutout: np.ndarray) -> bytes:
    """The same for all eight quarter turns and mirror images, which people often save as files of their own."""
    views = (np.rot90(view, quarters, (1, 2)) for view in (cutout, cutout[..., ::-1]) for quarters in range(4))
    return min(hashlib.sha256(view.tobytes()).digest()[:16] for view in views)


def thumbnail_of(flux: Flux) -> np.ndarray:
    """A small picture of the cutout's noise. Many sources look alike, but only copies share their noise."""
    image = flux.values.mean(axis=0)
    image = cv2.resize(image, (64, 64), interpolation=cv2.INTER_AREA if min(image.shape) >= 64 else cv2.INTER_LINEAR)
    small = shrunk(gaussian_filter(image, 2)[None], *THUMBNAIL)[0]  # finer noise would not survive in a resized copy
    detail = small - gaussian_filter(small, 1)
    variance = gaussian_filter(detail**2, 1)
    if not variance.any():
        return detail
    # The quietest tenth of the picture is taken for sky. Where it varies much more, there is a source to fade out.
    sky_variance = np.quantile(variance[variance > 0], 0.1)
    return detail / np.sqrt(sky_variance) / (1 + (variance / (6 * sky_variance)) ** 2)
