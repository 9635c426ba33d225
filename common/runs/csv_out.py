"""Writing CSV in which the user's text stays text."""

import csv
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..data.files import replacing

FORMULA = re.compile(r"\s*[-=+@]|[\t\r]")
PLAIN_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?")


def inert(cell: object) -> str:
    """A leading apostrophe stops a spreadsheet from running the cell. The label -1 is a number, and is left alone."""
    text = "" if cell is None else str(cell)
    return f"'{text}" if FORMULA.match(text) and not PLAIN_NUMBER.fullmatch(text) else text


def write_rows(file: IO[str], rows: Iterable[Sequence[object]]) -> None:
    csv.writer(file, lineterminator="\n").writerows(map(inert, row) for row in rows)


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with replacing(path) as file:
        write_rows(file, [header])
        write_rows(file, rows)


def write_predictions(file: IO[str], chunks: Iterable[dict[str, Any]]) -> None:
    for index, columns in enumerate(chunks):
        if not index:
            write_rows(file, [list(columns)])
        write_rows(file, prediction_rows(columns))


def prediction_rows(columns: dict[str, Any]) -> Iterator[tuple[Any, ...]]:
    """Probabilities get seven decimals, other numbers keep every digit, and NaN is a blank cell."""

    def cells(name: str, values: Any) -> Iterable[Any]:
        if not (isinstance(values, np.ndarray) and values.dtype.kind == "f"):
            return values
        form = "{:.7f}" if name.startswith("p_") else "{!r}"
        return ("" if math.isnan(value) else form.format(value) for value in values.tolist())

    return zip(*(cells(name, values) for name, values in columns.items()), strict=True)
