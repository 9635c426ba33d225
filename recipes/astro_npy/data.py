"""Class folders of cutouts to checked, stretched, split arrays in a memory map."""

import hashlib
import json
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from trainbook.common.console import counted, listing, say
from trainbook.common.data.cache import MapsPixels, cached, require_room
from trainbook.common.data.class_folders import ClassFiles, class_files, split_files
from trainbook.common.data.files import extension, fingerprint
from trainbook.common.data.image.images import shrunk
from trainbook.common.data.row_errors import RowErrors, stop_or_skip
from trainbook.common.data.settings import height_and_width
from trainbook.common.data.splits import ClassSplit, Subset
from trainbook.common.errors import require

from .config import MAX_BANDS, MAX_BATCH_VALUES, MAX_SIDE, Config
from .cutouts import EXTENSIONS, FITS_EXTENSIONS, BadCutout, holes_in, image_units, read_cutout, without_background
from .orientation import oriented_classes
from .pixel_scales import pixel_scale, require_one_scale
from .spec import STORED, Reading, Spec

SHAPES_SAMPLED = 2000
THUMBNAIL = (16, 16)
ADVICE = {"unclear layout": " data.layout=chw or hwc sets the layout.", "not an image": " data.hdu names a FITS unit."}


@dataclass
class Data(MapsPixels):
    files: ClassFiles
    cache: Path
    split: ClassSplit
    spec: Spec
    fingerprint: str

    @cached_property
    def pixels(self) -> np.ndarray:
        """(files, bands, height, width), as the network sees them."""
        return mapped_pixels(self.cache, self.spec.reading)


def mapped_pixels(file: Path, reading: Reading) -> np.ndarray:
    return np.asarray(np.memmap(file, STORED, "r")).reshape(-1, reading.bands, reading.height, reading.width)


def load(config: Config, data: Path, test_data: Path | None) -> Data:
    """Read, stretch and split, say what was found, and resolve the settings that depend on it."""
    settings, files = config.data, class_files(data, test_data, EXTENSIONS)
    sides = (f"{side}/{name}" for side, name in zip(files.given, files.names, strict=True))
    content = fingerprint(zip(sides, files.paths, strict=True))
    reading = choose_reading(
        config, [path for path, side in zip(files.paths, files.given, strict=True) if side == Subset.train]
    )
    entry = cached((content, reading), lambda folder: write_cache(folder, files.paths, reading), Path(__file__).parent)
    notes = json.loads((entry / "notes.json").read_text())
    errors: RowErrors = {row: [(kind, f"{files.paths[row]} {detail}.")] for row, kind, detail in notes["errors"]}
    advice = "".join(dict.fromkeys(ADVICE.get(kind, "") for _, kind, _ in notes["errors"]))
    unusable = stop_or_skip(errors, settings, advice, noun="file")

    describe(notes, files.names, reading)
    readable = (path for row, path in enumerate(files.paths) if row not in errors)
    fits = next((path for path in readable if extension(path) in FITS_EXTENSIONS), None)
    if fits and settings.hdu is None and len(units := image_units(fits)) > 1:
        say(f"{fits.name} has several images ({listing(units)}). Only the first is read, unless you set data.hdu.")
    scales = [(scale, files.names[row]) for row, scale in notes["scales"]]
    if not settings.any_scale:
        require_one_scale(scales)

    split = split_files(
        np.fromfile(entry / "keys", "S16"), files.labels, files.given, unusable, files.names, settings, config.seed
    )
    config.resolve(len(split.train))
    config.keep_small_images_in_fp32(reading.height, reading.width)
    if settings.rotate is None:
        settings.rotate = may_rotate(mapped_pixels(entry / "cutouts", reading), split, config.seed)
    shares = np.bincount(split.labels[split.train]) / len(split.train)
    spec = Spec(
        config.model.name,
        config.model.width,
        split.classes,
        replace(reading, rotate=settings.rotate, flip=settings.flip),
        class_shares=shares.tolist() if config.train.balance else None,
        pixel_scales=[min(scales)[0], max(scales)[0]] if scales else None,
    )
    return Data(files, entry / "cutouts", split, spec, content)


def may_rotate(pixels: np.ndarray, split: ClassSplit, seed: int) -> bool:
    if oriented := oriented_classes(pixels, split, seed):
        say(f"Orientation helps to recognise {listing(oriented)}, so cutouts are not rotated (see data.rotate).")
    return not oriented


