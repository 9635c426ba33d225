"""Finding cutouts: the files of a folder, and the file that each row of a catalogue names."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from trainbook.common.console import counted, listing, warn
from trainbook.common.data.array.files import is_array_file
from trainbook.common.data.array.fits import is_fits
from trainbook.common.data.array.tables import fits_table
from trainbook.common.data.files import entries, extension, stem
from trainbook.common.data.labels import label_key
from trainbook.common.data.settings import listed_names
from trainbook.common.data.table.image_lists import LABEL_NAMES, locate, only
from trainbook.common.data.table.numbers import is_number
from trainbook.common.data.table.tables import TABLE_EXTENSIONS, Table, open_table
from trainbook.common.errors import require

from .config import CutoutSettings
from .cutouts import EXTENSIONS

CATALOGUE_EXTENSIONS = (*TABLE_EXTENSIONS, ".txt", ".dat", ".cat", ".dta")
DEEPEST = 4  # levels of folders in which an ID is looked for


def without_previews(paths: Sequence[Path]) -> list[int]:
    """The places of the paths to read. In a folder that has .npy or FITS files, pictures are taken for previews."""
    folders = {path.parent for path in paths if is_array_file(path)}
    return [place for place, path in enumerate(paths) if is_array_file(path) or path.parent not in folders]


def rows_to_read(paths: Sequence[Path]) -> list[int]:
    rows = without_previews(paths)
    if previews := sorted(set(range(len(paths))) - set(rows)):
        found = f"{counted(len(previews), 'picture')} ({listing((paths[row].name for row in previews), 2)})"
        warn(f"Taken for previews of the .npy or FITS files beside them, and not read: {found}.")
    return rows


def is_catalogue(path: Path) -> bool:
    return path.is_file() and (extension(path) in CATALOGUE_EXTENSIONS or (is_fits(path) and bool(fits_table(path))))


class Catalogue:
    """A table in which one column gives each cutout's path, file name, or file name without its extension."""

    def __init__(self, path: Path, settings: CutoutSettings, wanted: str | None, trained: str | None) -> None:
        """`wanted` is the column of cutouts. Without it, the column `trained` is used if the table has it."""
        self.path, self.settings, self.root = path, settings, Path(settings.root or path.parent)
        require(self.root.is_dir(), f"data.root={settings.root} is not a folder.")
        found = list(files_near(self.root, DEEPEST))
        files = [found[place] for place in without_previews(found)]
        self.files_named: dict[str, list[Path]] = {}
        for file in files:
            spellings = file.name, bare(file.name), bare(file.relative_to(self.root).as_posix())
            for key in set(map(id_key, spellings)):
                self.files_named.setdefault(key, []).append(file)

        others = [name for each in (settings.label, settings.target, settings.group) for name in listed_names(each)]
        known = [*others, *filter(None, (wanted, trained))]
        table = fits_table(path) if is_fits(path) else None
        self.table: Table = table or open_table(path, settings, known, is_value=self._is_value, usual_names=LABEL_NAMES)
        if not wanted and trained and self.table.find(trained) is not None:
            wanted = trained
        self.column = self.table.column(wanted, "data.image") if wanted else self._guess_column(others, len(files))

    def file_of(self, cell: str) -> Path:
        """It may not exist."""
        files = self._matches(cell)
        if len(files) > 1:  # train.csv means those in train/ or train_images/
            files = [file for file in files if stem(self.path) in str(file.parent.relative_to(self.root))] or files
        require(
            len(files) < 2,
            f"In {self.path}, {cell} may be any of {listing((file.relative_to(self.root) for file in files), 4)}. "
            "Name the folder of cutouts with data.root, or give each file's path.",
        )
        return files[0] if files else locate(cell, self.path, self.settings)

    def _matches(self, cell: str) -> list[Path]:
        if is_file_name(cell) and (path := locate(cell, self.path, self.settings)).is_file():
            return [path]
        return self.files_named.get(id_key(cell.replace("\\", "/")), [])

    def _is_value(self, cell: str) -> bool:
        return is_file_name(cell) or is_number(cell) or id_key(cell) in self.files_named

    def _guess_column(self, others: list[str], files: int) -> int:
        """Classes 0 and 1 may match 0.png and 1.png, so a column of IDs must name a different file in most rows."""
        taken = [self.table.find(name) for name in others]
        sample = {column: cells for column, cells in enumerate(self.table.sample()) if column not in taken}
        paths = [column for column, cells in sample.items() if 2 * sum(map(is_file_name, cells)) > len(cells)]
        present = [column for column in paths if any(map(self._matches, sample[column]))]
        ids = [
            column
            for column, cells in sample.items()
            if 2 * sum(bool(self._matches(cell)) for cell in set(cells)) > min(len(cells), files) > 0
        ]
        what = f"file names, or of the IDs that files under {self.root} are named by (see data.root),"
        return only(present or ids or paths, self.table, what, "data.image")


def files_near(folder: Path, depth: int) -> Iterator[Path]:
    with suppress(OSError):  # a folder beside the catalogue may be another user's
        for entry in entries(folder):
            if extension(entry) in EXTENSIONS:
                yield entry
            elif depth and entry.is_dir():
                yield from files_near(entry, depth - 1)


def is_file_name(cell: str) -> bool:
    return cell.lower().removesuffix(".gz").endswith(EXTENSIONS)


def bare(name: str) -> str:
    """`a` for `a.png`, `a.fits.gz` and `a.fits.fz`."""
    return re.sub(r"(?i)(\.fits?)?\.\w+$", "", re.sub(r"(?i)\.gz$", "", name))


def id_key(name: str) -> str:
    """Spreadsheets and pandas turn 007 into 7 or 7.0."""
    key = label_key(name)
    return (key.lstrip("0") or "0") if key.isdecimal() else key
