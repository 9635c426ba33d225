"""An .xlsx workbook as rows of stripped cells, which hold what a spreadsheet program shows."""

import io
import re
import zipfile
from itertools import product
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import openpyxl  # type: ignore[import-untyped]
from openpyxl.utils import coordinate_to_tuple, escape, range_boundaries  # type: ignore[import-untyped]

from ...console import listing
from ...errors import require
from .delimited import Row
from .headers import Grid, width_of
from .numbers import is_number

MERGED_RANGE = re.compile(rb"""[<:]mergeCell\s+ref=["']([^"']+)""")
FORMULA = re.compile(rb"[<:]f[\s>]")


def workbook_rows(path: Path, sheet: str | None) -> tuple[str, list[Row]]:
    """The name and the rows of the sheet that holds the table."""
    with path.open("rb") as file, zipfile.ZipFile(path) as archive:
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        grids = {each.title: _grid(each) for each in book.worksheets}
        name = _choose_sheet(path, grids, sheet)
        xml = archive.read(book[name]._worksheet_path)  # openpyxl's fast mode gives no merges or formulas
        errors = _uncalculated(xml, archive.read("xl/workbook.xml")) if FORMULA.search(xml) else {}
    _fill_merges(grids[name], MERGED_RANGE.findall(xml))
    return name, [Row(line, cells, errors.get(line, "")) for line, cells in enumerate(grids[name], 1)]


def _grid(sheet: Any) -> Grid:
    sheet.reset_dimensions()  # some programs state them wrongly
    grid = [list(map(_text, row)) for row in sheet.rows]
    while grid and not any(grid[-1]):  # rows that only have a style
        grid.pop()
    width = max(map(width_of, filter(any, grid)), default=0)
    return [cells[:width] + [""] * (width - len(cells)) for cells in grid]


def _text(cell: Any) -> str:
    value = cell.value
    if value is None or cell.data_type == "e":  # an error, such as #DIV/0!
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    text = str(value)
    if "_x" in text:
        # Each _xHHHH_ is a UTF-16 code unit, so an emoji takes two.
        text = escape.unescape(text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text.replace("\r\n", "\n").replace("\r", "\n").strip()


def _choose_sheet(path: Path, grids: dict[str, Grid], sheet: str | None) -> str:
    if sheet is not None:
        names = [name for name in grids if name.casefold() == sheet.casefold()]
    else:
        widths = {name: sum(map(any, zip(*grid, strict=True))) for name, grid in grids.items()}
        names = [name for name in grids if widths[name] > 1] or [name for name in grids if widths[name]]
    require(len(names) == 1, f"{path}: name the sheet that holds the table with data.sheet. Sheets: {listing(grids)}.")
    return names[0]


def _uncalculated(sheet: bytes, workbook: bytes) -> dict[int, str]:
    """An error for each row that has a formula which was never calculated."""
    results = {}
    for _, element in ElementTree.iterparse(io.BytesIO(sheet)):
        if element.tag.endswith("}row"):
            for cell in element.iterfind("*[@r][{*}f]"):
                if cell.get("t") != "str":  # a text may rightly be empty
                    results[cell.attrib["r"]] = cell.findtext("{*}v")
            element.clear()
    # XlsxWriter saves 0 for every result, and asks the program that opens the file to calculate them.
    are_fillers = set(results.values()) == {"0"} and b'fullCalcOnLoad="1"' in workbook
    advice = "open and save the workbook in a spreadsheet program"
    return {
        coordinate_to_tuple(place)[0]: f"the formula in {place} has no saved result ({advice})"
        for place, result in results.items()
        if are_fillers or not result
    }


def _fill_merges(grid: Grid, merges: list[bytes]) -> None:
    """Give each cell of a merged range the range's value, which is stored in its first cell alone."""
    filled = [sum(map(bool, cells)) for cells in grid]
    used = [column for column, cells in enumerate(zip(*grid, strict=True)) if any(cells)]
    header = next((row for row, count in enumerate(filled) if count > 1), 0)
    grouped: set[int] = set()  # the columns under a name that is merged across several
    for merge in merges:
        left, top, right, bottom = (bound or 1 for bound in range_boundaries(merge.decode()))
        # A row or a column with no value of its own only makes its neighbour look larger.
        rows = [row for row in range(len(grid))[top - 1 : bottom] if filled[row]]
        columns = [column for column in used if left <= column + 1 <= right]
        if len(columns) > 1 and rows:
            if filled[rows[0]] == 1 and (rows[0] < header or columns[0] == used[0]):
                continue  # a title or a footnote
            if rows == [header]:
                grouped.update(columns)
        for row, column in product(rows, columns):
            grid[row][column] = grid[top - 1][left - 1]
    if grouped and header + 2 < len(grid) and _is_one_header(grid[header : header + 3], grouped):
        pairs = zip(grid[header], grid[header + 1], strict=True)
        grid[header + 1] = [upper if upper == lower else f"{upper} {lower}".strip() for upper, lower in pairs]
        grid[header] = []


def _is_one_header(rows: Grid, grouped: set[int]) -> bool:
    """Whether the first two of three rows are one header, such as `size` merged above `width` and `height`."""
    upper, lower, below = rows
    others = [column for column, name in enumerate(upper) if name and column not in grouped]
    if others and all(lower[column] in ("", upper[column]) for column in others):
        return True
    return not any(map(is_number, lower)) and any(map(is_number, below))
