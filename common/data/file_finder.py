"""Finding the file that a cell of a table names: by its path, by its name, or by an ID without the extension."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ..console import listing
from ..errors import require
from .companions import bare, without_previews
from .files import entries, extension, stem
from .labels import label_key
from .table.numbers import is_number

DEEPEST = 4  # levels of folders in which a name or an ID is looked for


@dataclass
class FileFinder:
    table: Path
    root: Path
    extensions: tuple[str, ...]

    def is_file_name(self, cell: str) -> bool:
        return cell.lower().removesuffix(".gz").endswith(self.extensions)

    def is_path_or_number(self, cell: str) -> bool:
        return self.is_file_name(cell) or is_number(cell)

    def path_of(self, cell: str) -> Path:
        """A table that was made on Windows has backslashes."""
        path = self.root / cell
        return path if "\\" not in cell or os.path.lexists(path) else self.root / cell.replace("\\", "/")

    def are_paths(self, cells: Sequence[str]) -> bool:
        """Whether these are paths from the root. Then one that is missing is not looked for in other folders."""
        return any(self.is_file_name(cell) and os.path.lexists(self.path_of(cell)) for cell in cells)

    def named(self, cell: str) -> list[Path]:
        """The files under the root that have this name or ID."""
        return self.index.get(id_key(cell.replace("\\", "/")), [])

    def are_ids(self, cells: Sequence[str]) -> bool:
        """Whether most cells name a different file. Classes 0 and 1 may match 0.png and 1.png too."""
        return 2 * sum(bool(self.named(cell)) for cell in set(cells)) > min(len(cells), len(self.files)) > 0

    def search(self, cell: str) -> Path:
        """The one file with this name or ID. If there is none, the path that it would have."""
        files = self.named(cell)
        if len(files) > 1:  # train.csv means those in train/ or train_images/
            files = [file for file in files if stem(self.table) in str(file.parent.relative_to(self.root))] or files
        require(
            len(files) < 2,
            f"In {self.table}, {cell} may be any of {listing((file.relative_to(self.root) for file in files), 4)}. "
            "Name their folder with data.root, or give each file's path.",
        )
        return files[0] if files else self.path_of(cell)

    @cached_property
    def files(self) -> list[Path]:
        return without_previews(list(self._files_in(self.root, DEEPEST)))

    @cached_property
    def index(self) -> dict[str, list[Path]]:
        index: dict[str, list[Path]] = {}
        for file in self.files:
            spellings = file.name, bare(file.name), bare(file.relative_to(self.root).as_posix())
            for key in set(map(id_key, spellings)):
                index.setdefault(key, []).append(file)
        return index

    def _files_in(self, folder: Path, depth: int) -> Iterator[Path]:
        with suppress(OSError):  # a folder beside the table may be another user's
            for entry in entries(folder):
                if extension(entry) in self.extensions:
                    yield entry
                elif depth and entry.is_dir():
                    yield from self._files_in(entry, depth - 1)


def id_key(name: str) -> str:
    """One spelling of an ID. Spreadsheets and pandas turn 007 into 7 or 7.0."""
    key = label_key(name)
    return (key.lstrip("0") or "0") if key.isdecimal() else key
