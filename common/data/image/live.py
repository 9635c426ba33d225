"""Images from a dataset in the user's own code. Its transforms may be random, so they are read afresh at each use."""

import hashlib
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import UserError, require
from ...progress import with_progress
from ..draws import Subset
from ..examples import Examples, RowNames
from ..listing import Inputs, Listing, Query
from ..rows import Lazy, Store
from ..settings import Layout
from .copies import ImageSearch
from .images import thumbnail


@dataclass
class Form:
    """What all the images must be like. The first decides what is not yet known."""

    layout: Layout
    longest_side: int
    shape: tuple[int, ...] | None
    is_bytes: bool | None

    def checked(self, image: np.ndarray, what: str) -> np.ndarray:
        """The image as (channels, height, width), of uint8 or float32."""
        is_finite = image.dtype.kind in "buif" and np.isfinite(image).all()
        require(is_finite, f"{what} has pixels that are not finite numbers.")
        image = self._channels_first(image, what)
        self.shape = self.shape or image.shape
        require(
            image.shape == self.shape and max(image.shape) <= self.longest_side,
            f"{what} is {image.shape} as channels, height and width. All must be {self.shape}, with no side over "
            f"{self.longest_side}. Give the Dataset a Resize transform.",
        )
        self.is_bytes = image.dtype == np.uint8 if self.is_bytes is None else self.is_bytes
        require(
            self.is_bytes == (image.dtype == np.uint8),
            f"{what} is {image.dtype}, unlike the training images. Give all the same transforms, such as ToTensor.",
        )
        return image if self.is_bytes else image.astype(np.float32)

    def _channels_first(self, image: np.ndarray, what: str) -> np.ndarray:
        require(image.ndim in (2, 3) and image.size, f"{what} has the shape {image.shape}, which is no image.")
        if image.ndim == 2 or self.layout == Layout.chw:
            return image.reshape(-1, *image.shape[-2:])
        first, last = (side <= 4 for side in image.shape[::2])
        require(
            self.layout == Layout.hwc or first != last,
            f"{what} is {image.shape}, and its channels may be first or last. Set data.layout=chw or data.layout=hwc.",
        )
        return image.transpose(2, 0, 1) if self.layout == Layout.hwc or last else image


class LiveImages(Lazy):
    """The checked images of a dataset, which has a `name` and gives an array and a class name for each index."""

    def __init__(self, dataset: Any, form: Form) -> None:
        super().__init__(self.image, len(dataset))
        self.dataset = dataset
        self.form = form

    def image(self, index: int) -> np.ndarray:
        return self.labelled(index)[0]

    def labelled(self, index: int) -> tuple[np.ndarray, str]:
        what = f"Item {index} of {self.dataset.name}"
        with _blaming(what):
            image, label = self.dataset[index]
        return self.form.checked(image, what), label


class LiveInputs(Inputs):
    """A subclass says how to `open` the datasets. For each that it lists, it calls `add` and then `listing`."""

    def __init__(self, layout: Layout, longest_side: int, trained: Any) -> None:
        self.trained = trained  # a spec with `shape` and `is_bytes`, or None
        self.form = Form(layout, longest_side, trained and tuple(trained.shape), trained and trained.is_bytes)
        self.images: list[LiveImages] = []
        self.keys: list[bytes] = []
        self.thumbnails: list[np.ndarray] = []

    def open(self, data: Path, test_data: Path | None) -> list[Any]:
        """One dataset, or a training and a test one."""
        raise NotImplementedError

    def sets(self, data: Path, test_data: Path | None) -> dict[Subset, Path]:
        with _blaming("Your data.dataset"):
            self.datasets = self.open(data, test_data)
        has_test_set = len(self.datasets) == 2 and not self.trained
        return {Subset.train: data} | ({Subset.test: test_data or data} if has_test_set else {})

    def add(self, dataset: Any) -> LiveImages:
        self.images.append(LiveImages(dataset, self.form))
        return self.images[-1]

    def listing(self, path: Path, prefix: str, query: Query) -> Listing:
        """List the last dataset. If labels are wanted, one pass reads them and what finds copies."""
        images = self.images[-1]
        labels = []
        for index in with_progress(range(len(images) if query.task else 0), len(images), "Reading the images"):
            image, label = images.labelled(index)
            self.keys.append(hashlib.sha256(image.tobytes()).digest()[:16])
            self.thumbnails.append(thumbnail(image))
            labels.append(label)
        names = [f"{prefix}{row}" for row in range(1, len(images) + 1)]
        return Listing.of(path, [()] * len(images), names, labels)

    def store(self, examples: Examples) -> Store:
        keys = np.array(self.keys, "S16")
        return Store(
            inputs=Lazy(partial(_image, self.images, examples.names), len(examples)),
            keys=keys,
            search=ImageSearch(np.array(self.thumbnails)),
            fingerprint=hashlib.sha256(keys.tobytes()).hexdigest(),
        )


def _image(images: list[LiveImages], names: RowNames, row: int) -> np.ndarray:
    dataset, index = names.locate(row)
    return images[dataset][index]


@contextmanager
def _blaming(what: str) -> Iterator[None]:
    """Turn an error in the user's code into a message that gives its line."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        raise UserError(f"{what} failed at {place.filename}, line {place.lineno}: {error!r}") from None
