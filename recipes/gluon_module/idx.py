"""IDX files, in which MNIST and its relatives come."""

import gzip
import math
import re
import struct
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from trainbook.common.console import listing, say
from trainbook.common.data.class_folders import folder_labels
from trainbook.common.data.dataset import Input
from trainbook.common.data.files import entries
from trainbook.common.data.image.class_images import ImageRows, fingerprint_images, image_keys
from trainbook.common.data.image.images import shrunk, thumbnail
from trainbook.common.data.image.store import cached_copies
from trainbook.common.data.splits import Subset
from trainbook.common.errors import UserError, require

from .config import MAX_SIDE

IMAGES = re.compile(r"(.*)images([-.])idx3-ubyte(\.gz)?", re.IGNORECASE)
SUBSETS = {"t10k": Subset.test, "test": Subset.test, "val": Subset.validation}
MAX_BYTES = 4_000_000_000


def read_folder(data: Path, test_data: Path | None, size: tuple[int, ...] | None) -> ImageRows:
    """Without a `size`, every image gets that of the training images."""
    paths = {Subset.train: data} if IMAGES.fullmatch(data.name) else image_files(data)
    require(Subset.train in paths, f"{data} holds no training images, such as train-images-idx3-ubyte.gz.")
    if test_data:
        found = {Subset.test: test_data} if IMAGES.fullmatch(test_data.name) else image_files(test_data)
        require(found, f"The data is IDX files, so the test set must be too. {test_data} has none.")
        paths[Subset.test] = found[max(found)]
    parts, originals, names, labels = [], list[np.ndarray](), list[str](), list[str]()
    for path in paths.values():
        images, numbers = read_idx(path, 3)[:, None], read_idx(labels_file(path), 1)
        require(len(images) == len(numbers), f"{path} has {len(images):,} images, and {len(numbers):,} labels.")
        size = size or images.shape[2:]
        require(max(size) <= MAX_SIDE, f"{path} has images with a side over {MAX_SIDE}. Set data.size.")
        parts.append(images if images.shape[2:] == size else np.array([shrunk(image, *size) for image in images]))
        originals.extend(images)
        names += [f"{path.name}:{row}" for row in range(1, len(images) + 1)]
        labels += map(str, numbers.tolist())
        say(f"{path}: {len(images):,} images.")
    inputs = np.concatenate(parts)
    given = np.repeat(list(paths), [len(part) for part in parts])
    return ImageRows(
        inputs=inputs,
        names=names,
        targets=folder_labels(labels, given),
        given=given,
        unusable={},
        fingerprint=fingerprint_images(image_keys(inputs), names, labels, given),
        keys=image_keys(originals),
        copies=cached_copies(np.array([thumbnail(image) for image in originals])),
        example=test_data or data,
    )


def files_to_predict(source: Path) -> list[Path]:
    return [source] if IMAGES.fullmatch(source.name) else list(image_files(source).values())


def read_inputs(paths: list[Path], size: Sequence[int]) -> Iterator[Input]:
    for path in paths:
        for row, image in enumerate(read_idx(path, 3), 1):
            yield Input(f"{path.name}:{row}", shrunk(image[None], *size))


def image_files(folder: Path) -> dict[Subset, Path]:
    """Empty if the folder holds none. A file and its gzipped copy count once."""
    paths = (
        [path for path in entries(folder) if IMAGES.fullmatch(path.name) and path.is_file()] if folder.is_dir() else []
    )
    paths = [path for path in paths if path.suffix.lower() != ".gz" or path.with_suffix("") not in paths]
    found = {
        next((subset for word, subset in SUBSETS.items() if word in path.name.lower()), Subset.train): path
        for path in paths
    }
    require(len(found) == len(paths), f"{folder} holds several sets: {listing(path.name for path in paths)}. Keep one.")
    return dict(sorted(found.items()))


def labels_file(images: Path) -> Path:
    start = IMAGES.sub(r"\1labels", images.name).lower()
    found = [path for path in entries(images.parent) if path.name.lower().startswith(start) and path.is_file()]
    require(found, f"{images} has no {start}-idx1-ubyte beside it.")
    return found[0]


def read_idx(path: Path, dimensions: int) -> np.ndarray:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rb") as file:
            magic, *shape = struct.unpack(f">{1 + dimensions}I", file.read(4 + 4 * dimensions))
            require(magic == 0x800 + dimensions, f"{path} is not an IDX file of bytes in {dimensions} dimensions.")
            size = math.prod(shape)
            require(0 < size <= MAX_BYTES, f"{path} claims {size:,} bytes. It must have from 1 to {MAX_BYTES:,}.")
            values = np.frombuffer(file.read(size + 1), np.uint8)
    except (struct.error, gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(f"{path} is damaged ({error}). Copy or download it again.") from None
    require(len(values) == size, f"{path} does not hold the {size:,} bytes that it claims. Copy or download it again.")
    return values.reshape(shape)
