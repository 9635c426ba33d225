"""What a folder's layout says: a given split, and one subfolder a class."""

import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from ..console import listing, say
from ..errors import require
from .draws import Subset
from .files import entries, extension, stem

SUBSET_NAMES = {"train": Subset.train, "training": Subset.train, "test": Subset.test, "testing": Subset.test}
SUBSET_NAMES |= dict.fromkeys(("val", "valid", "validation", "dev"), Subset.validation)
SUBSET_NAMES["t10k"] = Subset.test  # MNIST's


def given_subsets(
    data: Path, test_data: Path | None, extensions: Collection[str], folders: bool = True
) -> dict[Subset, Path]:
    """Where each set is. A folder with `train.csv` and `test.csv`, or `Train set/` and `Test set/`, is a split.

    Without `folders`, only files count: `train/` beside `train.csv` then holds what that list names.
    """
    inside = entries(data) if data.is_dir() else []
    candidates = [entry for entry in inside if (folders if entry.is_dir() else extension(entry) in extensions)]
    sets = sets_among(candidates, data, test_data)
    if sets[Subset.train] != data:
        report_ignored([entry for entry in (inside if folders else candidates) if entry not in sets.values()], data)
    return sets


def sets_among(candidates: list[Path], data: Path, test_data: Path | None) -> dict[Subset, Path]:
    """The entries of `data` that are named as sets, if a training set is among them. Otherwise it is one set itself."""
    found: dict[Subset, list[Path]] = {}
    for entry in candidates:
        words = re.findall("t10k|[a-z]+", (entry.name if entry.is_dir() else stem(entry)).lower())
        named = {SUBSET_NAMES[word] for word in words if word in SUBSET_NAMES}
        if len(named) == 1:
            found.setdefault(named.pop(), []).append(entry)
    sets = {Subset.train: data}
    # With no other set beside it, `train/` or `training.csv` among others is a class.
    alone = len(candidates) == 1 or any(e.is_file() and stem(e).lower() == "train" for e in candidates)
    if Subset.train in found and (len(found) > 1 or alone):
        for subset, paths in found.items():
            names = listing(path.name for path in paths)
            require(len(paths) == 1, f"{data} holds more than one {subset.name} set: {names}. Keep one there.")
        sets = {subset: found[subset][0] for subset in sorted(found) if not (test_data and subset == Subset.test)}
        say(f"{data} is a given split: {listing(path.name for path in sets.values())}.")
    return sets | ({Subset.test: test_data} if test_data else {})


def report_ignored(paths: list[Path], folder: Path) -> None:
    if not paths:
        return
    names = listing((path.relative_to(folder) for path in paths), 5)
    files = [path for path in paths if not path.is_dir()]
    # Many sidecar files must not hide a few pictures of another type.
    types = f" In all, {file_types(files)}." if len(files) > 5 else ""
    say(f"Not read, in {folder}: {names}.{types}")


def file_types(files: list[Path]) -> str:
    """As in `10 x .json, 2 x .dng`."""
    counts = Counter(extension(file) or "no extension" for file in files)
    return listing((f"{count:,} x {ending}" for ending, count in counts.most_common()), 10)
