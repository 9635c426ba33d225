"""A table's columns as arrays of numbers or words, in one pass, with every unusable row and its line."""

import math
import re
import zlib
from array import array
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np

from ...console import say, shorten
from ...errors import UserError
from ..row_errors import RowErrors
from ..settings import DECIMAL_MARKS, TableSettings
from .delimited import SAMPLE_ROWS
from .numbers import NUMBER, UNIT, decimal_marks, is_missing, is_number, split_unit, to_number
from .sentinels import Sentinels
from .summaries import named_rows, summary_rows
from .tables import Table

CELLS_AT_ONCE = 100_000  # few enough to stay in the processor's cache
ROWS_AT_ONCE = 1000
SPACES = b" \t\r\n"
PLAIN_DIGITS = {mark: re.compile(rf"[-+0-9eE{mark}]*") for mark in ".,"}
OPTIONS = re.compile(r"0|[1-9]\d?(([,;|] ?| )[1-9]\d?)*")


@dataclass
class Columns:
    numbers: np.ndarray  # (rows, numeric columns) of float64; NaN where a value is missing or the row has an error
    words: np.ndarray  # (rows, worded columns) of str
    lines: np.ndarray  # where each row starts in the file
    errors: RowErrors
    decimal: str
    keys: np.ndarray  # (rows, compared columns) of uint32: equal where the cells mean the same, and 0 where missing
    identities: np.ndarray  # a hash of each row's identifying columns


def filled_cells(table: Table, columns: Sequence[int], sentinels: Sentinels) -> dict[int, list[str]]:
    """The first cells of each column that are not missing, however far down they begin."""
    cells: dict[int, list[str]] = {column: [] for column in columns}
    wanting = {column: sentinels.words(table.label(column)) for column in columns}
    rows = (row.cells for row in table.rows() if not row.error)
    while wanting and (chunk := list(islice(rows, SAMPLE_ROWS))):
        for column, words in list(wanting.items()):
            filled = filter(None, (row[column] for row in chunk))
            cells[column] += (cell for cell in filled if not is_missing(cell) and cell.casefold() not in words)
            if len(cells[column]) >= SAMPLE_ROWS:
                del cells[column][SAMPLE_ROWS:], wanting[column]
    return cells


def are_numbers(cells: list[str]) -> bool:
    """Whether a column is numeric, so that its other cells are typos. It is if half of its cells or values are."""
    counts = Counter(cells)
    numbers = [count for cell, count in counts.items() if NUMBER["."].fullmatch(cell) or is_number(cell)]  # usual first
    return 2 * sum(numbers) >= len(cells) > 0 or 2 * len(numbers) > len(counts)


def are_lists(cells: list[str]) -> bool:
    """Answers to "tick all that apply", such as `2` and `1,3`, which would otherwise pass for decimals."""
    if len(cells) < 20 or not all(map(OPTIONS.fullmatch, cells)):
        return False
    answers = [re.findall(r"\d+", cell) for cell in set(cells)]
    if any(len(set(answer)) < len(answer) for answer in answers):  # 2,2 is a decimal
        return False
    if max(map(len, answers)) > 2:  # no decimal has three parts
        return True
    # The digits after a decimal comma are seldom all among those before it, unless the numbers are halves.
    first = {answer[0] for answer in answers}
    later = {answer[1] for answer in answers if len(answer) > 1}
    are_tidy = 5 * len(answers) <= len(cells) or all(answer == sorted(answer, key=int) for answer in answers)
    return are_tidy and later <= first and later not in (set(), {"5"})


def decimal_mark(table: Table, columns: Sequence[int], settings: TableSettings, earlier: str) -> str:
    """The commoner mark among the first numbers that read only one way, such as 0,5 or 1,234.5."""
    if settings.decimal:
        return DECIMAL_MARKS[settings.decimal]
    doubts: list[tuple[int, str]] = []

    def certain_marks() -> Iterator[str]:
        for row in table.rows() if columns else ():
            for cell in (row.cells[column] for column in columns if not row.error):
                marks = decimal_marks(cell) if "," in cell or "." in cell else []
                if len(marks) == 1:
                    yield marks[0]
                # 1.234 is a decimal, except where points may mark thousands: after decimal commas, or among semicolons.
                elif marks and not doubts and ("," in cell or table.separator == ";" or earlier == ","):
                    doubts.append((row.line, split_unit(cell)[0]))

    if marks := Counter(islice(certain_marks(), 100)):
        return marks.most_common(1)[0][0]
    for line, cell in doubts:
        raise UserError(
            f"{table.path}, line {line}: {cell} may be {to_number(cell, '.'):g} or "
            f"{to_number(cell, ','):g}, and no other number in the file tells. "
            "Set data.decimal=point for the first or data.decimal=comma for the second."
        )
    return "."


