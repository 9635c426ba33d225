"""The user's own Gluon Dataset, which data.dataset names, with its images checked and put channels first."""

import runpy
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from trainbook.common.console import listing, warn
from trainbook.common.data.draws import Subset
from trainbook.common.data.image.live import LiveInputs
from trainbook.common.errors import UserError, require
from trainbook.common.training.mxnet_backend import gluon, nd

from .bridge import is_random, seed_everything
from .config import MAX_SIDE, Bridge, Config
from .config import Data as DataSettings


class Datasets(LiveInputs):
    """The function that data.dataset names gives a Dataset, or a training and a test one."""

    def __init__(self, config: Config, trained: Any) -> None:
        super().__init__(config.data.layout, MAX_SIDE, trained)
        self.config = config

    def sets(self, data: Path, test_data: Path | None) -> dict[Subset, Path]:
        self.datasets = open_datasets(self.config.data, data)
        if test_data:
            self.datasets[1:] = open_datasets(self.config.data, test_data)[-1:]
        # Each ImageFolderDataset numbers the folders that it has, so its numbers mean nothing to another.
        folders, relabelled = zip(*map(folder_names, self.datasets), strict=True)
        require(
            folders[0] == folders[-1] or not any(relabelled),
            f"Your Datasets have different class folders ({listing(folders[0])}; {listing(folders[-1])}), so their "
            "class numbers differ. Use transform_first, so that classes can go by name, or give both the same folders.",
        )
        has_test_set = len(self.datasets) == 2 and not self.trained
        return {Subset.train: data} | ({Subset.test: test_data or data} if has_test_set else {})

    def listings(self, path: Path, root: Path, query: Any) -> list[Any]:
        datasets = self.datasets if query.task else open_datasets(self.config.data, path)
        is_first_of_two = query.is_training_set and len(datasets) == 2
        images = self.add(Items(datasets[0 if query.is_training_set else -1], bool(self.images)))
        if query.is_training_set and is_random(images):
            require(
                self.config.bridge == Bridge.stream,
                "bridge=arrays would freeze your Dataset's random transforms. Use bridge=stream.",
            )
            warn(
                "Your Dataset has random transforms. So repeated images cannot be found, and rows held out of it are "
                "scored with one draw of them. For a sound score, give a separate test set without them."
            )
        seed_everything(0)
        return [self.listing(path, "train:" if is_first_of_two else "", query)]

    def listed(self, items: Sequence[Any], query: Any) -> Any:
        require(
            not any(isinstance(item, str | Path) for item in items),
            "This model learnt from your own Dataset, so a list must hold images as that gives them, and not paths.",
        )
        self.add(Items(items, is_test=False))
        return self.listing(Path("The list"), "", query)


class Items:
    """A Dataset's items as NumPy arrays and class names. The name is empty if an item has no class."""

    def __init__(self, dataset: Any, is_test: bool) -> None:
        self.dataset = dataset
        self.name = "your test Dataset" if is_test else "your Dataset"
        folders, is_relabelled = folder_names(dataset)
        self.classes = [] if is_relabelled else folders

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int) -> tuple[np.ndarray, str]:
        what = f"Item {index} of {self.name}"
        with blaming(what):
            item = self.dataset[index]
            parts = item if isinstance(item, tuple) else (item,)
            image, *labels = (part.asnumpy() if isinstance(part, nd.NDArray) else np.asarray(part) for part in parts)
        require(len(labels) < 2 and all(label.size == 1 for label in labels), f"{what} must be an image and one class.")
        return image, class_name(self.classes, labels[0].item(), what) if labels else ""


def open_datasets(settings: DataSettings, path: Path) -> list[Any]:
    """The one or two Datasets that the function returns for `path`. With no data, it gets no path."""
    require(  # a run folder never decides what code is run
        settings.dataset,
        "This model learnt from your own Dataset, whose transforms it needs. Name it again with data.dataset.",
    )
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
