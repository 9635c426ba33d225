"""A text file as rows of stripped cells. What the rows mean is for tables.py."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from ...errors import UserError, require
from ..files import MAX_LINE, extension, lines
from ..settings import SEPARATORS, TableSettings
from .numbers import is_missing, is_number

SAMPLE_ROWS = 1000  # a file's layout is decided from this many rows
SEPARATOR_HINT = re.compile(r"sep=(.)\s*", re.IGNORECASE)  # Excel's optional first line
QUOTED_OR_WORD = re.compile(r'"[^"]*"|\S+')


class Row(NamedTuple):
    line: int  # where the row starts in its file
    cells: list[str]
    error: str = ""  # why the row cannot be used, if it cannot


def first_lines(path: Path, encoding: str) -> list[str]:
    return list(islice(lines(path, encoding), SAMPLE_ROWS))


def choose_separator(path: Path, settings: TableSettings, is_known: Callable[[str], bool] = lambda name: False) -> str:
    """The separator that gives the most rows the same width, of two or more. A tie goes to the earlier candidate."""
    if settings.separator:
        return SEPARATORS.get(settings.separator, settings.separator)
    sample = first_lines(path, settings.encoding)
    if sample and (hint := SEPARATOR_HINT.fullmatch(sample[0])):
        return hint[1]
    # Prose holds bars and spaces too, so these two need more evidence than equal widths.
    filled = [line.strip() for line in sample if line.strip() and not line.startswith("#")]
    tops = [line.lstrip("# ") for line in sample if line.startswith("#")] + filled[:1]
    candidates = "\t;,"
    if filled and _has_bars_between_cells(filled):
        candidates += "|"
    if _has_spaces_between_cells(filled) or any(_heads_words(top, filled, is_known) for top in tops):
        candidates += " "
    best = max(candidates, key=partial(share_of_equal_rows, sample))
    if share_of_equal_rows(sample, best) >= 0.5:
        return best
    return "\t" if extension(path) == ".tsv" else ","


def share_of_equal_rows(sample: list[str], separator: str) -> float:
    """The share of rows that have the commonest width of two or more."""
    widths: Counter[int] = Counter()
    if separator == " ":
        sample = [line.strip() for line in sample if not line.startswith("#")]
    with suppress(csv.Error):  # reported, with its line, when the rows are read
        rows = csv.reader(sample, delimiter=separator, skipinitialspace=separator != "\t")
        widths.update(len(cells) for cells in rows if "".join(cells).strip())
    return max((count / widths.total() for width, count in widths.items() if width > 1), default=0)


def _has_bars_between_cells(sample: list[str]) -> bool:
    """True of `fir|tall` and `fir | 12`, and false of a headline such as `Rain due | The Post`."""
    last = [line.split("|") for line in sample[1:][-3:] or sample]  # below any title and header
    have_numbers = all(any(is_number(cell.strip()) for cell in cells) for cells in last)
    return have_numbers or ("|" in sample[0] and " | " not in sample[0])


def _heads_words(top: str, sample: list[str], is_known: Callable[[str], bool]) -> bool:
    """Whether `top` is several names, of which one is known, and every line has a word for each."""
    names = QUOTED_OR_WORD.findall(top)
    is_header = any(map(is_known, names)) and not is_known(top)
    return is_header and all(len(QUOTED_OR_WORD.findall(line)) == len(names) for line in sample)


def _has_spaces_between_cells(sample: list[str]) -> bool:
    """Whether most words are numbers or quoted, without each line being one such cell, as `1 200` is."""
    text = "\n".join(line for line in sample[1:50] if not is_number(line))
    words = QUOTED_OR_WORD.findall(text)
    values = sum(word.startswith('"') or is_number(word) or is_missing(word) for word in words)
    return values > len(words) / 2 and "\t" not in text and not any(word[-1] in ",;|" for word in words)


def csv_rows(path: Path, separator: str, settings: TableSettings) -> Iterator[Row]:
    """Each row, with the line on which it starts. A quote that is left open is an error, as it would hide rows."""
    csv.field_size_limit(MAX_LINE)
    quoting: Any = csv.QUOTE_NONE if settings.quotes is False else csv.QUOTE_MINIMAL
    reader = partial(csv.reader, delimiter=separator, quoting=quoting, skipinitialspace=True)
    raw: list[str] = []  # the lines of the present row

    def noted_lines() -> Iterator[str]:
        for text in lines(path, settings.encoding):
            raw.append(text)
            yield text

    @cache
    def usual_cells() -> set[tuple[int, str]]:
        rows = islice(csv_rows(path, separator, replace(settings, quotes=True)), SAMPLE_ROWS)
        return {(column, _shape(cell, separator)) for row in rows for column, cell in enumerate(row.cells) if cell}

    source = noted_lines()
    strict = reader(source, strict=True)
    line = 1
    while True:
        try:
            cells = next(strict)
        except StopIteration:
            return
        except csv.Error:
            # Strict mode also refuses `"a" ,b`. Read the row leniently, and check that it has no other flaw.
            try:
                cells = next(reader(chain(raw.copy(), source)))
                next(reader((re.sub(rf'" +(?={re.escape(separator)}|$)', '"', text) for text in raw), strict=True))
            except csv.Error as error:
                raise _unclosed_quote(path, line, raw[0], error) from None
        if len(raw) > 1 and not settings.quotes:
            require(
                not any(cell in usual_cells() for cell in _swallowed_cells(raw, cells, separator)),
                f"{path}, line {line}: a quote opens here and seems to swallow the rows down to line "
                f"{line + len(raw) - 1}. Close it, or set data.quotes=false if quotes are ordinary characters in "
                "this file, or data.quotes=true if that is one cell.",
            )
        if separator == " " and settings.separator != " " and raw[-1].endswith((" ", " \n")):
            cells.pop()  # the padding after a row is no cell
        if line > 1 or not SEPARATOR_HINT.fullmatch(raw[0]):
            yield Row(line, list(map(str.strip, cells)))
        line += len(raw)
        raw.clear()


def _unclosed_quote(path: Path, line: int, text: str, error: csv.Error) -> UserError:
    if '\\"' in text:
        return UserError(
            f'{path}, line {line}: a quote is escaped with a backslash (\\"), and only doubled quotes ("") are read. '
            "Save the file as standard CSV, as R's write.csv does."
        )
    return UserError(
        f"{path}, line {line}: a quote opens in this row and is not closed at the end of its cell ({error}). "
        "Close it, or set data.quotes=false if quotes are ordinary characters in this file. "
        "If the cells are separated by another character, name it with data.separator."
    )


def _swallowed_cells(raw: list[str], cells: list[str], separator: str) -> list[tuple[int, str]]:
    """The columns and cells that would lie beside a quoted line break, if each line were a row of its own.

    That is so when a stray quote is closed by a later one, such as 27". There are none if a line is too short.
    """
    rows = [text.rstrip("\n").split(separator) for text in raw if text.strip()]
    if separator == " " or len(rows) < 2 or any(len(row) < len(cells) for row in rows):
        return []
    opened = next(column for column, cell in enumerate(cells) if "\n" in cell)
    after = [(column, rows[0][column - len(cells)]) for column in range(opened + 1, len(cells))]
    is_prose = rows[1][opened].startswith(" ")  # which has a space after its commas
    before = [] if is_prose else list(enumerate(rows[1][:opened]))
    return [(column, _shape(cell.rstrip(), separator)) for column, cell in before + after]


def _shape(cell: str, separator: str) -> str:
    """Beside a tab, any number resembles any other. Beside a comma it may just be the end of 1,500."""
    return re.sub(r"-?[\d.]*\d", "0", cell[:100]) if separator == "\t" else cell
