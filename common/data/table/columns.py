"""A table's columns as arrays of numbers or words, in one pass, with every unusable row and its line."""

import math
import re
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import islice, product

import numpy as np

from ...console import say, shorten
from ...errors import UserError
from ..row_errors import RowErrors
from ..settings import DECIMAL_MARKS, TableSettings
from .delimited import SAMPLE_ROWS
from .numbers import decimal_marks, is_missing, is_number, split_unit, to_number
from .sentinels import Sentinels
from .summaries import MEAN, TOTAL, summary_rows
from .tables import Table

CELLS_AT_ONCE = 100_000
PLAIN_DIGITS = {mark: re.compile(rf"[-+0-9eE{mark}]*") for mark in ".,"}
OPTIONS = re.compile(r"0|[1-9]\d?(([,;|] ?| )[1-9]\d?)*")


@dataclass
class Columns:
    numbers: np.ndarray  # (rows, numeric columns) of float64; NaN where a value is missing or the row has a error
    words: np.ndarray  # (rows, worded columns) of str
    lines: np.ndarray  # where each row starts in the file
    errors: RowErrors
    decimal: str


def filled_cells(table: Table, columns: Sequence[int], sentinels: Sentinels) -> dict[int, list[str]]:
    """The first cells of each column that are not missing, however far down they begin."""
    cells: dict[int, list[str]] = {column: [] for column in columns}
    wanting = {column: sentinels.words(table.label(column)) for column in columns}
    for row in (row.cells for row in table.rows() if not row.error):
        for column, marks in list(wanting.items()):
            if not is_missing(row[column]) and row[column].casefold() not in marks:
                cells[column].append(row[column])
                if len(cells[column]) == SAMPLE_ROWS:
                    del wanting[column]
        if not wanting:
            break
    return cells


def are_numbers(cells: list[str]) -> bool:
    """Whether a column is numeric, so that its other cells are typos. It is if half of its cells or values are."""
    values = set(cells)
    return 2 * sum(map(is_number, cells)) >= len(cells) > 0 or 2 * sum(map(is_number, values)) > len(values)


def are_lists(cells: list[str]) -> bool:
    """Answers to "tick all that apply", such as `2` and `1,3`, which would otherwise pass for decimals."""
    if len(cells) < 20 or not all(map(OPTIONS.fullmatch, cells)):
        return False
    answers = [re.findall(r"\d+", cell) for cell in set(cells)]
    if any(len(set(answer)) < len(answer) for answer in answers):  # 2,2 is a decimal
        return False
    if max(map(len, answers)) > 2:
        return True
    # The digits after a decimal comma are seldom all among those before it, unless the numbers are halves.
    first, later = {answer[0] for answer in answers}, {answer[1] for answer in answers if len(answer) > 1}
    are_tidy = 5 * len(answers) <= len(cells) or all(answer == sorted(answer, key=int) for answer in answers)
    return are_tidy and later <= first and later not in (set(), {"5"})


