"""Files in a folder for each class, perhaps under `train/`, `val/` and `test/`."""

import re
import shutil
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np

from ..console import listing
from ..errors import require
from .draws import Subset
from .files import entries, extension, files_under
from .folders import SUBSET_NAMES, file_types, given_subsets, report_ignored
from .labels import Labels, label_key

File = TypeVar("File")  # a path, or a place inside a file

# A folder that has such files and none that a recipe reads is a class, unlike a folder of annotations or notes.
IMAGE_TYPES = re.compile(
    r"\.(jpe?g|png|tiff?|bmp|webp|gif|p[bgpa]m|avif|hei[cf]|jxl|jp2|j2k|exr|hdr|tga|psd|svg|ico|pcx"
    r"|raw|dng|cr[23]|nef|arw|orf|raf|rw2|dcm|nii|czi|nd2|svs|fits?|fts|fz|np[yz]|h5|hdf5)"
)


@dataclass
class ClassFiles(Generic[File]):
    paths: list[File]
    names: list[str]  # relative to the data, or to the test data
    labels: list[str]
    given: np.ndarray  # each file's Subset


def class_files(data: Path, test_data: Path | None, extensions: Collection[str]) -> ClassFiles[Path]:
    for path in filter(None, (data, test_data)):
        require(path.is_dir(), f"{path} is a file. Name a folder that holds one folder for each class.")
    found: list[tuple[Path, str, str, Subset]] = []
    for subset, folder in given_subsets(_unwrapped(data, {"train"}), test_data, ()).items():
        root, start = folder if folder == test_data else data, len(found)
        folder = _unwrapped(folder, {label for _, _, label, _ in found})
        _require_no_subset_among_classes(folder)
        unread = [entry for entry in entries(folder) if not entry.is_dir()]
        lost = []
        for subfolder in (entry for entry in entries(folder) if entry.is_dir()):
            files = files_under(subfolder)
            wanted = [file for file in files if extension(file) in extensions]
            unread += [file for file in files if extension(file) not in extensions] if wanted else [subfolder]
            if not wanted and any(IMAGE_TYPES.fullmatch(extension(file)) for file in files):
                lost.append(f"{subfolder.name} holds only {file_types(files)}")
            found += [(file, file.relative_to(root).as_posix(), subfolder.name, subset) for file in wanted]
        require(
            len(found) > start,
            f"{folder} must hold a folder for each class, with files that end in {listing(extensions, 20)}. "
            f"It holds: {listing((entry.name for entry in entries(folder)), 5) or 'nothing'}.",
        )
        require(
            not lost,
            f"A class in {folder} has no file that can be read: {'; '.join(lost[:5])}. Files must end in "
            f"{listing(extensions, 20)}. Convert them, or move the folder away if it is no class.",
        )
        report_ignored(unread, folder)
    paths, names, labels, given = map(list, zip(*found, strict=True))
    return ClassFiles(paths, names, labels, np.array(given))


def _unwrapped(folder: Path, meaningful: set[str]) -> Path:
    """Unpacking an archive often adds a folder around its contents."""
    inside = [entry for entry in entries(folder) if entry.is_dir()]
    is_wrapper = len(inside) == 1 and sum(entry.is_dir() for entry in entries(inside[0])) > 1
    is_wrapper = is_wrapper and label_key(inside[0].name) not in map(label_key, meaningful)
    return _unwrapped(inside[0], meaningful) if is_wrapper else folder


def _require_no_subset_among_classes(folder: Path) -> None:
    subfolders = [entry for entry in entries(folder) if entry.is_dir()]
    for subset in (each for each in subfolders if each.name.lower() in SUBSET_NAMES):
        require(
            not {entry.name for entry in entries(subset)} & {each.name for each in subfolders if each != subset},
            f"{subset} holds class folders, and would itself be taken for a class. Put the training classes in "
            "train/, beside test/.",
        )


def loose_files(source: Path, extensions: Collection[str]) -> list[tuple[str, Path]]:
    """For prediction: one file, or those at any depth of a folder, with their names."""
    if not source.is_dir():
        return [(source.name, source)]
    files = files_under(source)
    report_ignored([file for file in files if extension(file) not in extensions], source)
    found = [(file.relative_to(source).as_posix(), file) for file in files if extension(file) in extensions]
    require(found, f"{source} holds no files that end in {listing(extensions, 20)}.")
    return found


def folder_labels(labels: Sequence[str], given: np.ndarray) -> Labels:
    """Training's folders `a` and `A` are two classes. Without such a pair, a test folder `Cat` is training's `cat`."""
    trained = {label for label, subset in zip(labels, given, strict=True) if subset == Subset.train}
    counts = Counter(map(label_key, trained))
    own_spelling = {label_key(label): label for label in trained if counts[label_key(label)] == 1}
    spelling_of = {label: own_spelling.get(label_key(label), label) for label in set(labels)}
    return Labels.of([spelling_of[label] for label in labels], exact=True)


def copy_examples(data: Path, names: Sequence[str], folder: Path, rows: np.ndarray) -> Path:
    """For `Rows.write_examples`, once it is given the data and the files' names."""
    for name in (names[row] for row in rows):
        (folder / "examples" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(data / name, folder / "examples" / name)
    return folder / "examples"
