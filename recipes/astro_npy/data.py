"""Cutouts to batches of stretched arrays. sources.py lists them, and cutouts.py says what is done to each."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from trainbook.common.console import warn
from trainbook.common.data.array.errors import BadArray, advice_on
from trainbook.common.data.array.fits import AUTO
from trainbook.common.data.array.stacks import STACK_EXTENSIONS, Stack
from trainbook.common.data.class_folders import copy_examples
from trainbook.common.data.dataset import Input, Labelled, Preprocessing, Rows, Spec
from trainbook.common.data.files import extension
from trainbook.common.data.image.images import for_display
from trainbook.common.data.image.symmetries import flip, turn
from trainbook.common.data.row_errors import RowErrors, stop_or_skip
from trainbook.common.data.settings import Layout
from trainbook.common.data.splits import Split, Subset
from trainbook.common.errors import require

from .config import Config
from .cutouts import SOFTENING, without_background
from .inputs import unlabelled
from .orientation import may_rotate
from .pixel_scales import require_one_scale, require_trained_scale
from .reading import Reading, choose_reading, warn_of_other_units
from .sources import Sources, from_folders, from_tables
from .stack_labels import given_stacks
from .store import CutoutStore

Pattern = list[list[float | None]]


@dataclass(frozen=True)
class CutoutSpec(Spec):
    name: str  # model.name
    channels: int  # model.width
    reading: Reading
    pixel_scales: list[float] | None = None  # the least and the greatest, in arcseconds, if the files gave any
    columns: str | None = None  # training's data.image, which predict uses where its input has it

    def encode(self, inputs: list[np.ndarray]) -> np.ndarray:
        return np.array(inputs, np.float32)  # (batch, bands, height, width)

    def views(self, batch: Any) -> list[Any]:
        """The allowed quarter turns and mirror images. Only a square keeps its shape under all of them."""
        reading = self.reading
        turns = range(0, 4, 1 if reading.height == reading.width else 2) if reading.rotate else [0]
        mirrored = [batch, flip(batch, -1)] if reading.flip else [batch]
        return [turn(view, quarters) for view in mirrored for quarters in turns]

    def pictures(self, value: np.ndarray) -> list[np.ndarray]:
        """Unless it is a colour picture, its bands run from blue to red and its first row is the bottom, as in FITS."""
        bands = (value if self.reading.is_rgb else value[[-1, len(value) // 2, 0], ::-1]).astype(np.float32)
        return [for_display((255 * (bands + 0.2).clip(0) / (max(bands.max(), 1) + 0.2)).astype(np.uint8))]

    def reading_settings(self) -> dict[str, Any]:
        names = ("hdu", "layout", "resample", "noise", "rotate", "flip")
        size = f"{self.reading.height}x{self.reading.width}"
        kept = {"data.size": size, "data.keep_flux": self.reading.noise is not None}
        return kept | {f"data.{name}": getattr(self.reading, name) for name in names}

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
        return [reading.prepare(without_background(each[rows][:, columns] * gains), "The probe") for each in patterns]

    def preprocessing(self) -> Preprocessing:
        steps = [
            "In the recipe's cutouts.py, load_cutout(path, (`height`, `width`), `hdu`, `layout`, `resample`, `noise`) "
            "does the next four steps.",
            "From each band, subtract the median of its measured pixels. Set NaN, infinite and fill pixels to 0.",
            "If `noise` is null, it is the bands' mean of 1.4826 times the median size of their nonzero pixels.",
            "Pad with zeros or crop, about the centre, to `height` and `width`; or resize, if `resample`.",
            f"Divide by {SOFTENING} times the noise. Multiply each pixel by asinh(b) / b, where b is its root mean "
            "square over the bands.",
            "Round to float16, as training did, and give that as float32.",
            "The graph averages over turns if `rotate` and over mirror images if `flip`. A classifier's allows for "
            "how common each class was in training.",
            "Unless `pixel_scales` is null, it is the range of arcseconds per pixel that the network was trained on.",
        ]
        return Preprocessing("cutouts", steps, asdict(self.reading) | {"pixel_scales": self.pixel_scales})


def read(config: Config, data: Path, test_data: Path | None) -> Rows:
    settings = config.data
    data, test_data = given_stacks(data, test_data)
    is_stack = extension(data) in STACK_EXTENSIONS
    require(is_stack or not settings.catalogue, "data.catalogue belongs to a stack. Name a catalogue as the data.")
    if data.is_dir():
        names = [f"data.{name}" for name in ("image", "label", "target", "group") if getattr(settings, name)]
        require(not names, f"{data} is a folder. With {' and '.join(names)}, name a catalogue or a stack as the data.")
        sources = from_folders(data, test_data)
    else:
        sources = from_tables(data, test_data, settings)
    first = sources.parts[0]
    trained = first if isinstance(first, Stack) else list(compress(first, sources.given == Subset.train))
    rows = read_cutouts(sources, choose_reading(config, trained), config)
    examples = partial(copy_examples, data, sources.names) if data.is_dir() else None
    return replace(rows, write_examples=examples, example=test_data or data)


def read_labels(source: Path, spec: CutoutSpec, config: Config) -> Labelled:
    """For `evaluate`, whose rows may be in another form than training's."""
    if source.is_dir():
        require(not config.data.target, f"{source} is a folder. Name a catalogue or a stack with the true numbers.")
        sources = from_folders(source, None)
    else:
        sources = from_tables(source, None, config.data, is_training=False)
    return Labelled.of(read_cutouts(sources, reading_for(spec, config), config))


