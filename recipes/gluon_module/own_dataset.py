"""The user's own Gluon Dataset, which data.dataset names, with its images checked and put channels first."""

import hashlib
import runpy
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from trainbook.common.console import listing, warn
from trainbook.common.data.class_folders import folder_labels
from trainbook.common.data.dataset import Input
from trainbook.common.data.image.class_images import ImageRows, fingerprint_images
from trainbook.common.data.image.images import thumbnail
from trainbook.common.data.image.store import cached_copies
from trainbook.common.data.settings import Layout
from trainbook.common.data.splits import Subset
from trainbook.common.errors import UserError, require
from trainbook.common.training.mxnet_backend import gluon, nd

from .bridge import is_random, seed_everything
from .config import MAX_SIDE, Bridge, Config
from .config import Data as DataSettings


class Trained(Protocol):
    """What a model's spec says of the images that it learnt from."""

    @property
    def shape(self) -> list[int]: ...
    @property
    def is_bytes(self) -> bool: ...


def read_datasets(config: Config, data: Path, test_data: Path | None) -> ImageRows:
    datasets = open_datasets(config.data, data)
    datasets = [datasets[0], open_datasets(config.data, test_data)[-1]] if test_data else datasets
    images = OwnImages(datasets, config.data.layout)
    keys, thumbnails, labels = images.survey()
    if is_random(OwnImages(datasets[:1], config.data.layout)):
        require(
            config.bridge == Bridge.stream,
            "bridge=arrays would freeze your Dataset's random transforms. Use bridge=stream.",
        )
        warn(
            "Your Dataset has random transforms. So repeated images cannot be found, and rows held out of it are "
            "scored with one draw of them. For a sound score, give a separate test set without them."
        )
    prefixes = ["train:", ""] if len(datasets) == 2 else [""]
    names = [
        f"{prefix}{row}" for prefix, each in zip(prefixes, datasets, strict=True) for row in range(1, len(each) + 1)
    ]
    given = np.repeat([Subset.train, Subset.test][: len(datasets)], np.diff(images.starts))
    return ImageRows(
        inputs=images,
        names=names,
        targets=folder_labels(labels, given),
        given=given,
        unusable={},
        fingerprint=fingerprint_images(keys, names, labels, given),
        keys=keys,
        copies=cached_copies(thumbnails),
        example=test_data or data,
    )


def dataset_inputs(source: Path | Sequence[Any], spec: Trained, settings: DataSettings) -> Iterator[Input]:
    """A list from Python holds images as the Dataset gave them, after its transforms."""
    if isinstance(source, Path):
        require(  # a run folder never decides what code is run
            settings.dataset,
            "This model learnt from your own Dataset, whose transforms it needs. Name it again with data.dataset.",
        )
        source = open_datasets(settings, source)[-1]
    else:
        require(
            not any(isinstance(item, str | Path) for item in source),
            "This model learnt from your own Dataset, so a list must hold images as that gives them, and not paths.",
        )
    if len(source):
        images = OwnImages([source], settings.layout, spec)
        yield from (Input(str(row + 1), images[row]) for row in range(len(images)))


def open_datasets(settings: DataSettings, path: Path) -> list[Any]:
    """What the function returns for `path`: a Dataset, or a training and a test one. With no data, it gets no path."""
    source, _, name = str(settings.dataset).rpartition(":")
    seed_everything(0)  # it may draw a subset
    with blaming(f"data.dataset={settings.dataset}"):
        if source.endswith(".py"):
            sys.path.append(str(Path(source).parent))  # for the modules beside it
        names = runpy.run_path(source) if source.endswith(".py") else vars(import_module(source))
        require(name in names, f"{source} defines no {name}.")
        made = names[name]
        if callable(made):
            made = made() if path.absolute() == settings.own_source() else made(str(path))
        datasets = list(made) if isinstance(made, tuple) else [made]
        is_empty = any(isinstance(each, gluon.data.Dataset) and not len(each) for each in datasets)
        is_usable = all(hasattr(each, "__getitem__") and len(each) for each in datasets) and len(datasets) in (1, 2)
    require(
        not is_empty,
        f"{settings.dataset} gave an empty Dataset for {path}. An ImageFolderDataset reads only the JPEG and PNG files "
        "in subfolders, so put the images in one. For predicting, it can have any name.",
    )
    require(
        is_usable, f"{settings.dataset} must give a Dataset that has items, or a tuple of a training and a test one."
    )
    return datasets


