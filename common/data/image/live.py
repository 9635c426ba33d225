"""Images from datasets in the user's own code. Their transforms may be random, so they are read afresh at each use."""

import hashlib
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import UserError, require
from ...progress import with_progress
from ..array.files import bands_first
from ..draws import Subset
from ..listing import Inputs, Listing, Query
from ..rows import Lazy, Store
from .copies import ImageSearch
from .images import thumbnail


class LiveInputs(Inputs):
    """Lists map-style datasets, and checks their images. A subclass says how to `open` them and `read` an item."""

    def __init__(self, config: Any, trained: Any) -> None:
        self.config = config
        self.trained = trained  # the model's spec, or None
        self.shape = trained and tuple(trained.shape)  # in training, the first image decides these two
        self.is_bytes = trained and trained.is_bytes
        self.rows: list[tuple[Any, int, str]] = []  # each one's dataset, its index there, and what to call it
        self.keys: list[bytes] = []
        self.thumbnails: list[np.ndarray] = []

    def open(self, data: Path, test_data: Path | None) -> list[Any]:
        """One dataset, or a training and a test one."""
        raise NotImplementedError

    def read(self, dataset: Any, index: int, what: str) -> tuple[np.ndarray, str]:
        """An item's image, and its class if it has one. `what` names the item in a message."""
        raise NotImplementedError

    def start_reading(self, is_training_set: bool) -> None:
        """Called once a dataset's rows are among `images`, and before any of them is read."""

    def sets(self, data: Path, test_data: Path | None) -> dict[Subset, Path]:
        with _blaming(f"data.dataset={self.config.data.dataset}"):
            self.datasets = self.open(data, test_data)
        has_test_set = len(self.datasets) == 2 and not self.trained
        return {Subset.train: data} | ({Subset.test: test_data or data} if has_test_set else {})

    def listings(self, path: Path, root: Path, query: Query) -> list[Listing]:
        if not query.task:  # predicting asks for no sets
            self.sets(path, None)
        if query.is_training_set:
            return [self._listing(self.datasets[0], path, query, prefix="train:" if self.datasets[1:] else "")]
        return [self._listing(self.datasets[-1], path, query)]

    def listed(self, items: Sequence[Any], query: Query) -> Listing:
        require(
            not any(isinstance(item, str | Path) for item in items),
            "This model learnt from your own Dataset, so a list must hold images as that gives them, and not paths.",
        )
        return self._listing(items, Path("The list"), query)

    def _listing(self, dataset: Any, path: Path, query: Query, prefix: str = "") -> Listing:
        """Add a dataset's rows. If labels are wanted, one pass reads them, and what copies are found by."""
        name = "your test Dataset" if self.rows else "your Dataset"
        rows = [(dataset, index, f"Item {index} of {name}") for index in range(len(dataset))]
        self.rows += rows
        self.start_reading(query.is_training_set)
        labels = []
        for row in with_progress(rows if query.task else [], len(rows), f"Reading {name}"):
            image, label = self._checked(*row)
            self.keys.append(hashlib.sha256(image.tobytes()).digest()[:16])
            self.thumbnails.append(thumbnail(image))
            labels.append(label)
        return Listing.of(path, [()] * len(rows), [f"{prefix}{row + 1}" for row in range(len(rows))], labels)

    def images(self) -> Lazy:
        """Every row's image, as (channels, height, width) of uint8 or float32."""
        return Lazy(lambda row: self._checked(*self.rows[row])[0], len(self.rows))

    def store(self) -> Store:
        keys = np.array(self.keys, "S16")
        search = ImageSearch(np.array(self.thumbnails))
        return Store(inputs=self.images(), keys=keys, search=search, fingerprint=hashlib.sha256(keys.data).hexdigest())

    def _checked(self, dataset: Any, index: int, what: str) -> tuple[np.ndarray, str]:
        with _blaming(what):
            image, label = self.read(dataset, index, what)
        image = bands_first(image, self.config.data.layout, what)
        require(np.isfinite(image).all(), f"{what} has pixels that are not finite numbers.")
        if not self.shape:
            self.shape = image.shape
            self.is_bytes = image.dtype == np.uint8
        longest = self.config.data.SIDES[1]
        require(
            image.shape == self.shape and max(image.shape) <= longest,
            f"{what} is {image.shape} as channels, height and width. All must be {self.shape}, with no side over "
            f"{longest}. Give the Dataset a Resize transform.",
        )
        require(
            self.is_bytes == (image.dtype == np.uint8),
            f"{what} is {image.dtype}, unlike the training images. Give all the same transforms, such as ToTensor.",
        )
        return image if self.is_bytes else image.astype(np.float32), label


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