def read_cutouts(sources: Sources, reading: Reading, config: Config) -> Rows:
    store = CutoutStore(sources, reading)
    unusable = stop_or_skip_cutouts(store.errors() | sources.errors, config)
    shown = sources.captions or sources.names
    store.describe(shown)
    if not config.data.any_scale:
        require_one_scale((scale, shown[row]) for row, scale in store.notes["scales"])
    return Rows(
        inputs=store,
        names=sources.names,
        targets=sources.targets,
        target_name=sources.target_name,
        captions=sources.captions,
        given=sources.given,
        unusable=unusable,
        fingerprint=sources.fingerprint,
        keys=store.keys(),
        copies=store.copies(),
        arrangement=sources.arrangement,
    )


def prepare(rows: Rows, split: Split, outputs: int, config: Config) -> CutoutSpec:
    """Resolve the settings that depend on the training cutouts."""
    config.resolve(len(split.train))
    if config.data.rotate is None:
        config.data.rotate = may_rotate(rows, split, config.seed)
    reading = replace(rows.inputs.reading, rotate=config.data.rotate, flip=config.data.flip)
    scales = [scale for _, scale in rows.inputs.notes["scales"]]
    scale_range = [min(scales), max(scales)] if scales else None
    return CutoutSpec(config.model.name, config.model.width, reading, scale_range, config.data.image)


def read_inputs(source: Path | Sequence[Any], spec: CutoutSpec, task: Any, config: Config) -> Iterator[Input]:
    reading, errors = reading_for(spec, config), RowErrors()
    ragged = holed = 0
    in_other_units = []
    for row, (name, place, item) in enumerate(unlabelled(source, config.data, spec.columns, reading.bands)):
        try:
            if isinstance(item, BadArray):
                raise item
            flux = reading.flux(reading.read(item, place), place)
            cutout = reading.prepare(flux, place)
            if isinstance(item, Path) and spec.pixel_scales and not config.data.any_scale:
                require_trained_scale(item, reading.hdu, spec.pixel_scales)
        except BadArray as error:
            errors[row] = [(error.kind, f"{place} {error.detail}.")]
            yield Input(name, None)
        else:
            ragged += flux.values.shape != cutout.shape
            holed += flux.holes > 0
            if reading.is_in_other_units(flux.noise):
                in_other_units.append(name)
            yield Input(name, cutout)
    stop_or_skip_cutouts(errors, config)
    warn_of_other_units(in_other_units)
    if ragged or holed:
        warn(f"Cutouts brought to {reading.height}x{reading.width}: {ragged:,}. With NaN or fill pixels: {holed:,}.")


def reading_for(spec: CutoutSpec, config: Config) -> Reading:
    """Training's, but for the settings that say how the new files differ."""
    settings, trained = config.data, spec.reading
    layout = trained.layout if settings.layout == Layout.auto else settings.layout
    return replace(trained, hdu=trained.hdu if settings.hdu == AUTO else settings.hdu, layout=str(layout))


def stop_or_skip_cutouts(errors: RowErrors, config: Config) -> dict[int, str]:
    return stop_or_skip(errors, config.data, advice_on(errors), noun="file")
