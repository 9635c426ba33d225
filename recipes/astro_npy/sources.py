"""Class folders, a catalogue or a stack, as a list of cutouts with their labels or numbers."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from trainbook.common.console import listing, say, warn
from trainbook.common.data.array.stacks import STACK_EXTENSIONS, Stack
from trainbook.common.data.class_folders import class_files, folder_labels
from trainbook.common.data.files import extension, fingerprint
from trainbook.common.data.labels import Labels, label_key
from trainbook.common.data.row_errors import RowErrors
from trainbook.common.data.splits import NO_ARRANGEMENT, Arrangement, Subset
from trainbook.common.data.table.columns import are_numbers, filled_cells, parse_numbers, read_columns
from trainbook.common.data.table.image_lists import ImageList
from trainbook.common.data.table.numbers import is_missing, is_number
from trainbook.common.data.table.sentinels import Sentinels
from trainbook.common.data.table.tables import Table
from trainbook.common.errors import UserError, require

from .config import CutoutSettings
from .cutouts import EXTENSIONS
from .finding import Catalogue, is_catalogue, objects_in_bands, rows_to_read
from .stack_labels import labels_of, warn_of_other_subsets

FEW_VALUES = 20  # so many whole numbers may well be classes

Part = list[Path] | Stack


@dataclass
class Sources:
    """The fields after `content` are as in Rows."""

    parts: list[Part]  # end to end, they have a cutout for each row
    places: list[str]  # for messages
    content: str  # a hash of the cutouts' files
    names: list[str]
    targets: Labels | np.ndarray
    given: np.ndarray
    fingerprint: str
    target_name: str | list[str] = "target"
    arrangement: Arrangement = NO_ARRANGEMENT
    captions: list[str] | None = None
    errors: RowErrors = field(default_factory=dict)


def from_folders(data: Path, test_data: Path | None) -> Sources:
    try:
        files = class_files(data, test_data, EXTENSIONS)
    except UserError as error:
        raise UserError(f"{error} If your labels are in a catalogue or a stack, name that file as the data.") from None
    rows = rows_to_read(files.paths)
    paths, given = [files.paths[row] for row in rows], files.given[rows]
    names, labels = ([each[row] for row in rows] for each in (files.names, files.labels))
    content = fingerprint((f"{subset}/{name}", path) for subset, name, path in zip(given, names, paths, strict=True))
    places, targets, objects = list(map(str, paths)), folder_labels(labels, given), objects_in_bands(paths)
    return Sources([paths], places, content, names, targets, given, content, arrangement=Arrangement(objects))


def from_tables(data: Path, test_data: Path | None, settings: CutoutSettings, is_training: bool = True) -> Sources:
    """Each of the two is a catalogue or a stack. In `evaluate`, they need not have training's data.image."""
    image, trained_image = (settings.image, None) if is_training else (None, settings.image)
    listed, numbers = ImageList(settings, bool(test_data)), Numbers(settings)
    parts, places, tables, captions = list[Part](), list[str](), list[tuple[str, Path]](), list[str]()
    for subset, path in {Subset.train: data, Subset.test: test_data}.items():
        if not path:
            continue
        start, catalogue = len(places), None
        if path.is_file() and extension(path) in STACK_EXTENSIONS:
            stack = Stack.open(path, image, trained_image)
            if is_training and not test_data:
                warn_of_other_subsets(stack)
            table = labels_of(stack, settings, settings.catalogue if subset == Subset.train else None)
            column, found = None, f"those of {path.name} ({stack.name}), in order"
        else:
            require(is_catalogue(path), f"{path} is not a catalogue, or a stack that ends in .npy, .npz or .h5.")
            catalogue = Catalogue(path, settings, image, trained_image)
            table, column, found = catalogue.table, catalogue.column, catalogue.table.label(catalogue.column)
        group = listed.group_column(table, subset)
        chosen = numbers.add(table, listed.errors) if settings.target else [listed.label_column(table, [column, group])]
        wanted = f"{'target' if settings.target else 'label'} = {listing(map(table.label, chosen))}"
        say(f"{table.path} ({table.layout}): cutouts = {found}; {wanted}.")
        cells = listed.add(table, subset, column, chosen[0], group)
        if catalogue:
            parts.append(files := [catalogue.file_of(cell) for cell in cells])
            places += [f"{place}: {file}" for place, file in zip(listed.places[start:], files, strict=True)]
        else:
            parts.append(stack)
            places += [f"{path}, cutout {number}" for number in range(1, len(stack) + 1)]
        if not settings.target:
            listed.labels[start:] = without_missing(listed.labels[start:], table.label(chosen[0]), settings)
            if is_training and subset == Subset.train and not settings.exact_labels:
                require_classes(listed.labels, table, chosen[0], settings)
        captions += [
            f"{name}: {cell}".removesuffix(": ") for name, cell in zip(listed.names[start:], cells, strict=True)
        ]
        tables.append((subset.name, table.path))

    content, arrangement = content_of(parts), listed.arrangement()
    paths = [path for part in parts if isinstance(part, list) for path in part]
    if not settings.group and len(paths) == len(places):
        arrangement = arrangement._replace(groups=objects_in_bands(paths))
    return Sources(
        parts,
        places,
        content,
        listed.names,
        numbers.targets() if settings.target else Labels.of(listed.labels, settings.exact_labels),
        np.array(listed.given),
        content + fingerprint(tables),
        numbers.names if len(numbers.names) > 1 else "".join(numbers.names) or "target",
        arrangement,
        captions,
        listed.errors,
    )


