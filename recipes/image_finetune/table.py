"""A table of image paths and labels, as checked rows."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trainbook.common.console import listing, say
from trainbook.common.data.dataset import Lazy
from trainbook.common.data.files import extension
from trainbook.common.data.image.bit_depths import peak_range, require_one_depth
from trainbook.common.data.image.class_images import ImageRows, fingerprint_images
from trainbook.common.data.image.decoding import EXTENSIONS
from trainbook.common.data.image.store import cached_copies, store_images
from trainbook.common.data.labels import NEVER_A_NAME, Labels, label_key
from trainbook.common.data.row_errors import RowErrors, stop_or_skip
from trainbook.common.data.settings import Order
from trainbook.common.data.splits import Arrangement, Subset
from trainbook.common.data.table.dates import date_columns, date_order
from trainbook.common.data.table.numbers import is_number
from trainbook.common.data.table.sentinels import Sentinels
from trainbook.common.data.table.tables import TABLE_EXTENSIONS, Table, open_table, plain
from trainbook.common.errors import require

from .config import Data as DataSettings

LABEL_NAMES = ("label", "labels", "class", "category", "target", "y")
ChooseSize = Callable[[Any], tuple[int, int]]  # from the training files to the height and width of every image


class Entry(NamedTuple):
    place: str
    name: str
    path: Path
    label: str
    group: str
    subset: Subset


def is_table(path: Path) -> bool:
    return path.is_file() and extension(path) in (*TABLE_EXTENSIONS, ".txt")


def read_tables(data: Path, test_data: Path | None, settings: DataSettings, choose_size: ChooseSize) -> ImageRows:
    require(not test_data or is_table(test_data), f"{data} is a table, so the test data must be one too.")
    found: list[Entry] = []
    errors: RowErrors = {}
    label_name = settings.label
    for subset, file in {Subset.train: data, Subset.test: test_data}.items():
        if file:
            table, image = open_list(file, settings, settings.image)
            has_group = settings.group and (subset == Subset.train or table.find(settings.group) is not None)
            group = table.column(settings.group or "", "data.group") if has_group else None
            label = label_column(table, [image, group], label_name)
            say(f"{file} ({table.layout}): image = {table.label(image)}; label = {table.label(label)}.")
            label_name = table.names[label] if table.has_header else label_name  # the test table must use the same
            if subset == Subset.train:
                dates = find_dates(table, [image, label, group], settings)
            for number, row in enumerate(table.rows(), 1):
                name = f"{file.name}:{number}" if test_data and subset == Subset.train else str(number)
                place, cells = f"{file}, line {row.line}", row.cells or [""] * len(table.names)
                if row.error:
                    errors[len(found)] = [("unreadable", f"{place}: {row.error}.")]
                path = locate(cells[image], file, settings)
                found.append(Entry(place, name, path, cells[label], "" if group is None else cells[group], subset))
    places, names, paths, labels, groups, subsets = map(list, zip(*found, strict=True))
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
        fingerprint=fingerprint_images(store.keys, groups, labels, given),
        keys=store.keys,
        copies=cached_copies(store.thumbnails),
        arrangement=arrange(groups if settings.group else None, dates, len(found)),
        example=test_data or data,
        peaks=peak_range(store.peaks),
    )


def find_dates(table: Table, taken: list[int | None], settings: DataSettings) -> dict[str, np.ndarray]:
    """The cells of each other column that holds dates."""
    others = [index for index in range(len(table.names)) if index not in taken and settings.split != Order.shuffled]
    return {
        table.label(index): np.array([row.cells[index] if row.cells else "" for row in table.rows()], object)
        for index in date_columns(table, others, Sentinels.parse(settings.missing))
    }


def arrange(groups: list[str] | None, dates: dict[str, np.ndarray], rows: int) -> Arrangement:
    """A row with an empty group is a group of its own. `dates` cover the training table, whose rows come first."""
    first_row: dict[str, int] = {}
    numbers = None
    if groups:
        keys = ["" if NEVER_A_NAME.fullmatch(group) else label_key(group) for group in groups]
        numbers = np.array([first_row.setdefault(key, row) if key else row for row, key in enumerate(keys)])
    dated = dates and date_order(dates, np.arange(max(map(len, dates.values()))))
    if not dated:
        return Arrangement(numbers)
    times = np.zeros(rows, np.int64)
    times[dated.rows] = np.arange(len(dated.rows))
    return Arrangement(numbers, times, dated.column)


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


def label_column(table: Table, taken: list[int | None], name: str | None) -> int:
    if name:
        return table.column(name, "data.label")
    others = [index for index in range(len(table.names)) if index not in taken]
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
