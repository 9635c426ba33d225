"""The cutouts to predict: a file, a folder, a catalogue, a stack, or a list from Python."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from trainbook.common.console import counted, say
from trainbook.common.data.array.errors import BadArray
from trainbook.common.data.array.stacks import STACK_EXTENSIONS, Stack, shapes_in
from trainbook.common.data.class_folders import loose_files
from trainbook.common.data.files import extension

from .config import CutoutSettings
from .cutouts import EXTENSIONS
from .finding import Catalogue, is_catalogue, rows_to_read


class Item(NamedTuple):
    name: str  # for the output
    place: str  # for messages
    cutout: Any  # a path, an array, or the error of a catalogue's row


def unlabelled(
    source: Path | Sequence[Any], settings: CutoutSettings, trained_image: str | None, bands: int
) -> Iterator[Item]:
    """A catalogue's rows and a stack's are numbered from 1, as in training."""
    if not isinstance(source, Path):
        for index, item in enumerate(source):
            is_path = isinstance(item, str | os.PathLike)
            name = str(item) if is_path else f"item {index}"
            yield Item(name, name, Path(item).expanduser() if is_path else item)
    elif is_stack(source, bands):
        stack = Stack.open(source, settings.image, trained_image)
        say(f"{source} is a stack of {counted(len(stack), 'cutout')}.")
        yield from (Item(str(number), f"{source}, cutout {number}", each) for number, each in enumerate(stack, 1))
    elif is_catalogue(source):
        catalogue = Catalogue(source, settings, settings.image, trained_image)
        say(f"{source} ({catalogue.table.layout}): cutouts = {catalogue.table.label(catalogue.column)}.")
        for number, row in enumerate(catalogue.table.rows(), 1):
            place = f"{source}, line {row.line}:"
            if row.error:
                yield Item(str(number), place, BadArray("unreadable", place, row.error))
            else:
                file = catalogue.file_of(row.cells[catalogue.column])
                yield Item(str(number), f"{place} {file}", file)
    else:
        files = loose_files(source, EXTENSIONS)
        for place_in_list in rows_to_read([path for _, path in files]):
            name, path = files[place_in_list]
            yield Item(name, str(path), path)


def is_stack(path: Path, bands: int) -> bool:
    """A .npy file may instead be one cutout. The model's number of bands tells which."""
    if not path.is_file() or extension(path) != ".npy":
        return path.is_file() and extension(path) in STACK_EXTENSIONS
    sides = [side for side in shapes_in(path)[path.stem] if side > 1]
    if len(sides) == 3:
        has_bands_last = sides[2] < sides[0] == sides[1] or sides[2] <= 4
        return bands == 1 and not has_bands_last
    return len(sides) > 3
