"""Other programs' table formats: fastText's and Stata's are read, and the rest are refused by name."""

import json
import re
import struct
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path

from ...errors import UserError
from ..files import extension, lines
from .delimited import Row

FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)")
FASTTEXT_LINE = re.compile(r"__label__[^\s,;]+ |[^\t]*[^\s,;] +__label__\S+\s*$")  # the label comes first or last

# What a file is, its extensions, and the bytes that it starts with.
UNREAD: list[tuple[str, tuple[str, ...], tuple[bytes, ...]]] = [
    ("an SPSS file", (".sav", ".zsav", ".por"), (b"$FL2@", b"$FL3@")),
    ("a SAS file", (".sas7bdat", ".xpt"), (b"HEADER RECORD*******",)),
    ("a Parquet file", (".parquet", ".pq"), (b"PAR1\x15",)),
    ("a Feather or Arrow file", (".feather", ".arrow"), (b"ARROW1\0",)),
    ("an OpenDocument spreadsheet", (".ods",), ()),
    ("an Apple Numbers spreadsheet", (".numbers",), ()),
    ("a binary Excel workbook", (".xlsb",), ()),
    ("an old (.xls) or password-protected Excel workbook", (".xls",), (b"\xd0\xcf\x11\xe0",)),
    ("a Python pickle, which could run code", (".pkl", ".pickle", ".joblib"), (b"\x80\x03", b"\x80\x04", b"\x80\x05")),
    ("an R data file", (".rds", ".rda", ".rdata"), ()),
    ("a MATLAB file", (".mat",), (b"MATLAB 5.0 MAT", b"MATLAB 7.3 MAT")),
    ("an HDF5 file", (".h5", ".hdf5"), (b"\x89HDF",)),
    ("a NumPy file", (".npy", ".npz"), (b"\x93NUMPY",)),
    ("a FITS file", (), (b"SIMPLE  =",)),
    ("an SQLite database", (".sqlite",), (b"SQLite format 3\0",)),
]
ARCHIVES = (".bz2", ".xz", ".zst", ".tar", ".tgz", ".7z", ".rar")


def refuse_unread_format(path: Path) -> None:
    suffix = extension(path)
    if suffix == ".xls" and zipfile.is_zipfile(path):  # an .xlsx workbook under the older name
        return
    if suffix in ARCHIVES:
        raise UserError(f"{path} is a {suffix} archive, and this format is not read. Unpack it first.")
    with path.open("rb") as file:
        start = file.read(32)
    for kind, extensions, signatures in UNREAD:
        if suffix in extensions or start.startswith(signatures):
            raise UserError(f"{path} is {kind}, and this format is not read. Save it as CSV.")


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


def stata_rows(path: Path) -> tuple[list[str], list[Row]]:
    """The names and the rows. A labelled value reads as its label, as in Stata's own export."""
    import pandas as pd

    try:
        with warnings.catch_warnings(action="ignore"):
            frame = pd.read_stata(path)
    except (ValueError, KeyError, OSError, EOFError, struct.error) as error:
        raise UserError(f"{path} is not a readable Stata file ({error}). Save it as CSV.") from None
    values = frame.astype(str).mask(frame.isna(), "").itertuples(index=False)
    return list(frame.columns), [Row(line, [cell.strip() for cell in cells]) for line, cells in enumerate(values, 1)]
