"""Image files in a folder for each class, or in RecordIO files, as checked rows."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from ...errors import UserError, require
from ..class_folders import ClassFiles, class_files, copy_examples, folder_labels
from ..dataset import Lazy, Rows
from ..folders import given_subsets
from ..row_errors import stop_or_skip
from ..settings import DataSettings
from ..splits import Subset
from .bit_depths import peak_range, require_one_depth
from .decoding import EXTENSIONS
from .images import BadImage, as_16_bits, as_png
from .recordio import ImageFile, Record, class_of, read_records, record_files
from .store import ImageStore, cached_copies, store_images


@dataclass(kw_only=True)
class ImageRows(Rows):
    """inputs[row] is (channels, height, width). From files, it is RGB in uint8, or in uint16 if any has 16 bits."""

    peaks: list[int] | None = None  # the files' bit depth, for prediction to check; see bit_depths.py


def read_class_images(
    data: Path,
    test_data: Path | None,
    settings: DataSettings,
    bits: int | None,
    choose_size: Callable[[Sequence[ImageFile]], tuple[int, int]],
) -> ImageRows:
    """`choose_size` gets the training files, and gives the height and width to which every image is resized."""
    is_packed = bool(record_files(data, EXTENSIONS))
    files: ClassFiles = _class_records(data, test_data) if is_packed else class_files(data, test_data, EXTENSIONS)
    trained = [path for path, subset in zip(files.paths, files.given, strict=True) if subset == Subset.train]
    store = store_images(files.paths, choose_size(trained), bits)
    _require_readable_classes(files, store.errors)
    errors = {row: [(error.kind, f"{files.paths[row]} {error.detail}.")] for row, error in store.errors.items()}
    unusable = stop_or_skip(errors, settings, noun="file")
    folders = [f"{label} ({Subset(subset).name})" for label, subset in zip(files.labels, files.given, strict=True)]
    require_one_depth(store.peaks, folders)
    store.describe()
    return ImageRows(
        inputs=Lazy(store.image, len(files.paths)),
        names=files.names,
        targets=folder_labels(files.labels, files.given),
        given=files.given,
        unusable=unusable,
        fingerprint=fingerprint_images(
            image_keys(map(as_16_bits, store.pixels)), files.names, files.labels, files.given
        ),
        keys=store.keys,
        copies=cached_copies(store.thumbnails),
        write_examples=partial(_write_examples, store) if is_packed else partial(copy_examples, data, files.names),
        example=test_data or data,
        peaks=peak_range(store.peaks),
    )


def _class_records(data: Path, test_data: Path | None) -> ClassFiles[Record]:
    found = []
    for subset, side in given_subsets(data, test_data, [".rec"], folders=False).items():
        files = record_files(side, EXTENSIONS)
        require(files, f"{data} is RecordIO, whose classes are numbers, so {side} must be RecordIO too.")
        for record, labels in (each for file in files for each in read_records(file)):
            found.append((record, f"{record.file.name}:{record.number}", class_of(record, labels), subset))
    records, names, classes, given = map(list, zip(*found, strict=True))
    return ClassFiles(records, names, classes, np.array(given))


def _write_examples(store: ImageStore, folder: Path, rows: np.ndarray) -> Path:
    (folder / "examples").mkdir(parents=True, exist_ok=True)
    for row in rows:
        (folder / "examples" / f"{row}.png").write_bytes(as_png(store.image(row)))
    return folder / "examples"


def image_keys(images: Iterable[np.ndarray]) -> np.ndarray:
    return np.array([hashlib.sha256(image.data).digest()[:16] for image in images], "S16")


def fingerprint_images(keys: np.ndarray, names: Sequence[str], labels: Sequence[str], given: np.ndarray) -> str:
    """`keys` are those of the images as the network gets them."""
    return hashlib.sha256(keys.tobytes() + repr((names, labels, given.tolist())).encode()).hexdigest()


def _require_readable_classes(files: ClassFiles, errors: dict[int, BadImage]) -> None:
    """data.on_bad=skip may leave out files, but never a whole class."""
    trained = np.flatnonzero(files.given == Subset.train).tolist()
    readable = {files.labels[row] for row in trained if row not in errors}
    for row in trained:
        if files.labels[row] not in readable:
            raise UserError(
                f"The class {files.labels[row]} has no file that can be read. For example, {files.paths[row]} "
                f"{errors[row].detail}. Correct its files, or move its folder away."
            )
