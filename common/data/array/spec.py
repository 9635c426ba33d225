"""The base spec of a recipe whose images hold measurements in any number of bands, as astronomical cutouts do."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from ...console import counted, listing, say, warn
from ..companions import name_words
from ..examples import Examples
from ..image.images import for_display
from ..image.spec import ArraySpec, ArrayStore, training_items
from ..image.store import ArrayReader, Decoded, Note, Noted
from ..relations import NO_LINK
from ..settings import Layout
from ..spec import Preprocessing, TrainingSet
from .bands import EXTENSIONS, BandFormat
from .files import save_bands
from .fits import AUTO, BAND
from .pixel_scales import pixel_scale, require_one_scale, require_trained_scale
from .stack_inputs import FilesOrStacks

FILES_SAMPLED = 2000  # for the shape


class Loaded(NamedTuple):
    image: np.ndarray
    scale: float | None  # in arcseconds for each pixel

    @property
    def size(self) -> int:
        """The store reads ahead only so many values."""
        return self.image.size


@dataclass
class BandReader(ArrayReader):
    """Reads bands and checks pixel scales. A subclass adds `prepare` and `signature`."""

    reading: Any  # a BandFormat
    trained_scales: list[float] | None = None  # a file must be within these

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.reading.bands, self.reading.height, self.reading.width

    def prepare(self, image: np.ndarray) -> tuple[np.ndarray, Note, Any]:
        """The fields of Decoded, from an image as its file has it. The note must count the image's `holes`."""
        raise NotImplementedError

    def warning(self, note: Note) -> str:
        """What is doubtful about an image with this note, if anything. It is printed once, with all such images."""
        return ""

    def load(self, item: Any) -> Loaded:
        """The image and its pixel scale. Silencing astropy's warnings is safe on only one thread."""
        image = self.reading.read(item)
        scale = pixel_scale(item, self.reading.hdu)
        if scale and self.trained_scales:
            require_trained_scale(scale, self.trained_scales)
        return Loaded(image, scale)

    def decode(self, loaded: Loaded) -> Decoded:
        image, scale = loaded
        pixels, note, whole = self.prepare(image)
        return Decoded(pixels, note | {"scale": scale, "is_ragged": image.shape != self.shape}, whole)

    def review(self, notes: list[Noted], examples: Examples) -> None:
        names = captions(examples)

        def named(some: list[Noted]) -> str:
            return f"{counted(len(some), 'cutout')} ({listing((names[each.row] for each in some), 2)})"

        bands, height, width = self.shape
        if examples.query.task and notes:
            say(f"{counted(len(notes), 'cutout')} of {counted(bands, 'band')}, at {height}x{width}.")
            scales = [(each.note["scale"], names[each.row]) for each in notes if each.note["scale"]]
            if scales and not examples.query.setting("any_scale"):
                require_one_scale(scales)
        tell = say if examples.query.task else warn
        if ragged := [each for each in notes if each.note["is_ragged"]]:
            how = "resampled" if self.reading.resample else "padded or cropped about the centre"
            tell(f"Of another shape than {height}x{width}, and {how}: {named(ragged)}.")
        if holed := [each for each in notes if each.note["holes"]]:
            pixels = counted(sum(each.note["holes"] for each in holed), "NaN, infinite or fill pixel")
            tell(f"Set to the background: {pixels} in {named(holed)}.")
        warnings = [self.warning(each.note) for each in notes]
        for warning in filter(None, dict.fromkeys(warnings)):
            doubtful = [each for each, own in zip(notes, warnings, strict=True) if own == warning]
            warn(f"{named(doubtful)}: {warning}")


