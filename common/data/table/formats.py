"""Which format a table's file has, and the small readers: Stata's and fastText's."""

import json
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from ...errors import UserError, require
from ..array.fits import is_fits
from ..files import extension, lines
from ..settings import TableSettings
from .arrow import read_arrow
from .astronomy import TEXT_FORMATS, read_fits_table, read_text_table
from .delimited import Row, first_lines
from .typed import Typed

ARROW_FORMATS = {".parquet": "Parquet", ".pq": "Parquet", ".feather": "Feather", ".arrow": "Arrow"}
SAVED_FRAME = ".rows"  # the extension of what `Typed.save` writes
TYPED_EXTENSIONS = (".dta", *ARROW_FORMATS, ".ecsv", ".vot", ".votable", ".tbl", ".ipac", ".cat", SAVED_FRAME)
FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)")
FASTTEXT_LINE = re.compile(r"__label__[^\s,;]+ |[^\t]*[^\s,;] +__label__\S+\s*$")  # the label comes first or last

# What a file is, its extensions, and the bytes that it starts with.
UNREAD: list[tuple[str, tuple[str, ...], tuple[bytes, ...]]] = [
    ("an SPSS file", (".sav", ".zsav", ".por"), (b"$FL2@", b"$FL3@")),
    ("a SAS file", (".sas7bdat", ".xpt"), (b"HEADER RECORD*******",)),
    ("an OpenDocument spreadsheet", (".ods",), ()),
    ("an Apple Numbers spreadsheet", (".numbers",), ()),
    ("a binary Excel workbook", (".xlsb",), ()),
    ("an old (.xls) or password-protected Excel workbook", (".xls",), (b"\xd0\xcf\x11\xe0",)),
    ("a Python pickle, which could run code", (".pkl", ".pickle", ".joblib"), (b"\x80\x03", b"\x80\x04", b"\x80\x05")),
    ("an R data file", (".rds", ".rda", ".rdata"), ()),
    ("a MATLAB file", (".mat",), (b"MATLAB 5.0 MAT", b"MATLAB 7.3 MAT")),
    ("an HDF5 file", (".h5", ".hdf5"), (b"\x89HDF",)),
    ("a NumPy file", (".npy", ".npz"), (b"\x93NUMPY",)),
    ("an SQLite database", (".sqlite",), (b"SQLite format 3\0",)),
]
ARCHIVES = (".zip", ".bz2", ".xz", ".zst", ".tar", ".tgz", ".7z", ".rar")


def typed_format(path: Path, settings: TableSettings) -> tuple[str, Callable[[], Typed]] | None:
    """The format's name and its reader, if the file states its own columns. A format that is not read is an error."""
    suffix = extension(path)
    if suffix in (".xls", ".xlsx") and zipfile.is_zipfile(path):
        return None
    require(suffix not in ARCHIVES, f"{path} is a {suffix} archive, and this format is not read. Unpack it first.")
    with path.open("rb") as file:
        start = file.read(32)
    for kind, extensions, signatures in UNREAD:
        if suffix in extensions or start.startswith(signatures):
            raise UserError(f"{path} is {kind}, and this format is not read. Save it as CSV.")
    if suffix in ARROW_FORMATS or start.startswith((b"PAR1\x15", b"ARROW1\0")):
        return ARROW_FORMATS.get(suffix, "Parquet or Arrow"), partial(read_arrow, path)
    if is_fits(path) or start.startswith(b"SIMPLE  ="):
        return "FITS table", partial(read_fits_table, path, settings)
    if suffix == ".dta":
        return "Stata", partial(_read_stata, path)
    if suffix == SAVED_FRAME:
        return "from Python", partial(Typed.load, path)
    text = "" if zipfile.is_zipfile(path) else "".join(first_lines(path, settings.encoding))
    for kind, reader, pattern in TEXT_FORMATS:
        if re.match(pattern, text):
            return kind, partial(read_text_table, path, reader, settings)
    return None


@contextmanager
def reading_as(path: Path, kind: str) -> Iterator[None]:
    """Turns whatever a library raises about a file into a message."""
    try:
        yield
    except (UserError, MemoryError):
        raise
    except Exception as error:
        raise UserError(f"{path} is not a readable {kind} file. It may be cut short or damaged ({error}).") from None


def is_fasttext(path: Path, encoding: str) -> bool:
    first = next((line for line in lines(path, encoding) if line.strip()), "")
    return "__label__" in first and bool(FASTTEXT_LINE.match(first))


def fasttext_rows(path: Path, encoding: str) -> Iterator[Row]:
    """Each line's label and text. Several labels become a list, as in JSON."""
    for number, line in enumerate(lines(path, encoding), 1):
        if line.strip():
            labels = FASTTEXT_LABEL.findall(line)
            label = json.dumps(labels, ensure_ascii=False) if len(labels) > 1 else "".join(labels)
            yield Row(number, [label, FASTTEXT_LABEL.sub("", line).strip()])


def _read_stata(path: Path) -> Typed:
    """A labelled value reads as its label, as in Stata's own export."""
    import pandas as pd

    return Typed.of([pd.read_stata(path)].__iter__)
