"""A .npy, .npz or HDF5 file whose first axis counts images. They are read a few at a time, and nothing is unpickled."""

import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ...console import listing
from ...errors import needing, require
from ..files import extension
from .files import MAX_PLAIN_BANDS, NpyFile, naming_damage, require_readable

STACK_EXTENSIONS = (".npy", ".npz", ".h5", ".hdf5", ".hdf")
IMAGE_NAMES = ("images", "image", "x", "cutouts", "flux")
LABEL_NAMES = ("label", "labels", "target", "targets", "y")
VALUES_AT_ONCE = 2**26
WIDEST = 200  # columns of an array of labels, which may be one-hot


class Stack:
    """One array of images in a file. Iterating over it gives each image."""

    def __init__(self, path: Path, name: str | None = None, trained: str | None = None) -> None:
        """The array `name`. Without it: the array `trained`, the only array of images, or one with a usual name."""
        self.path = path
        self.shapes = shapes_in(path)
        found = [each for each, shape in self.shapes.items() if len(shape) > 2 and all(shape)]
        if name or trained in found:
            found = [each for each in found if each == (name or trained)]
        elif len(found) > 1:
            found = [each for each in found if each.lower() in IMAGE_NAMES]
        held = listing((f"{each} {shape}" for each, shape in self.shapes.items()), 20) or "nothing"
        require(
            len(found) == 1,
            f"{path} must hold an array whose first axis counts the images. If there are several, name one with "
            f"data.image. It holds: {held}.",
        )
        self.name = found[0]
        self._refuse_reversed_axes()

    def __len__(self) -> int:
        return self.shapes[self.name][0]

    def __iter__(self) -> Iterator[np.ndarray]:
        with _arrays_in(self.path) as arrays:
            images = arrays[self.name]
            require_readable(self.path, images.shape[1:], images.dtype)
            values = math.prod(images.shape[1:])
            if not isinstance(images, NpyFile):
                # A compressed chunk spans many images, and would be unpacked again for each one that is read alone.
                step = min(images.chunks[0] if images.chunks else 1, VALUES_AT_ONCE // values)
                for start in range(0, len(images), step):
                    yield from images[start : start + step]
            elif images.is_fortran:  # each image is spread over the whole file
                yield from np.load(self.path, mmap_mode="r") if images.path == self.path else images.read()
            else:
                with images.path.open("rb") as file:
                    file.seek(images.start)
                    for _ in range(len(self)):
                        raw = file.read(values * images.dtype.itemsize)
                        yield np.ndarray(images.shape[1:], images.dtype, raw)

    def columns(self) -> list[str]:
        """The file's other arrays that have a row for each image, but for wide ones such as spectra."""
        return [name for name, shape in self.shapes.items() if _rows(shape) == len(self)]

    def _refuse_reversed_axes(self) -> None:
        """Stop if the labels match the images' last axis and not their first, as in files from MATLAB or IDL."""
        shape = self.shapes[self.name]
        has_coordinates = len(self.shapes.get("x", ())) == 1  # so that y is one too
        for name in self.shapes:
            is_labels = name.lower() in LABEL_NAMES and not (name == "y" and has_coordinates)
            require(
                not (is_labels and len(self) != _rows(self.shapes[name]) == shape[-1] > MAX_PLAIN_BANDS),
                f"{self.path} has {shape[-1]:,} labels in {name}, and the first axis of {self.name} {shape} has "
                f"{len(self):,}. That axis must count the images. Save them as np.moveaxis(images, -1, 0).",
            )


def shapes_in(path: Path) -> dict[str, tuple[int, ...]]:
    """By each array's name. That of a .npy file is the file's."""
    with _arrays_in(path) as arrays:
        return {name: array.shape for name, array in arrays.items()}


def load_small(path: Path, name: str) -> np.ndarray:
    """One of the file's arrays, read whole."""
    with _arrays_in(path) as arrays:
        array = arrays[name]
        require_readable(path, array.shape)
        return array.read() if isinstance(array, NpyFile) else array[()]


def _rows(shape: tuple[int, ...]) -> int:
    """How many rows an array has as a narrow table, or 0 if it is none. A MATLAB column has the shape (1, n)."""
    if len(shape) == 2 and shape[0] == 1:
        return shape[1]
    return shape[0] if len(shape) in (1, 2) and math.prod(shape[1:]) <= WIDEST else 0


@contextmanager
def _arrays_in(path: Path) -> Iterator[dict[str, Any]]:
    """Each NpyFile or HDF5 dataset, by name."""
    with naming_damage(path):
        if extension(path) == ".npy":
            yield {path.stem: NpyFile(path)}
        elif extension(path) == ".npz":
            with zipfile.ZipFile(path) as archive:
                names = [name for name in archive.namelist() if name.endswith(".npy")]
                yield {name.removesuffix(".npy"): NpyFile(zipfile.Path(archive, name)) for name in names}
        else:
            with needing("fits"):
                import h5py  # type: ignore[import-untyped, unused-ignore]

            with h5py.File(path, "r") as file:
                names = []
                file.visit(names.append)
                yield {name: file[name] for name in names if getattr(file[name], "shape", None)}
