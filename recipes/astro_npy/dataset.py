"""Class folders of cutouts to checked, stretched, split arrays in a memory map."""

import hashlib
import json
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from common.console import counted, listing, say
from common.data.cache import MapsPixels, cached, require_room
from common.data.class_folders import ClassFiles, class_files, split_files
from common.data.faults import Faults, stop_or_skip
from common.data.files import extension, fingerprint
from common.data.settings import height_and_width
from common.data.splits import ClassSplit, Side
from common.errors import require

from .config import MAX_BANDS, MAX_BATCH_VALUES, MAX_SIDE, Config
from .cutouts import EXTENSIONS, FITS_EXTENSIONS, BadCutout, holes_in, image_units, prepare, read_cutout
from .spec import STORED, Reading, Spec

SHAPES_SAMPLED = 2000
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
        reading = self.spec.reading
        return np.asarray(np.memmap(self.cache, STORED, "r")).reshape(-1, reading.bands, reading.height, reading.width)


def load(config: Config, data: Path, test_data: Path | None) -> Data:
    """Read, stretch and split, say what was found, and resolve the settings that depend on it."""
    settings, files = config.data, class_files(data, test_data, EXTENSIONS)
    sides = (f"{side}/{name}" for side, name in zip(files.given, files.names, strict=True))
    content = fingerprint(zip(sides, files.paths, strict=True))
    reading = choose_reading(
        config, [path for path, side in zip(files.paths, files.given, strict=True) if side == Side.train]
    )
    entry = cached((content, reading), lambda folder: write_cache(folder, files.paths, reading), Path(__file__).parent)
    notes = json.loads((entry / "notes.json").read_text())
    faults: Faults = {row: [(kind, f"{files.paths[row]} {detail}.")] for row, kind, detail in notes["faults"]}
    advice = "".join(dict.fromkeys(ADVICE.get(kind, "") for _, kind, _ in notes["faults"]))
    unusable = stop_or_skip(faults, settings, advice, noun="file")

    describe(notes, files.names, reading)
    readable = (path for row, path in enumerate(files.paths) if row not in faults)
    fits = next((path for path in readable if extension(path) in FITS_EXTENSIONS), None)
    if fits and settings.hdu is None and len(units := image_units(fits)) > 1:
        say(f"{fits.name} has several images ({listing(units)}). Only the first is read, unless you set data.hdu.")
    split = split_files(
        np.fromfile(entry / "keys", "S16"), files.labels, files.given, unusable, files.names, settings, config.seed
    )
    config.resolve(len(split.train))
    config.keep_small_images_in_fp32(reading.height, reading.width)
    spec = Spec(config.model.name, config.model.width, split.classes, reading)
    return Data(files, entry / "cutouts", split, spec, content)


def describe(notes: dict[str, list[Any]], names: list[str], reading: Reading) -> None:
    cutouts = counted(len(names) - len(notes["faults"]), "cutout")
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
    return Reading(
        bands,
        height,
        width,
        settings.hdu,
        str(settings.layout),
        settings.resample,
        settings.noise,
        settings.rotate,
        settings.flip,
    )


def write_cache(folder: Path, paths: list[Path], reading: Reading) -> None:
    blank = np.zeros((reading.bands, reading.height, reading.width), STORED)
    require_room(folder, len(paths) * blank.nbytes)
    notes: dict[str, list[Any]] = {"faults": [], "ragged": [], "holes": []}
    with (folder / "cutouts").open("wb") as file, (folder / "keys").open("wb") as keys:
        for row, path in enumerate(paths):
            try:
                raw = reading.read(path)
                cutout = reading.prepare(raw, path)
            except BadCutout as fault:
                cutout = whole = blank
                notes["faults"].append((row, fault.kind, fault.detail))
            else:
                # Uneven padding would hide that one cutout is another, turned.
                whole = (
                    cutout
                    if raw.shape == cutout.shape
                    else prepare(raw, raw[0].shape, noise=reading.noise).astype(STORED)
                )
                holes = sum(int(holes_in(band).sum()) for band in raw)
                notes["ragged"] += [row] * (raw.shape != cutout.shape)
                notes["holes"] += [(row, holes)] * bool(holes)
            file.write(cutout.data)
            # People often save turned and mirrored copies. To this network they are one cutout, so they get one key.
            keys.write(
                min(hashlib.sha256(view.tobytes()).digest()[:16] for view in reading.views(whole, any_shape=True))
            )
    (folder / "notes.json").write_text(json.dumps(notes))
