"""The user's own Gluon Dataset, which data.dataset names. LiveInputs lists it, and checks its images."""

import runpy
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from trainbook.common.console import warn
from trainbook.common.data.image.live import LiveInputs
from trainbook.common.errors import require
from trainbook.common.training.mxnet_backend import gluon

from .bridge import as_numpy, is_random, seed_everything
from .config import Bridge, Data


class OwnDatasets(LiveInputs):
    def open(self, data: Path, test_data: Path | None) -> list[Any]:
        """A training Dataset, and perhaps a test one. That of `test_data` replaces any that `data` gave."""
        datasets = call_users_function(self.config.data, data)
        if test_data:
            datasets[1:] = call_users_function(self.config.data, test_data)[-1:]
        # Each ImageFolderDataset numbers the folders that it has, so its numbers mean nothing to another.
        folders, are_relabelled = zip(*map(class_folders, datasets), strict=True)
        require(
            folders[0] == folders[-1] or not any(are_relabelled),
            "Your Datasets have different class folders, and a transform hides their names, so their class numbers "
            "differ. Use transform_first, so that classes can go by name, or give both the same folders.",
        )
        return datasets

    def read(self, dataset: Any, index: int, what: str) -> tuple[np.ndarray, str]:
        item = dataset[index]
        image, *labels = map(as_numpy, item if isinstance(item, tuple) else [item])
        require([label.size for label in labels] in ([], [1]), f"{what} must be an image and one class.")
        label = labels[0].item() if labels else ""
        if isinstance(label, str):
            return image, label
        require(float(label).is_integer(), f"{what} has the label {label}, which is neither a whole number nor a name.")
        folders, is_relabelled = class_folders(dataset)
        return image, folders[int(label)] if folders and not is_relabelled else str(int(label))

    def start_reading(self, is_training_set: bool) -> None:
        if is_training_set and is_random(self.images()):
            require(
                self.config.bridge == Bridge.stream,
                "bridge=arrays would freeze your Dataset's random transforms. Use bridge=stream.",
            )
            warn(
                "Your Dataset has random transforms. So repeated images cannot be found, and rows held out of it are "
                "scored with one draw of them. For a sound score, give a separate test set without them."
            )
        seed_everything(0)  # so that `resume` sees the same images


def call_users_function(settings: Data, path: Path) -> list[Any]:
    """The one or two Datasets that data.dataset gives for `path`."""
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
    require(
        len(datasets) in (1, 2) and all(hasattr(each, "__getitem__") and len(each) for each in datasets),
        f"For {path}, {settings.dataset} must give a Dataset that has items, or a tuple of a training and a test "
        "one. An ImageFolderDataset reads only the JPEG and PNG files in subfolders, so put the images in one. "
        "For predicting, it can have any name.",
    )
    return datasets


def class_folders(dataset: Any) -> tuple[list[str], bool]:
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