@contextmanager
def blaming(what: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        raise UserError(f"{what} failed at {place.filename}, line {place.lineno}: {error!r}") from None


class OwnImages:
    """The images of several Datasets, end to end, each (channels, height, width) when it is read."""

    def __init__(self, datasets: list[Any], layout: Layout, trained: Trained | None = None) -> None:
        self.datasets, self.layout = datasets, layout
        self.starts = np.cumsum([0, *map(len, datasets)])
        self.shape: tuple[int, ...] | None = tuple(trained.shape) if trained else None
        self.is_bytes: bool | None = trained.is_bytes if trained else None
        # Each ImageFolderDataset numbers the folders that it has, so its numbers mean nothing to another.
        folders, relabelled = zip(*map(folder_names, datasets), strict=True)
        self.classes: list[list[str]] = [
            [] if changed else names for names, changed in zip(folders, relabelled, strict=True)
        ]
        require(
            folders[0] == folders[-1] or not any(relabelled),
            f"Your Datasets have different class folders ({listing(folders[0])}; {listing(folders[-1])}), so their "
            "class numbers differ. Use transform_first, so that classes can go by name, or give both the same folders.",
        )
        self.item(0)

    def __len__(self) -> int:
        return int(self.starts[-1])

    def __getitem__(self, row: int) -> np.ndarray:
        return self.item(row)[0]

    def item(self, row: int) -> tuple[np.ndarray, str]:
        """An image, and its class name, which is empty if the item has none."""
        which = int(np.searchsorted(self.starts, row, side="right")) - 1
        dataset, index = self.datasets[which], int(row - self.starts[which])
        what = f"Item {index} of your {'test Dataset' if which else 'Dataset'}"
        with blaming(what):
            item = dataset[index]
            parts = item if isinstance(item, tuple) else (item,)
            image, *labels = (part.asnumpy() if isinstance(part, nd.NDArray) else np.asarray(part) for part in parts)
        require(len(labels) < 2 and all(label.size == 1 for label in labels), f"{what} must be an image and one class.")
        require(
            image.dtype.kind in "buif" and np.isfinite(image).all(), f"{what} has pixels that are not finite numbers."
        )
        image = self._channels_first(image, what)
        self.shape = self.shape or image.shape
        require(
            image.shape == self.shape and max(image.shape) <= MAX_SIDE,
            f"{what} is {image.shape} as channels, height and width. All must be {self.shape}, with no side over "
            f"{MAX_SIDE}. Give the Dataset a Resize transform.",
        )
        self.is_bytes = image.dtype == np.uint8 if self.is_bytes is None else self.is_bytes
        require(
            self.is_bytes == (image.dtype == np.uint8),
            f"{what} is {image.dtype}, unlike the training images. Give all the same transforms, such as ToTensor.",
        )
        name = class_name(self.classes[which], labels[0].item(), what) if labels else ""
        return image if self.is_bytes else image.astype(np.float32), name

    def survey(self) -> tuple[np.ndarray, np.ndarray, list[str]]:
        """Read every item: its key, which is equal for equal images, its thumbnail and its class."""
        seed_everything(0)
        keys, thumbnails, labels = [], [], []
        for image, label in map(self.item, range(len(self))):
            keys.append(hashlib.sha256(image.tobytes()).digest()[:16])
            thumbnails.append(thumbnail(image))
            labels.append(label)
        return np.array(keys, "S16"), np.array(thumbnails), labels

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


def class_name(folders: list[str], label: Any, what: str) -> str:
    if isinstance(label, str):
        return label
    require(float(label).is_integer(), f"{what} has the label {label}, which is neither a whole number nor a name.")
    return folders[int(label)] if folders else str(int(label))


def folder_names(dataset: Any) -> tuple[list[str], bool]:
    """The folders of any ImageFolderDataset inside, and whether a transform may have changed labels."""
    is_relabelled = False
    while not hasattr(dataset, "synsets"):
        is_relabelled |= hasattr(dataset, "_fn") and type(dataset._fn).__name__ != "_TransformFirstClosure"
        is_relabelled |= not type(dataset).__module__.startswith("mxnet.")
        inner = (each for each in getattr(dataset, "__dict__", {}).values() if isinstance(each, gluon.data.Dataset))
        if (dataset := next(inner, None)) is None:
            return [], False
    return dataset.synsets, is_relabelled or getattr(dataset, "_transform", None) is not None
