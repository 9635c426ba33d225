"""A table of image paths and labels, as checked rows."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from trainbook.common.console import listing, say
from trainbook.common.data.dataset import Lazy
from trainbook.common.data.files import extension
from trainbook.common.data.image.bit_depths import peak_range, require_one_depth
from trainbook.common.data.image.class_images import ImageRows, fingerprint_images
from trainbook.common.data.image.decoding import EXTENSIONS
from trainbook.common.data.image.store import cached_copies, store_images
from trainbook.common.data.labels import Labels
from trainbook.common.data.row_errors import stop_or_skip
from trainbook.common.data.splits import Subset
from trainbook.common.data.table.numbers import is_number
from trainbook.common.data.table.tables import TABLE_EXTENSIONS, Table, open_table, plain
from trainbook.common.errors import require

from .config import Data as DataSettings

LABEL_NAMES = ("label", "labels", "class", "category", "target", "y")


def is_table(path: Path) -> bool:
    return path.is_file() and extension(path) in (*TABLE_EXTENSIONS, ".txt")


def read_tables(
    data: Path, test_data: Path | None, settings: DataSettings, choose_size: Callable[[list[Path]], tuple[int, int]]
) -> ImageRows:
    require(not test_data or is_table(test_data), f"{data} is a table, so the test data must be one too.")
    found, errors, label_name = [], {}, settings.label
    for subset, file in {Subset.train: data, Subset.test: test_data}.items():
        if file:
            table, image = open_list(file, settings, settings.image)
            label = label_column(table, image, label_name)
            say(f"{file} ({table.layout}): image = {table.label(image)}; label = {table.label(label)}.")
            label_name = table.names[label] if table.has_header else label_name  # the test table must use the same
            for row in table.rows():
                place, cells = f"{file}, line {row.line}", row.cells or [""] * len(table.names)
                if row.error:
                    errors[len(found)] = [("unreadable", f"{place}: {row.error}.")]
                found.append((place, cells[image], locate(cells[image], file, settings), cells[label], subset))
    places, names, paths, labels, subsets = map(list, zip(*found, strict=True))
    given = np.array(subsets)

    store = store_images(paths, choose_size(paths[: subsets.count(Subset.train)]), settings.bits)
    for index, error in store.errors.items():
        errors.setdefault(index, [(error.kind, f"{places[index]}: {paths[index]} {error.detail}.")])
    unusable = stop_or_skip(errors, settings, " Paths start from the table's folder, or from data.root.")
    require_one_depth(store.peaks, labels)
    store.describe()
    return ImageRows(
        inputs=Lazy(store.image, len(paths)),
        names=names,
        targets=Labels.of(labels, settings.exact_labels),
        given=given,
        unusable=unusable,
        fingerprint=fingerprint_images(store.keys, names, labels, given),
        keys=store.keys,
        copies=cached_copies(store.thumbnails),
        example=test_data or data,
        peaks=peak_range(store.peaks),
    )


def listed_paths(file: Path, settings: DataSettings, column: str | None) -> list[tuple[str, Path]]:
    """For prediction: each row's path, as it is written and as it is found."""
    table, image = open_list(file, settings, column)
    rows = list(table.rows())
    errors = {n: [("unreadable", f"{file}, line {row.line}: {row.error}.")] for n, row in enumerate(rows) if row.error}
    stop_or_skip(errors, settings)
    names = ["" if row.error else row.cells[image] for row in rows]
    return [(name, locate(name, file, settings)) for name in names]


def open_list(file: Path, settings: DataSettings, column: str | None) -> tuple[Table, int]:
    """The table, and its column of paths."""
    named = [name for name in (column, settings.label) if name]
    table = open_table(
        file, settings, named, is_value=lambda cell: is_image_name(cell) or is_number(cell), usual_names=LABEL_NAMES
    )
    if column:
        return table, table.column(column, "data.image")
    found = [index for index, cells in enumerate(table.sample()) if 2 * sum(map(is_image_name, cells)) > len(cells)]
    return table, only(found, table, "image paths", "data.image")


def label_column(table: Table, image: int, name: str | None) -> int:
    if name:
        return table.column(name, "data.label")
    others = [index for index in range(len(table.names)) if index != image]
    usual = [index for index in others if plain(table.names[index]) in LABEL_NAMES]
    return only(usual or others, table, "labels", "data.label")


def only(columns: list[int], table: Table, what: str, setting: str) -> int:
    require(
        len(columns) == 1,
        f"{table.path}: name the column of {what} with {setting}. Its columns ({table.layout}): "
        f"{listing(table.names, 30)}.",
    )
    return columns[0]


def is_image_name(cell: str) -> bool:
    return cell.lower().endswith(EXTENSIONS)


def locate(name: str, file: Path, settings: DataSettings) -> Path:
    """A table that was made on Windows has backslashes."""
    return Path(settings.root or file.parent, name.replace("\\", "/"))
