"""Class folders of cutouts to batches of stretched arrays. cutouts.py says what is done to each cutout."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from trainbook.common.console import warn
from trainbook.common.data.class_folders import class_files, copy_examples, folder_labels, loose_files
from trainbook.common.data.dataset import Input, Preprocessing, Rows, Spec
from trainbook.common.data.files import fingerprint
from trainbook.common.data.image.images import for_display
from trainbook.common.data.image.symmetries import flip, turn
from trainbook.common.data.row_errors import RowErrors, stop_or_skip
from trainbook.common.data.settings import Layout
from trainbook.common.data.splits import Split, Subset

from .config import Config
from .cutouts import EXTENSIONS, SOFTENING, BadCutout, holes_in
from .orientation import may_rotate
from .pixel_scales import require_one_scale, require_trained_scale
from .reading import Reading, choose_reading
from .store import CutoutStore

ADVICE = {"unclear layout": " data.layout=chw or hwc sets the layout.", "not an image": " data.hdu names a FITS unit."}

Pattern = list[list[float | None]]


@dataclass(frozen=True)
class CutoutSpec(Spec):
    name: str  # model.name
    channels: int  # model.width
    reading: Reading
    pixel_scales: list[float] | None = None  # the least and the greatest, in arcseconds, if the files gave any

    def encode(self, inputs: list[np.ndarray]) -> np.ndarray:
        return np.array(inputs, np.float32)  # (batch, bands, height, width)

    def views(self, batch: Any) -> list[Any]:
        """The allowed quarter turns and mirror images. Only a square keeps its shape under all of them."""
        reading = self.reading
        turns = range(0, 4, 1 if reading.height == reading.width else 2) if reading.rotate else [0]
        mirrored = [batch, flip(batch, -1)] if reading.flip else [batch]
        return [turn(view, quarters) for view in mirrored for quarters in turns]

    def pictures(self, value: np.ndarray) -> list[np.ndarray]:
        """The first, middle and last band as blue, green and red, with the first row at the bottom, as in FITS."""
        bands = value[[-1, len(value) // 2, 0], ::-1].astype(np.float32)
        return [for_display((255 * (bands + 0.2).clip(0) / (max(bands.max(), 1) + 0.2)).astype(np.uint8))]

    def reading_settings(self) -> dict[str, Any]:
        names = ("hdu", "layout", "resample", "noise", "rotate", "flip")
        size = f"{self.reading.height}x{self.reading.width}"
        return {"data.size": size} | {f"data.{name}": getattr(self.reading, name) for name in names}

    def probe(self) -> list[Pattern]:
        """Small patterns, with a background, bright pixels and a NaN."""
        patterns = (5 + np.random.default_rng(0).normal(size=(3, 7, 7)) ** 3).round(3).tolist()
        patterns[0][2][3] = None
        return patterns

    def probe_inputs(self, probe: list[Pattern]) -> list[np.ndarray]:
        """Each pattern is tiled to a little off the model's size, so that it is both padded and cropped."""
        reading = self.reading
        rows, columns = np.arange(reading.height + 1) % 7, np.arange(max(reading.width - 1, 2)) % 7
        gains = np.arange(1, reading.bands + 1)[:, None, None]
        patterns = np.array(probe, float) * (reading.noise or 1)
        return [reading.prepare(pattern[rows][:, columns] * gains, "The probe") for pattern in patterns]

    def preprocessing(self) -> Preprocessing:
        steps = [
            "The recipe's cutouts.py needs only NumPy. Its prepare(read_cutout(path, `hdu`, `layout`), "
            "(`height`, `width`), `resample`, `noise`) does the next four steps.",
            "From each band, subtract the median of its measured pixels. Set NaN, infinite and fill pixels to 0.",
            "If `noise` is null, it is the bands' mean of 1.4826 times the median size of their nonzero pixels.",
            "Pad with zeros or crop, about the centre, to `height` and `width`; or resize, if `resample`.",
            f"Divide by {SOFTENING} times the noise. Multiply each pixel by asinh(b) / b, where b is its root mean "
            "square over the bands.",
            "Round to float16, as training did, and give that as float32.",
            "The graph averages over turns if `rotate` and over mirror images if `flip`, and allows for how common "
            "each class was in training.",
            "Unless `pixel_scales` is null, it is the range of arcseconds per pixel that the network was trained on.",
        ]
        return Preprocessing("cutouts", steps, asdict(self.reading) | {"pixel_scales": self.pixel_scales})


