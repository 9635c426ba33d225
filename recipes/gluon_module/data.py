"""Class folders, IDX files or the user's own Dataset to checked, split images with their channels first."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from trainbook.common.config.settings import Backend, Device
from trainbook.common.console import say
from trainbook.common.data import idx
from trainbook.common.data.class_folders import ClassFiles, class_files, split_files
from trainbook.common.data.image.bit_depths import peak_range, require_one_depth
from trainbook.common.data.image.decoding import EXTENSIONS
from trainbook.common.data.image.images import BadImage, mean_and_std, shifted, shrunk, thumbnail, usual_size
from trainbook.common.data.image.store import store_images
from trainbook.common.data.row_errors import stop_or_skip
from trainbook.common.data.settings import height_and_width
from trainbook.common.data.splits import ClassSplit, Subset
from trainbook.common.errors import UserError, require
from trainbook.common.training.backends import why_unusable

from .config import DEFAULT_LONGER_SIDE, DEFAULT_SHORTER_SIDE, MAX_SIDE, Config, Route
from .spec import Spec

MAX_ARRAY_VALUES = 2**31 - 1


@dataclass
class Source:
    images: Any  # images[row] is (channels, height, width)
    names: list[str]
    labels: list[str]
    keys: np.ndarray  # equal exactly where the images are, before any resizing
    thumbnails: np.ndarray  # (rows, 16, 16), also from before any resizing
    digests: np.ndarray  # of the images as the network gets them, for the fingerprint
    given: np.ndarray
    unusable: dict[int, str]
    peaks: list[int] | None = None  # see Spec


@dataclass
class Data:
    source: Source
    split: ClassSplit
    spec: Spec
    fingerprint: str

    def image(self, row: int) -> np.ndarray:
        return on_byte_scale(self.source.images[row])


def on_byte_scale(image: np.ndarray) -> np.ndarray:
    return image / np.float32(257) if image.dtype == np.uint16 else image


class Examples:
    """One epoch's map-style Dataset of the given rows. An image stays in bytes until its batch."""

    def __init__(self, data: Data, rows: np.ndarray, config: Config, epoch: int) -> None:
        self.data, self.rows, self.margin = data, rows, config.data.shift or 0
        rng = np.random.default_rng([config.seed, epoch, 1])  # drawn here, so that loader workers change nothing
        self.shifts = self.margin - rng.integers(2 * self.margin + 1, size=(len(rows), 2))
        self.flipped = rng.integers(2, size=len(rows)) * config.data.flip

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.int32]:
        image = self.data.image(self.rows[index])
        image = shifted(image, *self.shifts[index].tolist()) if self.margin else image
        return image[:, :, ::-1] if self.flipped[index] else image, np.int32(self.data.split.labels[self.rows[index]])


def load(config: Config, data: Path, test_data: Path | None) -> Data:
    """Read and split, say what was found, and resolve the settings that depend on it."""
    read = read_own if config.data.dataset else read_idx_folder if idx.image_files(data) else read_class_folders
    source = read(config, data, test_data)
    split = split_files(
        source.keys, source.labels, source.given, source.unusable, source.names, config.data, config.seed
    )
    mean, std = mean_and_std(lambda row: on_byte_scale(source.images[row]), split.train)
    first = source.images[split.train[0]]
    spec = Spec(
        name=config.model.name,
        width=config.model.width,
        shape=list(first.shape),
        classes=split.classes,
        mean=mean,
        std=std or 1.0,
        from_dataset=bool(config.data.dataset),
        is_bytes=first.dtype == np.uint8 or not config.data.dataset,
        bits=config.data.bits,
        peaks=source.peaks,
    )
    require(
        config.bridge == Route.stream or len(split.train) * first.size <= MAX_ARRAY_VALUES,
        f"An NDArray holds at most {MAX_ARRAY_VALUES:,} values, and these images have more. Use bridge=stream.",
    )
    config.resolve(len(split.train), min(first.shape[1:]))
    say(
        f"Images are {'x'.join(map(str, spec.shape))} (channels x height x width). "
        f"bridge={config.bridge}, data.shift={config.data.shift}, data.flip={str(config.data.flip).lower()}."
    )
    content = source.digests.tobytes() + repr((source.names, source.labels, source.given.tolist())).encode()
    return Data(source, split, spec, hashlib.sha256(content).hexdigest())