def describe(notes: dict[str, list[Any]], names: list[str], reading: Reading) -> None:
    cutouts = counted(len(names) - len(notes["errors"]), "cutout")
    say(f"{cutouts} of {counted(reading.bands, 'band')}, at {reading.height}x{reading.width}.")
    if ragged := [names[row] for row in notes["ragged"]]:
        how = "resampled" if reading.resample else "padded or cropped about the centre"
        say(f"Of another shape, and {how}: {counted(len(ragged), 'cutout')} ({listing(ragged, 2)}).")
    if holed := [names[row] for row, _ in notes["holes"]]:
        pixels = counted(sum(count for _, count in notes["holes"]), "NaN, infinite or fill pixel")
        say(f"Set to the background: {pixels} in {counted(len(holed), 'cutout')} ({listing(holed, 2)}).")


def choose_reading(config: Config, paths: list[Path]) -> Reading:
    """The commonest band count and shape, among a spread of the training side's files."""
    settings, shapes = config.data, Counter[tuple[int, ...]]()
    for path in paths[:: len(paths) // SHAPES_SAMPLED + 1]:
        with suppress(BadCutout):  # reported later, with all the others
            shapes[read_cutout(path, settings.hdu, settings.layout).shape] += 1
    shapes = shapes or Counter([(1, 4, 4)])
    bands = Counter(shape[0] for shape in shapes.elements()).most_common(1)[0][0]
    # Where shapes tie, the largest loses nothing.
    size = max((count, shape[1] * shape[2], shape[1:]) for shape, count in shapes.items() if shape[0] == bands)[2]
    height, width = height_and_width(settings.size, 4, MAX_SIDE) if settings.size else size
    require(
        4 <= max(height, width) <= MAX_SIDE and bands <= MAX_BANDS,
        f"The cutouts have {counted(bands, 'band')} of {height}x{width}. The limits are {MAX_BANDS} bands, and from 4 "
        f"to {MAX_SIDE:,} for the longer side. See data.size, data.resample and data.layout.",
    )
    most = MAX_BATCH_VALUES // (bands * height * width)
    require(
        config.train.batch_size <= most,
        f"With {counted(bands, 'band')} of {height}x{width}, train.batch_size is at most {most:,}. Or lower data.size.",
    )
    return Reading(bands, height, width, settings.hdu, str(settings.layout), settings.resample, settings.noise)


def write_cache(folder: Path, paths: list[Path], reading: Reading) -> None:
    """Write `cutouts` for the network, `keys` and `thumbnails` for finding copies, and `notes.json`."""
    blank, no_thumbnail = np.zeros((reading.bands, reading.height, reading.width), STORED), np.zeros(THUMBNAIL, "f4")
    require_room(folder, len(paths) * (blank.nbytes + no_thumbnail.nbytes))
    notes: dict[str, list[Any]] = {"errors": [], "ragged": [], "holes": [], "scales": []}
    with (
        (folder / "cutouts").open("wb") as cutouts,
        (folder / "keys").open("wb") as keys,
        (folder / "thumbnails").open("wb") as thumbnails,
    ):
        for row, path in enumerate(paths):
            try:
                raw = reading.read(path)
                cutout = reading.prepare(raw, path)
            except BadCutout as error:
                cutout, key, thumbnail = blank, bytes(16), no_thumbnail
                notes["errors"].append((row, error.kind, error.detail))
            else:
                key, thumbnail = key_of(raw), thumbnail_of(raw)
                if raw.shape != cutout.shape:
                    notes["ragged"].append(row)
                if holes := sum(int(holes_in(band).sum()) for band in raw):
                    notes["holes"].append((row, holes))
                if scale := pixel_scale(path, reading.hdu):
                    notes["scales"].append((row, scale))
            cutouts.write(cutout.data)
            keys.write(key)
            thumbnails.write(thumbnail.data)
    (folder / "notes.json").write_text(json.dumps(notes))


def key_of(raw: np.ndarray) -> bytes:
    """Equal for equal values, whatever their type and byte order."""
    values = raw.astype(np.float64) + 0.0  # -0.0 becomes 0.0
    values[np.isnan(values)] = np.nan  # NaN has many bit patterns
    return hashlib.sha256(repr(values.shape).encode() + values.tobytes()).digest()[:16]


def thumbnail_of(raw: np.ndarray) -> np.ndarray:
    """From -1 to 1 sigma. Many sources look alike, but only copies share their noise, so the source is clipped away."""
    flux, noise = without_background(raw)
    clipped = (flux / noise).clip(-1, 1).mean(axis=0, keepdims=True)
    return shrunk(clipped.astype(np.float32), *THUMBNAIL)[0]
