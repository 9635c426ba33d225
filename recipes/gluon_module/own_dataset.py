"""The user's own Gluon Dataset, which data.dataset names, with its images checked and put channels first."""

import runpy
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from trainbook.common.console import warn
from trainbook.common.data.image.live import LiveInputs
from trainbook.common.errors import require
from trainbook.common.training.mxnet_backend import gluon

from .bridge import as_numpy, is_random, seed_everything
from .config import MAX_SIDE, Bridge, Config
from .config import Data as DataSettings


class Datasets(LiveInputs):
    """The function that data.dataset names gives a Dataset, or a training and a test one."""

    def __init__(self, config: Config, trained: Any) -> None:
        super().__init__(config.data.layout, MAX_SIDE, trained)
        self.config = config

    def open(self, data: Path, test_data: Path | None) -> list[Any]:
        """A training Dataset, and perhaps a test one. That of `test_data` replaces any that `data` gave."""
        datasets = open_datasets(self.config.data, data)
        if test_data:
            datasets[1:] = open_datasets(self.config.data, test_data)[-1:]
        # Each ImageFolderDataset numbers the folders that it has, so its numbers mean nothing to another.
        folders, are_relabelled = zip(*map(folder_names, datasets), strict=True)
        odd = min(set(folders[0]) ^ set(folders[-1]), default="")
        require(
            folders[0] == folders[-1] or not any(are_relabelled),
            f"Your Datasets have different class folders (only one has {odd}), so their class numbers differ. "
            "Use transform_first, so that classes can go by name, or give both the same folders.",
        )
        return datasets

    def listings(self, path: Path, root: Path, query: Any) -> list[Any]:
        if not query.task:  # predicting asks for no sets
            self.sets(path, None)
        is_first_of_two = query.is_training_set and len(self.datasets) == 2
        images = self.add(Items(self.datasets[0 if query.is_training_set else -1], is_test=bool(self.images)))
        if query.is_training_set and is_random(images):
            require(
                self.config.bridge == Bridge.stream,
                "bridge=arrays would freeze your Dataset's random transforms. Use bridge=stream.",
            )
            warn(
                "Your Dataset has random transforms. So repeated images cannot be found, and rows held out of it are "
                "scored with one draw of them. For a sound score, give a separate test set without them."
            )
        seed_everything(0)  # so that `resume` sees the same images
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
        item = self.dataset[index]
        image, *labels = map(as_numpy, item if isinstance(item, tuple) else [item])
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
    if source.endswith(".py"):
        sys.path.append(str(Path(source).parent))  # for the modules beside it
        defined = runpy.run_path(source)
    else:
        defined = vars(import_module(source))
    require(name in defined, f"{source} defines no {name}.")
    made = defined[name]
    if callable(made):  # if the user gave no data, the function's own file stands in for it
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


def class_name(folders: list[str], label: Any, what: str) -> str:
    if isinstance(label, str):
        return label
    require(float(label).is_integer(), f"{what} has the label {label}, which is neither a whole number nor a name.")
    return folders[int(label)] if folders else str(int(label))


def folder_names(dataset: Any) -> tuple[list[str], bool]:
    """The folders of any ImageFolderDataset inside this one, and whether its labels may have been changed.

    Gluon's `transform`, `filter` and `take` each wrap a Dataset in another, so this unwraps them one by one.
    """
    is_relabelled = False
    while not hasattr(dataset, "synsets"):  # which are the folders' names
        is_users_wrapper = not type(dataset).__module__.startswith("mxnet.")
        transforms_labels = hasattr(dataset, "_fn") and type(dataset._fn).__name__ != "_TransformFirstClosure"
        is_relabelled |= is_users_wrapper or transforms_labels
        inside = [each for each in getattr(dataset, "__dict__", {}).values() if isinstance(each, gluon.data.Dataset)]
        if not inside:
            return [], False
        dataset = inside[0]
    return dataset.synsets, is_relabelled or getattr(dataset, "_transform", None) is not None