def read_class_folders(config: Config, data: Path, test_data: Path | None) -> Source:
    files = class_files(data, test_data, EXTENSIONS)
    trained = [path for path, side in zip(files.paths, files.given, strict=True) if side == Subset.train]
    store = store_images(files.paths, chosen_size(config) or default_size(trained), config.data.bits)
    require_readable_classes(files, store.errors)
    errors = {row: [(error.kind, f"{files.paths[row]} {error.detail}.")] for row, error in store.errors.items()}
    unusable = stop_or_skip(errors, config.data, noun="file")
    folders = [f"{label} ({Subset(side).name})" for label, side in zip(files.labels, files.given, strict=True)]
    require_one_depth(store.peaks, folders)
    store.describe()
    peaks = peak_range(store.peaks)
    return Source(
        store.pixels,
        files.names,
        files.labels,
        store.keys,
        store.thumbnails,
        store.digests,
        files.given,
        unusable,
        peaks,
    )


def require_readable_classes(files: ClassFiles, errors: dict[int, BadImage]) -> None:
    """data.on_bad=skip may leave out files, but never a whole class."""
    trained = np.flatnonzero(files.given == Subset.train).tolist()
    readable = {files.labels[row] for row in trained if row not in errors}
    for row in trained:
        if files.labels[row] not in readable:
            raise UserError(
                f"The class {files.labels[row]} has no file that can be read. For example, {files.paths[row]} "
                f"{errors[row].detail}. Correct its files, or move its folder away."
            )


def chosen_size(config: Config) -> tuple[int, int] | None:
    return height_and_width(config.data.size, 4, MAX_SIDE) if config.data.size else None


def default_size(paths: list[Path]) -> tuple[int, int]:
    """The images' usual size, shrunk in proportion if it is large."""
    size = usual_size(paths)
    scale = max(DEFAULT_LONGER_SIDE / max(size), DEFAULT_SHORTER_SIDE / min(size))
    scale = min(scale, MAX_SIDE / max(size), 1)
    return max(round(size[0] * scale), 4), max(round(size[1] * scale), 4)


def read_idx_folder(config: Config, data: Path, test_data: Path | None) -> Source:
    paths = idx.image_files(data)
    require(Subset.train in paths, f"{data} holds no training images, such as train-images-idx3-ubyte.gz.")
    if test_data:
        found = {Subset.test: test_data} if idx.IMAGES.fullmatch(test_data.name) else idx.image_files(test_data)
        require(found, f"The data is IDX files, so the test set must be too. {test_data} has none.")
        paths[Subset.test] = found[max(found)]
    parts: list[np.ndarray] = []
    names: list[str] = []
    labels: list[str] = []
    keys: list[bytes] = []
    thumbnails: list[np.ndarray] = []
    for path in paths.values():
        images, numbers = idx.read_idx(path, 3)[:, None], idx.read_idx(idx.labels_file(path), 1)
        require(len(images) == len(numbers), f"{path} has {len(images):,} images, and {len(numbers):,} labels.")
        size = chosen_size(config) or (parts[0] if parts else images).shape[2:]
        require(max(size) <= MAX_SIDE, f"{path} has images with a side over {MAX_SIDE}. Set data.size.")
        parts.append(images if images.shape[2:] == size else np.array([shrunk(image, *size) for image in images]))
        keys += map(digest, images)
        thumbnails += map(thumbnail, images)
        names += [f"{path.name}:{row}" for row in range(1, len(images) + 1)]
        labels += map(str, numbers.tolist())
        say(f"{path}: {len(images):,} images.")
    images = np.concatenate(parts)
    digests = np.array([digest(image) for image in images], "S16")
    given = np.repeat(list(paths), [len(part) for part in parts])
    return Source(images, names, labels, np.array(keys, "S16"), np.array(thumbnails), digests, given, {})


def digest(image: np.ndarray) -> bytes:
    return hashlib.sha256(image.tobytes()).digest()[:16]


def read_own(config: Config, data: Path, test_data: Path | None) -> Source:
    reason = why_unusable(Backend.mxnet, Device.cpu)
    require(not reason, f"data.dataset needs MXNet: {reason}.")
    from .bridge import is_random
    from .own_dataset import OwnImages, open_datasets

    datasets = open_datasets(config.data, data)
    datasets = [datasets[0], open_datasets(config.data, test_data)[-1]] if test_data else datasets
    images = OwnImages(datasets, config.data.layout)
    keys, thumbnails, labels = images.survey()
    if is_random(OwnImages(datasets[:1], config.data.layout)):
        require(
            config.bridge == Route.stream,
            "bridge=arrays would freeze your Dataset's random transforms. Use bridge=stream.",
        )
        say(
            "Your Dataset has random transforms. So repeated images cannot be found, and rows held out of it are "
            "scored with one draw of them. For a sound score, give a separate test set without them."
        )
    prefixes = ["train:", ""] if len(datasets) == 2 else [""]
    names = [
        f"{prefix}{row}" for prefix, each in zip(prefixes, datasets, strict=True) for row in range(1, len(each) + 1)
    ]
    given = np.repeat([Subset.train, Subset.test][: len(datasets)], np.diff(images.starts))
    return Source(images, names, labels, keys, thumbnails, keys, given, {})