@dataclass(kw_only=True)
class BandSpec(ArraySpec):
    """It reads class folders, catalogues and stacks, by the settings in BandSettings."""

    reading: BandFormat
    pixel_scales: list[float] | None = None  # the least and the greatest, in arcseconds, if the files gave any

    reader_class = BandReader

    @classmethod
    def choose_reading(cls, sample: list[Any], config: Any) -> BandFormat:
        """How to read, given some of the training set's files or arrays."""
        raise NotImplementedError

    @classmethod
    def scales_of(cls, data: TrainingSet) -> list[float] | None:
        """The field `pixel_scales`, for a subclass's `fit`."""
        scales = [note["scale"] for note in data.rows.store.arrays.notes if note.get("scale")]
        return [min(scales), max(scales)] if scales else None

    @classmethod
    def inputs(cls, config: Any, trained: Self | None) -> FilesOrStacks:
        return FilesOrStacks(config.data, EXTENSIONS, bands=trained.reading.bands if trained else None)

    @classmethod
    def new_reader(cls, examples: Examples, config: Any) -> BandReader:
        return cls.reader_class(cls.choose_reading(training_items(examples, FILES_SAMPLED), config))

    def reader(self, examples: Examples, config: Any) -> BandReader:
        settings = config.data
        hdu = self.reading.hdu if settings.hdu == AUTO else settings.hdu
        layout = self.reading.layout if settings.layout == Layout.auto else str(settings.layout)
        reading = replace(self.reading, hdu=hdu, layout=layout)
        return self.reader_class(reading, trained_scales=None if settings.any_scale else self.pixel_scales)

    @classmethod
    def store(cls, examples: Examples, config: Any, trained: Self | None) -> ArrayStore:
        store = super().store(examples, config, trained)
        store.captions = captions(examples)
        if examples.groups is None:
            examples.groups = objects_in_bands(examples)
        return store

    def pictures(self, value: np.ndarray) -> list[np.ndarray]:
        """Unless it is a colour picture, its bands run from blue to red and its first row is the bottom, as in FITS."""
        bands = (value if self.reading.is_rgb else value[[-1, len(value) // 2, 0], ::-1]).astype(np.float32)
        return [for_display((255 * (bands + 0.2).clip(0) / (max(bands.max(), 1) + 0.2)).astype(np.uint8))]

    def raw_probe(self, folder: Path) -> list[str]:
        """Noise with a few bright pixels, in .npy files."""
        shape = (3, self.reading.bands, self.reading.height, self.reading.width)
        return save_bands(np.random.default_rng(0).normal(size=shape) ** 3, folder)

    def preprocessing(self) -> Preprocessing:
        values = asdict(self.reading) | {"pixel_scales": self.pixel_scales}
        return Preprocessing("cutouts", values, packages=("astropy",))

    def continued_from(self, earlier: Self) -> Self:
        return replace(earlier, columns=self.columns, pixel_scales=self.pixel_scales)


def captions(examples: Examples) -> Sequence[str]:
    """Each row's name and, if a catalogue lists it, the cell that names its file."""
    cells = [
        row.cells[each.inputs[0]] if each.inputs and row.cells else ""
        for each in examples.listings
        for row in each.table.rows()
    ]
    return [f"{name}: {cell}" if cell else name for name, cell in zip(examples.names, cells, strict=True)]


def objects_in_bands(examples: Examples) -> np.ndarray | None:
    """A group for each row, which files such as 12_g.fits and 12_r.fits share, or None if there are no such files."""
    groups = np.full(len(examples), NO_LINK)
    first_of: dict[tuple[Path | str, ...], tuple[int, Path]] = {}
    pair = ""
    for row, (path,) in enumerate(examples.items()):
        if not isinstance(path, Path):
            break
        words = name_words(path)
        others = [word for word in words if not BAND.fullmatch(word)]
        if len(others) == len(words) - 1 and re.search(r"\d", "".join(others)):
            groups[row], first = first_of.setdefault((path.parent, *others), (row, path))
            if first != path and not pair:
                pair = f"{first.name} and {path.name}"
    if not pair:
        return None
    warn(
        f"Files such as {pair} seem to show one object in several bands. Each is a cutout of its own, and they stay "
        "in one set. To use them together, put them in one file."
    )
    return groups