def decimal_mark(table: Table, columns: Sequence[int], settings: TableSettings, earlier: str) -> str:
    """The commoner mark among the first numbers that read only one way, such as 0,5 or 1,234.5."""
    if settings.decimal:
        return DECIMAL_MARKS[settings.decimal]
    doubts: list[tuple[int, str]] = []

    def votes() -> Iterator[str]:
        for row in table.rows() if columns else ():
            for cell in (row.cells[column] for column in columns if not row.error):
                marks = decimal_marks(cell) if "," in cell or "." in cell else []
                if len(marks) == 1:
                    yield marks[0]
                # 1.234 is a decimal, except where points may mark thousands: after decimal commas, or among semicolons.
                elif marks and not doubts and ("," in cell or table.separator == ";" or earlier == ","):
                    doubts.append((row.line, split_unit(cell)[0]))

    if marks := Counter(islice(votes(), 100)):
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
) -> Columns:
    """`earlier_decimal` is the training table's mark, if this is a further table."""
    decimal = decimal_mark(table, numeric, settings, earlier_decimal)
    if decimal == ",":
        say(f"{table.path} has decimal commas, so 1,5 is one and a half and 1.500 is fifteen hundred.")
    units = {column: _unit(cells) for column, cells in filled_cells(table, numeric, sentinels).items()}
    for column in (column for column in numeric if units[column] == "%"):
        say(f"{table.label(column)} holds percentages, which are read as fractions: 5% is 0.05.")
    numbers, lines, words = array("d"), array("q"), []
    shared = cache(str)  # one object for each different word
    errors: RowErrors = {}
    blank = [""] * len(table.names)
    named: dict[re.Pattern[str], set[int]] = {TOTAL: set(), MEAN: set()}
    rows = table.rows()
    while chunk := list(islice(rows, CELLS_AT_ONCE // len(table.names) + 1)):
        start = len(lines)
        lines.extend(row.line for row in chunk)
        for row, (line, _, error) in enumerate(chunk, start):
            if error:
                errors[row] = [("unreadable", f"{table.path}, line {line}: {error}.")]
        cells = list(zip(*(row.cells or blank for row in chunk), strict=True))
        block = np.empty((len(chunk), len(numeric)))
        for place, column in enumerate(numeric):
            name = table.label(column)
            block[:, place], typos = _parse(cells[column], decimal, units[column], sentinels.words(name))
            block[np.isin(block[:, place], sentinels.numbers(name)), place] = np.nan
            for typo in typos:
                message = _typo(cells[column][typo], name, decimal, units[column])
                error = f"{table.path}, line {chunk[typo].line}: {message}."
                errors.setdefault(start + typo, []).append(("not a number", error))
        for pattern, column in product(named, set(range(len(cells))) - set(numeric)):
            if names := {cell for cell in set(cells[column]) if len(cell) < 60 and pattern.fullmatch(cell)}:
                named[pattern].update(row for row, cell in enumerate(cells[column], start) if cell in names)
        numbers.frombytes(block.tobytes())
        words.append(np.array([list(map(shared, cells[column])) for column in worded], object).reshape(-1, len(chunk)))
    values = np.frombuffer(numbers).reshape(len(lines), len(numeric))
    for row in summary_rows(values, sorted(named[TOTAL]), sorted(named[MEAN])):
        message = f"{table.path}, line {lines[row]}: this row is the total or mean of others, not data."
        errors[row] = [("a summary row", message)]
    values[list(errors)] = np.nan
    return Columns(values, np.concatenate(words, axis=1).T, np.array(lines), errors, decimal)


def _unit(cells: list[str]) -> str:
    return Counter(split_unit(cell)[1] for cell in cells).most_common(1)[0][0] if cells else ""


def _parse(cells: Sequence[str], decimal: str, unit: str, marks: set[str]) -> tuple[Sequence[float], list[int]]:
    """The cells' values, and the places of those that are neither numbers nor missing."""
    if not unit and PLAIN_DIGITS[decimal].fullmatch("".join(cells)):  # the usual case, ten times quicker
        with suppress(ValueError):
            plain = [float(cell.replace(",", ".") or "nan") for cell in cells]
            if math.inf not in plain and -math.inf not in plain:
                return plain, []
    values = [math.nan if cell.casefold() in marks else to_number(cell, decimal, unit) for cell in cells]
    typos = [place for place, value in enumerate(values) if value is None]
    return [math.nan if value is None else value for value in values], typos


def _typo(cell: str, name: str, decimal: str, unit: str) -> str:
    found = f"{shorten(cell)!r} in {name!r}"
    if is_number(cell) and split_unit(cell)[1] != unit:
        return f"{found} has another unit than the rest of its column"
    if is_number(cell) and to_number(cell, decimal) is None:
        return f"{found} is not a number with {decimal!r} as the decimal mark (see data.decimal)"
    return f"{found} is not a number"
