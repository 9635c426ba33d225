"""Inputs that are files, such as images: in class folders, named by a table, or packed many to a file."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..console import listing, warn
from ..errors import UserError, require
from .class_folders import class_files, has_class_folders, loose_files, unwrapped
from .draws import Subset
from .file_finder import FileFinder
from .files import entries, extension, files_under
from .folders import given_subsets, sets_among
from .listing import Inputs, Listing, Query
from .row_errors import RowErrors
from .settings import LABELLING, listed_names
from .table.tables import LOOSE_EXTENSIONS, TABLE_EXTENSIONS, Table, is_table, open_table
from .targets import LABEL_NAMES, one_hot_columns, target_columns, usual_column

MOST_TABLES = 10  # in a folder. More than this are notes on single images


@dataclass
class Files(Inputs):
    """One file for each row, or `count` of them, which only a table can list."""

    data: Any  # the recipe's `data` settings
    extensions: tuple[str, ...]
    count: int = 1
    pack_reader: Callable[[Path], Any] = lambda _: None  # gives the function that lists a file of many images
    as_array: Callable[[Any, str], np.ndarray] | None = None  # checks an item from Python, given what to call it

    def __post_init__(self) -> None:
        self.setting = "image" if self.count == 1 else "images"
        self.settings = [self.setting]
        self.root = Path(self.data.root) if self.data.root else None
        self.searched: Path | None = None  # where the last table's files were looked for
        require(not self.root or self.root.is_dir(), f"data.root={self.root} is not a folder.")

    def sets(self, data: Path, test_data: Path | None) -> dict[Subset, Path]:
        """Files that are named as sets, such as train.csv or train.rec, unless train/ has class folders."""
        if not data.is_dir():
            return sets_among([], data, test_data)
        lists = self.lists_in(data)
        train = next((entry for entry in entries(data) if entry.is_dir() and entry.name.lower() == "train"), None)
        if lists and (self._needs_table() or not (train and has_class_folders(train, self.extensions))):
            sets = sets_among(lists, data, test_data)
            if sets[Subset.train] != data:
                return sets
        sets = given_subsets(unwrapped(data, ["train"]), test_data, ())
        if lists and not train and len(sets) == 1 + bool(test_data):
            sets[Subset.train] = data  # the one subfolder was no wrapper, but holds the files that a list names
        return sets

    def listings(self, path: Path, root: Path, query: Query) -> list[Listing]:
        packed = self._packs_in(path) if path.is_dir() else [path]
        if found := [read(file, query) for file in packed if (read := self.pack_reader(file))]:
            return found
        if is_table(path):
            return [self.table_listing(path, query)]
        if not query.task and self.count == 1:
            return [loose_files(path, self.extensions)]
        require(path.is_dir(), f"{path} is no table. Name one{', or class folders' if self.count == 1 else ''}.")
        if self._needs_table() or not has_class_folders(path, self.extensions):
            tables = [table for table in self._tables_in(path) if self.count > 1 or self._names_files(table, query)]
            if len(tables) == 1:
                return [self.table_listing(tables[0], query)]
            require(
                not tables and self.count == 1,
                f"{path} is a folder. Name one table file (it holds {listing(t.name for t in tables) or 'none'}).",
            )
        folders = class_files(path, root, self.extensions, query.classes)
        for table in dict.fromkeys(self._tables_in(path) + self._tables_in(root)):
            self._require_same_classes(folders, table, query)
        return [folders]

    def listed(self, items: Sequence[Any], query: Query) -> Listing:
        rows = [self._listed_row(item, number) for number, item in enumerate(items, 1)]
        names = [str(item if isinstance(item, str | os.PathLike) else row) for row, item in enumerate(items, 1)]
        return Listing.of(Path("The list"), rows, names)

    def advice(self, errors: RowErrors) -> str:
        is_missing = any(kind.startswith("missing") for found in errors.values() for kind, _ in found)
        advice = f" Paths were taken from {self.searched}; data.root names another folder."
        return advice if is_missing and self.searched else ""

    def lists_in(self, folder: Path) -> list[Path]:
        """The files in a folder that may each be a whole set."""
        return self._packs_in(folder) or self._tables_in(folder)

    def _packs_in(self, folder: Path) -> list[Path]:
        """The packed files in a folder, unless it holds image files too. A file and its gzipped copy count once."""
        files = [entry for entry in entries(folder) if entry.is_file() and self.pack_reader(entry)]
        if files and any(extension(file) in self.extensions for file in files_under(folder)):
            return []
        return [file for file in files if file.suffix.lower() != ".gz" or file.with_suffix("") not in files]

    def table_listing(self, path: Path, query: Query) -> Listing:
        table, columns, locate = self._open(path, query)
        rows = [tuple(locate(row.cells[column] if row.cells else "") for column in columns) for row in table.rows()]
        found = Listing(table=table, items=rows.__iter__, inputs=columns)
        self.choose_targets(found, query)
        return found

    def choose_targets(self, found: Listing, query: Query) -> None:
        """Fill in the listing's targets, and any further columns to read."""
        found.targets = target_columns(found.table, query, found.inputs)

    def _needs_table(self) -> bool:
        return self.count > 1 or any(getattr(self.data, name, None) for name in (self.setting, *LABELLING))

    def _tables_in(self, folder: Path) -> list[Path]:
        kinds = (*TABLE_EXTENSIONS, *(LOOSE_EXTENSIONS if self.count == 1 else ()))
        tables = [entry for entry in entries(folder) if extension(entry) in kinds and entry.is_file()]
        return tables if len(tables) <= MOST_TABLES else []

    def _open(self, path: Path, query: Query) -> tuple[Table, list[int], Callable[[str], Path]]:
        """The table, its columns of files, and what finds a cell's file. Folders are searched only if need be."""
        finder = FileFinder(path, self.root or path.parent, self.extensions)
        self.searched = finder.root.absolute()
        known = query.known_names(self.setting, "divisor")

        def is_value(cell: str) -> bool:
            return finder.is_path_or_number(cell) or bool(finder.named(cell))

        with suppress(UserError):
            table = open_table(path, query.settings, known, is_value=finder.is_path_or_number, usual_names=LABEL_NAMES)
            columns = self._input_columns(table, query, finder.are_paths)
            if all(finder.are_paths(table.sample()[column]) for column in columns):
                return table, columns, finder.path_of
        table = open_table(path, query.settings, known, is_value=is_value, usual_names=LABEL_NAMES)

        def are_names(cells: Sequence[str]) -> bool:
            return 2 * sum(map(finder.is_file_name, cells)) > len(cells)

        return table, self._input_columns(table, query, finder.are_ids, are_names), finder.search

    def _input_columns(self, table: Table, query: Query, *tests: Callable[[Sequence[str]], bool]) -> list[int]:
        """The columns that the setting names; else training's, in that order; else those that pass the first test."""
        trained = query.trained.inputs if query.trained and query.trained.has_header and table.has_header else []
        found = table.columns(query.setting(self.setting), f"data.{self.setting}")
        if not found and any(table.find(name, by_position=False) is not None for name in trained):
            found = [table.column(name, "the training table") for name in trained]
        named = [name for each in LABELLING for name in listed_names(query.setting(each))]
        taken = [table.find(name) for name in named]
        for test in tests:
            found = found or [at for at, cells in enumerate(table.sample()) if at not in taken and test(cells)]
        what = "the column" if self.count == 1 else f"the {self.count} columns"
        require(
            len(found) == self.count,
            f"{table.path}: name {what} of image paths, or of the IDs that files under {self.searched} are named by "
            f"(see data.root), with data.{self.setting}. Its columns ({table.layout}): {listing(table.names, 30)}.",
        )
        return found

    def _names_files(self, path: Path, query: Query) -> bool:
        try:
            self._open(path, query)
        except UserError:
            return False
        return True

    def _require_same_classes(self, folders: Listing, path: Path, query: Query) -> None:
        """Folders such as part_1 and part_2 are no classes, if a table beside them gives their files other labels."""
        try:
            table, (column,), locate = self._open(path, query)
            others = [other for other in range(len(table.names)) if other != column]
            usual = usual_column(table, LABEL_NAMES, "data.label", others)
            listed = {locate(row.cells[column]): row.cells for row in table.rows() if row.cells}
        except UserError:
            return
        labels = one_hot_columns(table, others) if usual is None else [usual]
        rows = zip(folders.items(), folders.table.rows(), strict=True)
        pairs = {(row.cells[0], *(listed[file][each] for each in labels)) for (file,), row in rows if file in listed}
        advice = f"To train on its labels, give {path} as the data."
        if pairs and not labels:
            warn(f"{path} names these images, and the classes are taken from their folders instead. {advice}")
        require(
            not labels or len(pairs) == len({pair[0] for pair in pairs}) == len({pair[1:] for pair in pairs}),
            f"{path} names these images, and its labels are not their folders'. {advice} If the folders are the "
            "classes, move the table away.",
        )

    def _listed_row(self, item: Any, number: int) -> tuple[Any, ...]:
        parts = [item] if self.count == 1 else item
        require(
            (isinstance(parts, tuple | list) or np.ndim(parts) > 0) and len(parts) == self.count,
            f"Item {number} must be a pair of images, each a path or an array. Put a lone pair in a list.",
        )
        return tuple(self._listed_part(part, f"Item {number}") for part in parts)

    def _listed_part(self, part: Any, what: str) -> Any:
        if isinstance(part, str | os.PathLike):
            return (self.root or Path()) / Path(part).expanduser()
        return self.as_array(part, what) if self.as_array else part
