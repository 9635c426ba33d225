"""Writing CSV in which the user's text stays text."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, groupby
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..data.copies import in_batches
from ..data.files import replacing
from ..progress import with_progress

FORMULA = re.compile(r"\s*[-=+@]|[\t\r]")
PLAIN_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?")
NEEDS_QUOTES = re.compile(r'[,"\r\n]')
ROWS_AT_ONCE = 1000


def inert(cell: object) -> str:
    """A leading apostrophe stops a spreadsheet from running the cell. The label -1 is a number, and is left alone."""
    text = "" if cell is None or cell != cell else str(cell)  # NaN differs from itself
    return f"'{text}" if FORMULA.match(text) and not PLAIN_NUMBER.fullmatch(text) else text


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with replacing(path) as file:
        file.writelines(",".join(map(_cell, row)) + "\n" for row in chain([header], rows))


def write_columns(path: Path, places: np.ndarray, columns_at: Callable[[np.ndarray], dict[str, Any]]) -> None:
    """A row for each of the places. `columns_at` is asked for a few at a time, since there may be many classes."""
    batches = in_batches(places, ROWS_AT_ONCE)
    with replacing(path) as file:
        write_predictions(file, map(columns_at, with_progress(batches, len(batches), f"writing {path.name}")))


def write_predictions(file: IO[str], chunks: Iterable[dict[str, Any]]) -> None:
    """Probabilities get seven decimals, other numbers keep every digit, and NaN is a blank cell."""
    for index, columns in enumerate(chunks):
        if not index:
            file.write(",".join(map(_cell, columns)) + "\n")
        parts: list[Iterable[str]] = []
        for are_probabilities, named in groupby(columns.items(), _are_probabilities):
            values = [column for _, column in named]
            parts += [_probabilities(values)] if are_probabilities else [map(_cell, column) for column in values]
        file.writelines(",".join(row) + "\n" for row in zip(*parts, strict=True))


def _cell(value: object) -> str:
    text = inert(value)
    return '"' + text.replace('"', '""') + '"' if NEEDS_QUOTES.search(text) else text


def _are_probabilities(column: tuple[str, Any]) -> bool:
    name, values = column
    return name.startswith("p_") and getattr(values, "dtype", None) == np.float64


def _probabilities(columns: list[np.ndarray]) -> Iterable[str]:
    """Each row's cells as one text, which is several times quicker than the csv module."""
    form = ",".join(["%.7f"] * len(columns))
    return ((form % tuple(row)).replace("nan", "") for row in np.transpose(columns).tolist())
