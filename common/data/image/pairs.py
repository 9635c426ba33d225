"""The base spec of a recipe whose rows are two images: pictures, or FITS or .npy files."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from ...errors import require
from ..array.files import ARRAY_EXTENSIONS, is_array_file, save_bands
from ..array.fits import AUTO
from ..cache import MapsPixels, cached, require_room
from ..examples import Examples
from ..settings import Layout
from ..spec import Preprocessing, TrainingSet
from .bit_depths import peak_range
from .decoding import EXTENSIONS
from .flux import Flux, FluxReader, choose_flux
from .images import cv2, for_display
from .pair_lists import PairLists, divide_targets, find_references, reference_advice, root_of
from .pictures import PictureReader, PictureSpec, as_pixels, save_pictures, usual_size
from .spec import ArraySpec, ArrayStore
from .store import ArrayReader, Arrays, on_threads

ToPlanes = Callable[[np.ndarray], np.ndarray]


@dataclass
class CachedPlanes(MapsPixels):
    """planes[row] is what `function` gives for that pair. All are computed when the first is asked for."""

    function: ToPlanes
    images: Arrays
    pairs: np.ndarray  # (rows, 2): places in `images`

    def __getitem__(self, row: int) -> np.ndarray:
        return self.pixels[row]

    @cached_property
    def pixels(self) -> np.ndarray:
        """(rows, planes, height, width) of float32."""
        return np.asarray(np.load(self.file, mmap_mode="r"))

    @cached_property
    def file(self) -> Path:
        key = self.function.__qualname__, cv2.__version__, self.images.entry.name, self.pairs.tobytes()
        return cached(key, self._write, code=Path(inspect.getfile(self.function)).parent) / "planes.npy"

    def _compute(self, pair: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(self.function(np.concatenate(self.images[pair])), "<f4")

    def _write(self, folder: Path) -> None:
        first = self._compute(self.pairs[0])
        require_room(folder, len(self.pairs) * first.nbytes)
        header = {"descr": "<f4", "fortran_order": False, "shape": (len(self.pairs), *first.shape)}
        with (folder / "planes.npy").open("wb") as file:
            np.lib.format.write_array_header_1_0(file, header)
            for planes in on_threads(self._compute, self.pairs):
                file.write(planes.data)


@dataclass(kw_only=True)
class TwoImageSpec(ArraySpec):
    """Its inputs are the planes that `planes_for` makes: the first image's and then the second's, colours first.

    The recipe's `data` settings extend PairSettings, and have `size_for(usual_height, usual_width)`.
    """

    name: str  # model.name
    height: int  # to which the images are resized
    width: int
    bits: int | None = None  # these two are as in PictureSpec
    peaks: list[int] | None = None
    flux: Flux | None = None  # how FITS or .npy files are read; None for pictures

    @classmethod
    def planes_for(cls, network: str) -> ToPlanes:
        """The function from a pair, as (6, height, width), to this network's planes. Training caches its results."""
        raise NotImplementedError

    @classmethod
    def measure(cls, data: TrainingSet) -> dict[str, Any]:
        """The fields of this class, for a subclass's `fit`. The settings record the size and the stretch."""
        reader = data.rows.store.reader
        settings = data.config.data
        settings.size = settings.size or f"{reader.height}x{reader.width}"
        flux = getattr(reader, "flux", None)
        if flux:
            settings.zero = flux.zero
            settings.scale = flux.scale
        return {
            "name": data.config.model.name,
            "height": reader.height,
            "width": reader.width,
            "bits": settings.bits,
            "peaks": peak_range([note.get("peak", 0) for note in data.rows.store.arrays.notes]),
            "flux": flux,
        }

    @classmethod
    def cached_planes(cls, store: ArrayStore, network: str) -> CachedPlanes:
        assert store.items is not None
        return CachedPlanes(cls.planes_for(network), store.arrays, store.items)

    @classmethod
    def inputs(cls, config: Any, trained: Self | None) -> PairLists:
        as_array = None if trained and trained.flux else as_pixels
        return PairLists(config.data, (*EXTENSIONS, *ARRAY_EXTENSIONS), as_array=as_array)

    @classmethod
    def new_reader(cls, examples: Examples, config: Any) -> ArrayReader:
        paths = sorted({path for pair in examples.listings[0].items() for path in pair}, key=str)
        if 2 * sum(map(is_array_file, paths)) < len(paths):
            height, width = config.data.size_for(*usual_size(examples))
            return PictureReader(height, width, config.data.bits)
        flux, usual = choose_flux(paths, config.data)
        height, width = config.data.size_for(*usual)
        return FluxReader(height, width, flux)

    def reader(self, examples: Examples, config: Any) -> ArrayReader:
        if not self.flux:
            return self._of_pictures().reader(examples, config)
        hdu = self.flux.hdu if config.data.hdu == AUTO else config.data.hdu
        layout = self.flux.layout if config.data.layout == Layout.auto else str(config.data.layout)
        return FluxReader(self.height, self.width, replace(self.flux, hdu=hdu, layout=layout))

    @classmethod
    def store(cls, examples: Examples, config: Any, trained: Self | None) -> ArrayStore:
        divide_targets(examples)
        store = super().store(examples, config, trained)
        store.inputs = cls.cached_planes(store, config.model.name)
        files = cls.inputs(config, trained)
        store.references = find_references(store, examples, files)
        root = root_of(examples, files)
        names = [(path.relative_to(root) if path.is_relative_to(root) else path).as_posix() for path in store.paths]
        pairs = zip(examples.names, store.inputs.pairs.tolist(), strict=True)
        store.captions = [f"{row}: {names[first]}, {names[second]}" for row, (first, second) in pairs]
        store.split_advice = reference_advice(store, examples, names)
        return store

    def stream(self, examples: Examples, config: Any) -> Iterator[np.ndarray | None]:
        to_planes = self.planes_for(self.name)
        return (None if pair is None else to_planes(pair) for pair in super().stream(examples, config))

    def pictures(self, value: np.ndarray) -> list[np.ndarray]:
        colours = np.array([planes[:3] for planes in np.split(value, 2)])
        colours -= min(colours.min(), 0)  # stretched flux may be negative
        return [for_display(image) for image in (65535 * colours / max(colours.max(), 1)).astype(np.uint16)]

    def reading_settings(self) -> dict[str, Any]:
        return {"data.zero": self.flux.zero, "data.scale": self.flux.scale} if self.flux else {}

    def continued_from(self, earlier: Self) -> Self:
        require(
            bool(self.flux) == bool(earlier.flux),
            "One run has pictures and the other has FITS or .npy files, which share no scale. Train without --init.",
        )
        return replace(earlier, columns=self.columns, peaks=self.peaks, flux=self.flux)

    def probe(self) -> list[Any]:
        """Three generated images, each before itself moved a little. Rounding could sway a match of unrelated ones."""
        images = [np.kron(image, np.ones((3, 3), int)) for image in self._of_pictures().probe()[:3]]
        return [part.tolist() for image in images for part in (image[:, :, 1:], image[:, :, :-1])]

    def probe_inputs(self, probe: list[Any]) -> list[np.ndarray]:
        if flux := self.flux:
            values = flux.zero + flux.scale * np.array(probe) / 255
            images = list(map(FluxReader(self.height, self.width, flux).stretched, values))
        else:
            images = self._of_pictures().probe_inputs(probe)
        return list(map(self.planes_for(self.name), np.reshape(images, (-1, 6, self.height, self.width))))

    def raw_probe(self, folder: Path) -> list[Any]:
        if flux := self.flux:
            images = np.array(self.probe())[:, np.arange(flux.bands) % 3]
            paths = save_bands(flux.zero + flux.scale * images / 255, folder)
        else:
            paths = save_pictures(self.probe(), folder)
        return list(zip(paths[::2], paths[1::2], strict=True))

    def preprocessing(self) -> Preprocessing:
        columns = self.columns.inputs if self.columns and self.columns.has_header else []
        values = {"height": self.height, "width": self.width, "columns": columns}
        if self.flux:
            return Preprocessing("pairs", values | {"flux": asdict(self.flux)}, packages=("astropy",))
        return Preprocessing("pairs", values)

    def _of_pictures(self) -> PictureSpec:
        return PictureSpec(size=[self.height, self.width], bits=self.bits, peaks=self.peaks)