def content_of(parts: list[Part]) -> str:
    files = []
    for index, part in enumerate(parts):
        if isinstance(part, Stack):
            files.append((f"{index}/{part.name}", part.path))
        else:
            files += [
                (f"{index}/{len(part)}/{row}/{path.name}", path) for row, path in enumerate(part) if path.is_file()
            ]
    return fingerprint(files)


class Numbers:
    """The columns that data.target names, in the training table and then in the test table."""

    def __init__(self, settings: CutoutSettings) -> None:
        self.settings, self.sentinels = settings, Sentinels.parse(settings.missing)
        self.names, self.values, self.decimal = list[str](), list[np.ndarray](), "."

    def add(self, table: Table, errors: RowErrors) -> list[int]:
        """Read this table's values, add its bad rows to `errors`, and return the columns."""
        chosen = [table.column(name, "data.target") for name in self.names]
        chosen = chosen or table.columns(self.settings.target, "data.target")
        for column, cells in filled_cells(table, chosen, self.sentinels).items():
            require(
                are_numbers(cells),
                f"{table.path}: the target, {table.label(column)!r}, must hold numbers, and it holds "
                f"{listing(map(repr, dict.fromkeys(cells)), 3) or 'nothing'}. For classes, use data.label instead.",
            )
        if not self.names:
            self.sentinels.require_columns([table.label(column) for column in range(len(table.names))])
            self.names = [table.label(column) for column in chosen]
        columns = read_columns(table, chosen, [], self.settings, self.sentinels, self.decimal)
        self.sentinels.require_no_others(self.names, columns.numbers)
        errors |= {sum(map(len, self.values)) + row: found for row, found in columns.errors.items()}
        self.values.append(columns.numbers)
        self.decimal = columns.decimal
        return chosen

    def targets(self) -> np.ndarray:
        targets = np.vstack(self.values)
        values = np.unique(targets[~np.isnan(targets)])
        if len(values) <= min(FEW_VALUES, len(targets) / 2) and not (values % 1).any():
            warn(f"The target has only {len(values)} whole values. If they are classes, use data.label instead.")
        return targets if len(self.names) > 1 else targets[:, 0]


def without_missing(labels: list[str], column: str, settings: CutoutSettings) -> list[str]:
    """Those that data.missing names are left empty."""
    missing = set(map(label_key, Sentinels.parse(settings.missing).words(column)))
    return ["" if label_key(label) in missing else label for label in labels]


def require_classes(labels: list[str], table: Table, column: int, settings: CutoutSettings) -> None:
    """Neither measurements nor a code such as -99 may pass for classes."""
    filled, name = [label for label in labels if not is_missing(label)], table.label(column)
    if not are_numbers(filled):
        return
    keys = [label_key(label) for label in filled if is_number(label)]
    are_whole = all(key.removeprefix("-").isdecimal() for key in keys)
    require(
        are_whole and len(set(keys)) <= max(FEW_VALUES, len(keys) / 4),
        f"{table.path}: {name!r} holds numbers such as {listing(dict.fromkeys(filled), 3)}. To predict the number, "
        f"set data.target={table.names[column]} in place of data.label. If each value is a class, set "
        "data.exact_labels=true.",
    )
    Sentinels.parse(settings.missing).require_no_others([name], parse_numbers(keys, ".")[0][:, None])
