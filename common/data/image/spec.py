"""The base spec of a recipe whose rows are one or two images or arrays. It needs only an ArrayReader."""

import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress, islice, tee
from pathlib import Path
from typing import Any, Self

import numpy as np

from ...console import shorten
from ...errors import UserError
from ..draws import Subset
from ..examples import Examples
from ..files import replacing
from ..labels import Labels
from ..rows import Lazy, Rows, Store
from ..spec import Spec
from .copies import ImageSearch
from .images import as_16_bits
from .recordio import ImageFile
from .store import ArrayReader, Arrays, BadImage, Noted, decode_all, store_arrays

ARRAYS_SAMPLED = 200  # those of a stack have one shape, and the sample stays in memory


@dataclass(kw_only=True)
class ArrayStore(Store):
    """inputs[row] is (channels, height, width). A pair has the first image's channels and then the second's."""

    arrays: Arrays  # of the items
    reader: Any
    paths: list[Path]  # of the items, if rows share them

    def joined(self, row: int) -> np.ndarray:
        return np.concatenate(self.arrays[self.items_of(np.array([row]))[0]])


@dataclass(kw_only=True)
class ArraySpec(Spec):
    @classmethod
    def new_reader(cls, examples: Examples, config: Any) -> ArrayReader:
        """Choose how to read, from the settings and a sample of `training_items`."""
        raise NotImplementedError

    def reader(self, examples: Examples, config: Any) -> ArrayReader:
        """Training's reader, but for the settings that say how new files differ."""
        raise NotImplementedError

    @classmethod
    def store(cls, examples: Examples, config: Any, trained: Self | None) -> ArrayStore:
        reader = trained.reader(examples, config) if trained else cls.new_reader(examples, config)
        paths: list[Path] = []
        items = None
        if len(next(examples.items())) == 1:
            arrays = store_arrays(lambda: (item for (item,) in examples.items()), len(examples), reader)
        else:
            paths = sorted({path for row in examples.items() for path in row}, key=_natural_order)
            places = {path: place for place, path in enumerate(paths)}
            items = np.array([[places[path] for path in row] for row in examples.items()])
            arrays = store_arrays(paths.__iter__, len(paths), reader)
        store = ArrayStore(
            inputs=arrays,
            keys=arrays.keys(),
            search=ImageSearch(arrays.thumbnails()),
            fingerprint=arrays.fingerprint,
            items=items,
            arrays=arrays,
            reader=reader,
            paths=paths,
        )
        if items is not None:
            store.inputs = Lazy(store.joined, len(items))
        _review(store, examples)
        return store

    def stream(self, examples: Examples, config: Any) -> Iterator[np.ndarray | None]:
        reader = self.reader(examples, config)
        rows, ahead = tee(examples.items())
        decoded = decode_all((item for row in ahead for item in row), reader, lambda it: it._replace(whole=None))
        notes = []
        for row, items in enumerate(rows):
            images = []
            for item in items:
                if isinstance(found := next(decoded), BadImage):
                    _add_error(examples, row, item, *found)
                else:
                    images.append(found.pixels)
                    notes.append(Noted(row, "", found.note))
            if len({image.dtype for image in images}) > 1:
                images = list(map(as_16_bits, images))
            yield None if row in examples.errors else np.concatenate(images)
        examples.stop_or_skip()
        reader.review(notes, examples)

    def example(self, rows: Rows, chosen: np.ndarray, folder: Path, is_sample: bool) -> Path:
        source = super().example(rows, chosen, folder, is_sample)
        if not is_sample:
            return source
        root = source if source.is_dir() else source.parent
        items = list(rows.examples.items())
        names = [[path.relative_to(root).as_posix() for path in items[row]] for row in chosen]
        for name in (name for row in names for name in row):
            (folder / "examples" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(root / name, folder / "examples" / name)
        if len(names[0]) == 1:
            return folder / "examples"
        with replacing(folder / "examples/pairs.csv") as file:
            file.writelines(f"{first},{second}\n" for first, second in [("first", "second"), *names])
        return folder / "examples/pairs.csv"


def training_items(examples: Examples, most: int) -> list[Any]:
    """An even spread of the training set's files, or the first of its arrays."""
    rows = compress(examples.items(), examples.given == Subset.train)
    items = (item for row in rows for item in row)
    if isinstance(next(examples.items())[0], np.ndarray):
        return list(islice(items, min(most, ARRAYS_SAMPLED)))
    files = list(items)
    return files[:: len(files) // (most + 1) + 1]


def _review(store: ArrayStore, examples: Examples) -> None:
    """Report bad images, and have the reader check the others. A row without a target needs no image."""
    targets = examples.targets
    is_wanted = np.ones(len(examples), bool)
    if isinstance(targets, np.ndarray):
        is_wanted = ~np.isnan(targets.reshape(len(targets), -1)).any(axis=1)
        is_wanted[list(examples.errors)] = True  # so that all of a row's errors are reported at once
    notes: dict[int, Noted] = {}
    for row, (items, places) in enumerate(zip(examples.items(), store.items_of(np.arange(len(examples))), strict=True)):
        for item, place in zip(items, places, strict=True):
            note = store.arrays.notes[place]
            if "error" not in note:
                source = str(getattr(item, "parent", ""))
                if isinstance(targets, Labels):
                    source = f"{targets[row]} ({Subset(examples.given[row]).name})"
                notes.setdefault(place, Noted(row, source, note))
            elif is_wanted[row]:
                _add_error(examples, row, item, *note["error"])
    if isinstance(targets, Labels) and examples.query.is_training_set and not examples.listings[0].has_columns:
        _require_readable_classes(examples, targets)
    examples.stop_or_skip()
    store.reader.review(list(notes.values()), examples)


def _add_error(examples: Examples, row: int, item: Any, kind: str, detail: str) -> None:
    what = shorten(str(item), 300) if isinstance(item, ImageFile) else f"Item {examples.names[row]}"
    examples.add_error(row, kind, f"{what} {detail}.")


def _require_readable_classes(examples: Examples, labels: Labels) -> None:
    """data.on_bad=skip may leave out files, but never a whole class."""
    trained = np.flatnonzero(examples.given == Subset.train).tolist()
    readable = {labels[row] for row in trained if row not in examples.errors}
    for row in trained:
        if labels[row] not in readable:
            raise UserError(
                f"The class {labels[row]} has no file that can be read. For example, {examples.errors[row][0][1]} "
                "Correct its files, or move its folder away."
            )


def _natural_order(path: Path) -> tuple[list[str | int], Path]:
    """A sort key by which frame9 comes before frame10."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"(\d{1,18})", str(path)))], path