def read(config: Config, data: Path, test_data: Path | None) -> Rows:
    files = class_files(data, test_data, EXTENSIONS)
    places = (f"{subset}/{name}" for subset, name in zip(files.given, files.names, strict=True))
    content = fingerprint(zip(places, files.paths, strict=True))
    reading = choose_reading(config, [files.paths[row] for row in np.flatnonzero(files.given == Subset.train)])
    store = CutoutStore(files.paths, content, reading)
    unusable = stop_or_skip_files(store.errors(), config)
    store.describe(files.names)
    if not config.data.any_scale:
        require_one_scale((scale, files.names[row]) for row, scale in store.notes["scales"])
    return Rows(
        inputs=store,
        names=files.names,
        targets=folder_labels(files.labels, files.given),
        given=files.given,
        unusable=unusable,
        fingerprint=content,
        keys=store.keys(),
        copies=store.copies(),
        write_examples=partial(copy_examples, data, files.names),
        example=test_data or data,
    )


def prepare(rows: Rows, split: Split, outputs: int, config: Config) -> CutoutSpec:
    """Resolve the settings that depend on the training cutouts."""
    config.resolve(len(split.train))
    if config.data.rotate is None:
        config.data.rotate = may_rotate(rows, split, config.seed)
    reading = replace(rows.inputs.reading, rotate=config.data.rotate, flip=config.data.flip)
    scales = [scale for _, scale in rows.inputs.notes["scales"]]
    return CutoutSpec(config.model.name, config.model.width, reading, [min(scales), max(scales)] if scales else None)


def read_inputs(source: Path | Sequence[Any], spec: CutoutSpec, task: Any, config: Config) -> Iterator[Input]:
    settings = config.data
    layout = spec.reading.layout if settings.layout == Layout.auto else settings.layout
    reading = replace(spec.reading, hdu=settings.hdu or spec.reading.hdu, layout=layout)
    errors: RowErrors = {}
    ragged = holed = 0
    for row, (name, item) in enumerate(named_items(source)):
        place = item if isinstance(item, Path) else name
        try:
            raw = reading.read(item, place)
            cutout = reading.prepare(raw, place)
            if isinstance(item, Path) and spec.pixel_scales and not settings.any_scale:
                require_trained_scale(item, reading.hdu, spec.pixel_scales)
        except BadCutout as error:
            errors[row] = [(error.kind, str(error))]
            yield Input(name, None)
        else:
            ragged += raw.shape != cutout.shape
            holed += any(holes_in(band).any() for band in raw)
            yield Input(name, cutout)
    stop_or_skip_files(errors, config)
    if ragged or holed:
        warn(f"Cutouts brought to {reading.height}x{reading.width}: {ragged:,}. With NaN or fill pixels: {holed:,}.")


def named_items(source: Path | Sequence[Any]) -> list[tuple[str, Any]]:
    """The files of a folder, or the paths and arrays of a list."""
    if isinstance(source, Path):
        return loose_files(source, EXTENSIONS)
    return [
        (str(item), Path(item).expanduser()) if isinstance(item, str | os.PathLike) else (f"item {index}", item)
        for index, item in enumerate(source)
    ]


def stop_or_skip_files(errors: RowErrors, config: Config) -> dict[int, str]:
    kinds = {kind for found in errors.values() for kind, _ in found}
    return stop_or_skip(errors, config.data, "".join(ADVICE[kind] for kind in ADVICE if kind in kinds), noun="file")
