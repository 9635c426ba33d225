"""A table of image paths and labels, as checked rows."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from trainbook.common.console import say
from trainbook.common.data.dataset import Lazy
from trainbook.common.data.files import extension
from trainbook.common.data.image.bit_depths import peak_range, require_one_depth
from trainbook.common.data.image.class_images import ImageRows, fingerprint_images
from trainbook.common.data.image.decoding import EXTENSIONS
from trainbook.common.data.image.store import cached_copies, store_images
from trainbook.common.data.labels import Labels
from trainbook.common.data.row_errors import stop_or_skip
from trainbook.common.data.splits import Subset
from trainbook.common.data.table.image_lists import LABEL_NAMES, ImageList, locate, only
from trainbook.common.data.table.numbers import is_number
from trainbook.common.data.table.tables import TABLE_EXTENSIONS, Table, open_table
from trainbook.common.errors import require

from .config import Data as DataSettings

ChooseSize = Callable[[Any], tuple[int, int]]  # from the training files to the height and width of every image


def is_table(path: Path) -> bool:
    return path.is_file() and extension(path) in (*TABLE_EXTENSIONS, ".txt")


def read_tables(data: Path, test_data: Path | None, settings: DataSettings, choose_size: ChooseSize) -> ImageRows:
    require(not test_data or is_table(test_data), f"{data} is a table, so the test data must be one too.")
    listed, paths = ImageList(settings, bool(test_data)), []
    for subset, file in {Subset.train: data, Subset.test: test_data}.items():
        if file:
            table, image = open_list(file, settings, settings.image)
            group = listed.group_column(table, subset)
            label = listed.label_column(table, [image, group])
            say(f"{file} ({table.layout}): image = {table.label(image)}; label = {table.label(label)}.")
            paths += [locate(cell, file, settings) for cell in listed.add(table, subset, image, label, group)]
    given, labels, errors = np.array(listed.given), listed.labels, listed.errors

    store = store_images(paths, choose_size(paths[: listed.given.count(Subset.train)]), settings.bits)
    for index, error in store.errors.items():
        errors.setdefault(index, [(error.kind, f"{listed.places[index]}: {paths[index]} {error.detail}.")])
    unusable = stop_or_skip(errors, settings, " Paths start from the table's folder, or from data.root.")
    require_one_depth(store.peaks, labels)
    store.describe()
    return ImageRows(
        inputs=Lazy(store.image, len(paths)),
        names=listed.names,
        targets=Labels.of(labels, settings.exact_labels),
        given=given,
        unusable=unusable,
        fingerprint=fingerprint_images(store.keys, listed.groups, labels, given),
        keys=store.keys,
        copies=cached_copies(store.thumbnails),
        arrangement=listed.arrangement(),
        example=test_data or data,
        peaks=peak_range(store.peaks),
    )


def listed_paths(file: Path, settings: DataSettings, column: str | None) -> list[Path]:
    """For prediction: a path for each row."""
    table, image = open_list(file, settings, column)
    rows = list(table.rows())
    errors = {row.line: [("unreadable", f"{file}, line {row.line}: {row.error}.")] for row in rows if row.error}
    stop_or_skip(errors, settings)
    return [locate("" if row.error else row.cells[image], file, settings) for row in rows]


def open_list(file: Path, settings: DataSettings, column: str | None) -> tuple[Table, int]:
    """The table, and its column of paths."""
    named = [name for name in (column, settings.label, settings.group) if name]
    table = open_table(
        file, settings, named, is_value=lambda cell: is_image_name(cell) or is_number(cell), usual_names=LABEL_NAMES
    )
    if column:
        return table, table.column(column, "data.image")
    found = [index for index, cells in enumerate(table.sample()) if 2 * sum(map(is_image_name, cells)) > len(cells)]
    return table, only(found, table, "image paths", "data.image")


def is_image_name(cell: str) -> bool:
    return cell.lower().endswith(EXTENSIONS)