def read_columns(
    table: Table,
    numeric: Sequence[int],
    worded: Sequence[int],
    settings: TableSettings,
    sentinels: Sentinels,
    earlier_decimal: str = ".",
    compared: Sequence[int] = (),
    identifying: Sequence[int] = (),
) -> Columns:
    """Read the whole table once. A column may be in more than one of the lists.

    `earlier_decimal` is the training table's mark, if this is a further table. `compared` are the columns by which to
    find copies of a row. Their keys are the same whether or not they are also read as numbers or words.
    """
    written = [column for column in numeric if table.names[column] not in table.numeric]
    decimal = decimal_mark(table, written, settings, earlier_decimal)
    marks = ["." if name in table.numeric else decimal for name in table.names]
    if decimal == "," and written:
        say(f"{table.path} has decimal commas, so 1,5 is one and a half and 1.500 is fifteen hundred.")
    units = {column: _unit(cells) for column, cells in filled_cells(table, numeric, sentinels).items()}
    for column in numeric:
        if units[column] == "%":
            say(f"{table.label(column)} holds percentages, which are read as fractions: 5% is 0.05.")
    missing = {c: (sentinels.words(table.label(c)), sentinels.numbers(table.label(c))) for c in (*numeric, *compared)}
    numbers = array("d")
    keys = array("I")
    lines = array("q")
    identities = array("Q")
    words: list[str] = []
    spellings: dict[str, str] = {}  # so that equal words are one object
    errors: RowErrors = {}
    named: dict[int, bool] = {}

    def add_error(row: int, kind: str, message: str) -> None:
        errors.setdefault(row, []).append((kind, f"{table.path}, line {lines[row]}: {message}."))

    rows = table.rows()
    blank = [""] * len(table.names)
    while chunk := list(islice(rows, min(CELLS_AT_ONCE // len(table.names) + 1, ROWS_AT_ONCE))):
        start = len(lines)
        lines.extend(row.line for row in chunk)
        for row, (_, _, error) in enumerate(chunk, start):
            if error:
                add_error(row, "unreadable", error)
        cells = list(zip(*(row.cells or blank for row in chunk), strict=True))
        parsed = {c: parse_numbers(cells[c], marks[c], units.get(c, ""), *missing[c]) for c in missing}
        for column in numeric:
            for typo in parsed[column][1]:
                message = _typo(cells[column][typo], table.label(column), marks[column], units[column])
                add_error(start + typo, "not a number", message)
        numbers.frombytes(np.transpose([parsed[column][0] for column in numeric]).tobytes())
        parsed |= {c: parse_numbers(cells[c], marks[c], "", *missing[c]) for c in compared if units.get(c)}
        keys.frombytes(np.transpose([_keys(cells[column], *parsed[column]) for column in compared]).tobytes())
        words += (spellings.setdefault(cells[c][row], cells[c][row]) for row in range(len(chunk)) for c in worded)
        identities.frombytes(sum((hash_words(cells[c]) for c in identifying), np.zeros(len(chunk), "u8")).tobytes())
        for column in table.others(*numeric) if numeric else ():
            named |= named_rows(cells[column], start)
    values = np.frombuffer(numbers).reshape(len(lines), len(numeric))
    for row in summary_rows(values, named):
        errors.pop(row, None)
        add_error(row, "a summary row", "this row is the total or mean of others, not data")
    values[list(errors)] = np.nan
    return Columns(
        numbers=values,
        words=np.array(words, object).reshape(len(lines), len(worded)),
        lines=np.array(lines),
        errors=errors,
        decimal=decimal,
        keys=np.frombuffer(keys, np.uint32).reshape(len(lines), len(compared)),
        identities=np.array(identities),
    )


def hash_words(cells: Sequence[str]) -> np.ndarray:
    """A hash of each cell, whatever its case and spacing. Of a path only the file's name counts."""
    ends = (cell[max(cell.rfind("/"), cell.rfind("\\")) + 1 :] for cell in cells)
    return np.array([zlib.crc32(end.casefold().encode(errors="replace").translate(None, SPACES)) for end in ends], "u8")


def parse_numbers(
    cells: Sequence[str], decimal: str, unit: str = "", words: Collection[str] = (), numbers: Sequence[float] = ()
) -> tuple[np.ndarray, list[int]]:
    """The cells' values, and the places of those that are not numbers. These `words` and `numbers` mean missing."""
    values = None if unit else _plain_numbers(cells, decimal)
    typos = []
    if values is None:
        value_of = {c: math.nan if c.casefold() in words else to_number(c, decimal, unit) for c in set(cells)}
        found = [value_of[cell] for cell in cells]
        values = np.array(found, float)
        typos = [place for place, value in enumerate(found) if value is None]
    if numbers:
        values[np.isin(values, numbers)] = np.nan
    return values, typos


def _plain_numbers(cells: Sequence[str], decimal: str) -> np.ndarray | None:
    """The usual case, ten times quicker: every cell is empty, or is a number with no unit or thousands mark."""
    if not PLAIN_DIGITS[decimal].fullmatch("".join(cells)):
        return None
    if decimal == "," or "" in cells:
        cells = [cell.replace(",", ".") or "nan" for cell in cells]
    with suppress(ValueError):
        values = np.fromiter(map(float, cells), float, len(cells))
        return None if np.isinf(values).any() else values
    return None


def _keys(cells: Sequence[str], values: np.ndarray, texts: list[int]) -> np.ndarray:
    """A hash of each cell's number, so that 5 is 5.0; or at the places in `texts`, of its text in any case."""
    bits = (values + 0.0).view(np.uint64)  # adding 0 turns -0.0 into 0.0
    mixed = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)  # Fibonacci hashing
    keys = (mixed >> np.uint64(32)).astype(np.uint32)
    keys[texts] = [zlib.crc32(cells[place].casefold().encode(errors="replace")) for place in texts]
    is_missing_cell = np.isnan(values)
    is_missing_cell[texts] = False
    return np.where(is_missing_cell, np.uint32(0), keys | np.uint32(1))


def _unit(cells: list[str]) -> str:
    if not UNIT.search("".join(cells)):
        return ""
    return Counter(split_unit(cell)[1] for cell in cells).most_common(1)[0][0]


def _typo(cell: str, name: str, decimal: str, unit: str) -> str:
    found = f"{shorten(cell)!r} in {name!r}"
    if is_number(cell) and split_unit(cell)[1] != unit:
        return f"{found} has another unit than the rest of its column"
    if is_number(cell) and to_number(cell, decimal) is None:
        return f"{found} is not a number with {decimal!r} as the decimal mark (see data.decimal)"
    return f"{found} is not a number"
