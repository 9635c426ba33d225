"""A .npy, .npz or HDF5 file whose first axis counts images. They are read a few at a time, and nothing is unpickled."""

import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from ...console import listing
from ...errors import UserError, needing, require
from ..files import extension
from .errors import BadArray
from .files import MAX_PLAIN_BANDS, naming_damage, npy_header, require_readable

HDF5_EXTENSIONS = (".h5", ".hdf5", ".hdf")
STACK_EXTENSIONS = (".npy", ".npz", *HDF5_EXTENSIONS)
IMAGE_NAMES = ("images", "image", "x", "cutouts", "flux")
LABEL_NAMES = ("label", "labels", "target", "targets", "y")
BYTES_AT_ONCE = 2**28
WIDEST = 200  # columns of an array of labels, which may be one-hot


@dataclass
class Stack:
    """One array of images in a file. Iterating over it gives each image."""

    path: Path
    name: str  # of the array of images within the file
    shapes: dict[str, tuple[int, ...]]  # of every array in the file

    @classmethod
    def open(cls, path: Path, name: str | None = None, trained: str | None = None) -> "Stack":
        """The array `name`. Without it: the array `trained`, the only array of images, or one with a usual name."""
        shapes = shapes_in(path)
        found = [each for each, shape in shapes.items() if len(shape) > 2 and all(shape)]
        if name or trained in found:
            found = [each for each in found if each == (name or trained)]
        elif len(found) > 1:
            found = [each for each in found if each.lower() in IMAGE_NAMES]
        held = listing((f"{each} {shape}" for each, shape in shapes.items()), 20) or "nothing"
        require(
            len(found) == 1,
            f"{path} must hold an array whose first axis counts the images. If there are several, name one with "
            f"data.image. It holds: {held}.",
        )
        stack = cls(path, found[0], shapes)
        stack._refuse_reversed_axes()
        return stack

    def __len__(self) -> int:
        return self.shapes[self.name][0]

    def __iter__(self) -> Iterator[np.ndarray]:
        blocks = self._hdf5_blocks() if extension(self.path) in HDF5_EXTENSIONS else self._numpy_blocks()
        while True:
            with _readable(self.path):
                block = next(blocks, None)
            if block is None:
                return
            yield from block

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

    def _hdf5_blocks(self) -> Iterator[np.ndarray]:
        with _hdf5(self.path) as file:
            images = file[self.name]
            require_readable(self.path, images.shape[1:])
            # A compressed chunk spans many images, and would be unpacked again for each one that is read alone.
            most = max(BYTES_AT_ONCE // (math.prod(images.shape[1:]) * images.dtype.itemsize), 1)
            step = min(images.chunks[0] if images.chunks else 1, most)
            for start in range(0, len(images), step):
                yield images[start : start + step]

    def _numpy_blocks(self) -> Iterator[np.ndarray]:
        with _npy(self.path, self.name) as file:
            shape, is_fortran, dtype = npy_header(file)
            require_readable(self.path, shape[1:], dtype)
            if not is_fortran:
                for _ in range(shape[0]):
                    yield np.frombuffer(file.read(math.prod(shape[1:]) * dtype.itemsize), dtype).reshape(1, *shape[1:])
            elif extension(self.path) == ".npy":  # each image is spread over the whole file
                yield np.load(self.path, mmap_mode="r", allow_pickle=False)
            else:
                yield load_small(self.path, self.name)


def _rows(shape: tuple[int, ...]) -> int:
    """How many rows an array has as a narrow table, or 0 if it is none. A MATLAB column has the shape (1, n)."""
    if len(shape) == 2 and shape[0] == 1:
        return shape[1]
    return shape[0] if len(shape) in (1, 2) and math.prod(shape[1:]) <= WIDEST else 0


def shapes_in(path: Path) -> dict[str, tuple[int, ...]]:
    """By each array's name. That of a .npy file is the file's."""
    shapes: dict[str, tuple[int, ...]] = {}
    with _readable(path):
        if extension(path) in HDF5_EXTENSIONS:
            with _hdf5(path) as file:
                file.visititems(lambda name, each: shapes.update({name: getattr(each, "shape", None) or ()}))
            return {name: shape for name, shape in shapes.items() if shape}
        names = [path.stem]
        if extension(path) == ".npz":
            with zipfile.ZipFile(path) as archive:
                names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
        for name in names:
            with _npy(path, name) as file:
                shapes[name] = npy_header(file)[0]
    return shapes


def load_small(path: Path, name: str) -> np.ndarray:
    """One of the file's arrays, read whole."""
    with _readable(path):
        if extension(path) in HDF5_EXTENSIONS:
            with _hdf5(path) as file:
                require_readable(path, file[name].shape)
                return file[name][()]
        with _npy(path, name) as file:
            shape, is_fortran, dtype = npy_header(file)
            require_readable(path, shape, dtype)
            return np.frombuffer(file.read(), dtype).reshape(shape, order="F" if is_fortran else "C")


@contextmanager
def _readable(path: Path) -> Iterator[None]:
    """No row of a damaged stack can be skipped."""
    try:
        with naming_damage(path):
            yield
    except BadArray as error:
        raise UserError(str(error)) from None


@contextmanager
def _npy(path: Path, name: str) -> Iterator[IO[bytes]]:
    if extension(path) == ".npy":
        with path.open("rb") as file:
            yield file
    else:
        with zipfile.ZipFile(path) as archive, archive.open(f"{name}.npy") as member:
            yield member


def _hdf5(path: Path) -> Any:
    with needing("fits"):
        import h5py  # type: ignore[import-untyped, unused-ignore]

    return h5py.File(path, "r")
