"""Which of a table's first rows are titles, and which names the columns."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from statistics import mode
from typing import NamedTuple

from ..settings import TableSettings
from .numbers import is_missing, is_number

MAX_TITLE_ROWS = 20
YEAR = re.compile(r"(19|20)\d\d")
COMMENT = re.compile(r"#(?!\w)")  # `#win` may be data

Grid = list[list[str]]  # rows of cells


class Top(NamedTuple):
    """What lies above a table's data."""

    titles: int
    header: list[str] | None  # empty if there is none, and None if the row after the titles may be a header or data
    rows: int  # all that are no data


@dataclass
class HeaderRules:
    """The methods take the first rows of a file that are not empty."""

    settings: TableSettings
    is_known: Callable[[str], bool]  # of the names that a column is likely to have
    is_value: Callable[[str], bool]  # of the cells that cannot be a column's name

    def top(self, rows: Grid) -> Top:
        """The titles, and the header after them."""
        titles = self._count_titles(rows) if self.settings.title_rows is None else self.settings.title_rows
        has_header = self._is_header(rows[titles:])
        if has_header:
            return Top(titles, rows[titles], titles + 1)
        return Top(titles, None if has_header is None else [], titles)

    def in_comment(self, rows: Grid) -> Top | None:
        """The last comment that has a name for each column, if the data has no header. One with known names wins."""
        top = next((index for index, cells in enumerate(rows) if not COMMENT.match(cells[0])), 0)
        top += rows[top][0].startswith("#") and not any(map(self.is_value, rows[top]))  # as in `#ra dec`
        body = rows[top:]
        if not (top and body) or self._guess(body) is not False:
            return None
        found = []
        for index in reversed(range(top)):
            first, *others = rows[index]
            names = list(filter(None, [first if self.is_known(first) else first.lstrip("# "), *others]))
            if len(names) == 1:  # np.savetxt writes the header as it is given, whatever its separator
                names = names[0].split()
            is_remark = any(map(self.is_value, names)) or (len(names) == 1 and not self.is_known(names[0]))
            fits = len(names) == usual_width(body) and self.settings.title_rows in (None, index)
            if fits and not is_remark and self._is_header([names, *body]):
                found.append(Top(index, names, top))
        return max(found, key=lambda each: sum(map(self.is_known, each.header or ())), default=None)

    def over_row_names(self, rows: Grid) -> Top | None:
        """A header that is one cell short, since each row starts with its own name or number."""
        header, *body = rows
        if self.settings.header is False or self.settings.title_rows or not body or header[0].startswith("#"):
            return None
        names = {cells[0] for cells in body}
        are_words = len(header) > 1 and not any(map(is_number, names))
        are_names = len(names) == len(body) and (are_words or all(map(str.isdecimal, names)))
        is_short = mode(map(len, reversed(body))) == len(header) + 1 and any(cells[-1] for cells in body)
        if is_short and are_names and all(header) and not any(map(self.is_value, header)) and not self._guess(body):
            return Top(0, ["", *header], 1)
        return None

    def _count_titles(self, rows: Grid) -> int:
        """The rows above one with two known names; or else the short rows and comments at the top."""
        for index in range(min(len(rows), MAX_TITLE_ROWS)):
            if self.settings.header is not False and self._count_known(rows[index:]) > 1:
                return index
        width = usual_width(rows)

        def is_remark(cells: list[str]) -> bool:
            is_comment = cells[0].startswith("# ") or (cells[0] == "#" and len(cells) != width)  # split at spaces
            return is_comment or width_of(cells) == left + 1 < width

        left = min(next(column for column, cell in enumerate(cells) if cell) for cells in rows)
        titles = next((index for index, cells in enumerate(rows) if len(cells) >= width and not is_remark(cells)), 0)
        below = rows[titles:]
        # A short row may be data with cells missing. It is a title if it tops numbers, or if a header follows.
        tops_numbers = all(is_remark(cells) and self._by_values([cells, *below]) for cells in rows[:titles])
        return titles if tops_numbers or self._is_header(below) else 0

    def _is_header(self, rows: Grid) -> bool | None:
        return self._guess(rows) if self.settings.header is None else self.settings.header

    def _guess(self, rows: Grid) -> bool | None:
        """Whether the first row names the columns, or None if no rule tells."""
        return bool(self._count_known(rows)) or self._by_values(rows)

    def _count_known(self, rows: Grid) -> int:
        """How many cells of the first row are known names. One that recurs below is a value, such as a class."""
        others = [cells for cells in rows if cells != rows[0]]
        return sum(
            self.is_known(cell) and not is_number(cell) and cell not in _filled(others, column)
            for column, cell in enumerate(rows[0])
        )

    def _by_values(self, rows: Grid) -> bool | None:
        """A header has words above the columns of numbers. A row of data has numbers there, or a cell that recurs."""
        tops = [(cell, _filled(rows[1:], column)) for column, cell in enumerate(rows[0]) if not is_missing(cell)]
        if [cell for cell, _ in tops] == list(map(str, range(max(len(tops), 2)))):  # pandas' default names, unless data
            return any(below and not any(map(self.is_value, below)) for _, below in tops)
        numeric = [(cell, below) for cell, below in tops if sum(map(self.is_value, below)) > 0.8 * len(below)]
        years = [cell for cell, below in numeric if YEAR.fullmatch(cell) and not all(map(YEAR.fullmatch, below))]
        are_words = {not self.is_value(cell) for cell, _ in numeric}
        if len(are_words) > 1 or len(years) == len(numeric) > 1:  # as in country,2019,2020
            return None
        if are_words:
            return are_words.pop()
        return False if any(cell in below or self.is_value(cell) for cell, below in tops) else None


def width_of(cells: list[str]) -> int:
    """How many cells a row has, up to its last that is not empty."""
    return max(column for column, cell in enumerate(cells, 1) if cell)


def usual_width(rows: Grid) -> int:
    """The commonest width. A tie goes to the later row, since titles come first."""
    return mode(map(width_of, reversed(rows)))


def _filled(rows: Grid, column: int) -> list[str]:
    return [cells[column] for cells in rows if column < len(cells) and not is_missing(cells[column])]
