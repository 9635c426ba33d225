"""An .xlsx workbook as rows of stripped cells, which hold what a spreadsheet program shows."""

import io
import re
import warnings
import zipfile
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import openpyxl  # type: ignore[import-untyped]
from openpyxl.utils import coordinate_to_tuple, escape, range_boundaries  # type: ignore[import-untyped]

from ...console import listing
from ...errors import UserError, require
from .delimited import Row
from .numbers import is_number

Grid = list[list[str]]
Merge = tuple[range, range]  # its rows and its columns, from 0
MERGE_OR_FORMULA = re.compile(rb"[<:](mergeCell|f)[\s>]")


def workbook_rows(path: Path, sheet: str | None) -> tuple[str, list[Row]]:
    """The name and the rows of the sheet that holds the table."""
    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # about styles, which are not read
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            grids = {each.title: _grid(each) for each in book.worksheets}
            name = _choose_sheet(path, grids, sheet)
            with zipfile.ZipFile(file) as archive:
                merges, formulas = _merges_and_bare_formulas(archive, book[name]._worksheet_path)
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError, OSError) as error:
        raise UserError(f"{path} is not a readable .xlsx workbook ({error}). Unpack it, or save it as CSV.") from None
    grid = grids[name]
    _fill_merges(grid, merges)
    errors = {
        row: f"the formula in {place} has no saved result (open and save the workbook in a spreadsheet program)"
        for row, place in formulas.items()
    }
    return name, [Row(line, cells, errors.get(line, "")) for line, cells in enumerate(grid, 1)]


def _grid(sheet: Any) -> Grid:
    sheet.reset_dimensions()  # some programs state them wrongly
    grid = [[_text(cell) for cell in row] for row in sheet.rows]
    for cells in grid:
        while cells and not cells[-1]:
            cells.pop()
    width = max(map(len, grid), default=0)
    while grid and not grid[-1]:
        grid.pop()
    return [cells + [""] * (width - len(cells)) for cells in grid]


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


def _merges_and_bare_formulas(archive: zipfile.ZipFile, member: str) -> tuple[list[Merge], dict[int, str]]:
    """The merged ranges, and for each row a formula that was never calculated. openpyxl's fast mode gives neither."""
    xml = archive.read(member)
    if not MERGE_OR_FORMULA.search(xml):
        return [], {}
    merges: list[Merge] = []
    results: dict[str, str] = {}
    for _, element in ElementTree.iterparse(io.BytesIO(xml)):
        if element.tag.endswith("}mergeCell"):
            left, top, right, bottom = (bound or 1 for bound in range_boundaries(element.attrib["ref"]))
            merges.append((range(top - 1, bottom), range(left - 1, right)))
        elif element.tag.endswith("}row"):
            for cell in element:
                # A result of the type "str" may rightly be empty.
                if cell.find("{*}f") is not None and cell.get("t") != "str" and "r" in cell.attrib:
                    results[cell.attrib["r"]] = cell.findtext("{*}v", "")
            element.clear()
    # XlsxWriter saves 0 for every result, and asks the program that opens the file to calculate them.
    if set(results.values()) == {"0"} and b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml"):
        results = dict.fromkeys(results, "")
    return merges, {coordinate_to_tuple(place)[0]: place for place, result in results.items() if not result}


def _fill_merges(grid: Grid, merges: list[Merge]) -> None:
    """Give each cell of a merged range the range's value, which is stored in its first cell alone."""
    if not merges:
        return
    filled = [sum(map(bool, cells)) for cells in grid]
    used = [any(cells) for cells in zip(*grid, strict=True)]
    top = next((row for row, count in enumerate(filled) if count > 1), 0)
    groups: list[range] = []  # merged across the table's first row
    for all_rows, all_columns in merges:
        # A row or a column with no value of its own only makes its neighbour look larger.
        rows = [row for row in all_rows[: len(grid)] if row < len(grid) and filled[row]]
        columns = [column for column in all_columns[: len(used)] if column < len(used) and used[column]]
        if not rows or not columns:
            continue
        if len(columns) > 1 and filled[rows[0]] == 1 and (rows[0] < top or columns[0] == used.index(True)):
            continue  # a title or a footnote
        if len(columns) > 1 and rows == [top]:
            groups.append(range(columns[0], columns[-1] + 1))
        for row in rows:
            for column in columns:
                grid[row][column] = grid[all_rows[0]][all_columns[0]]
    if groups and top + 2 < len(grid) and _is_one_header(grid[top], grid[top + 1], grid[top + 2], groups):
        pairs = zip(grid[top], grid[top + 1], strict=True)
        grid[top + 1] = [upper if upper == lower else f"{upper} {lower}".strip() for upper, lower in pairs]
        grid[top] = [""] * len(used)


def _is_one_header(upper: list[str], lower: list[str], below: list[str], groups: list[range]) -> bool:
    """Whether two rows are one header, such as `size` merged above `width` and `height`."""
    grouped = {column for group in groups for column in group}
    others = [column for column, name in enumerate(upper) if name and column not in grouped]
    if others and all(lower[column] in ("", upper[column]) for column in others):
        return True
    return not any(map(is_number, lower)) and any(map(is_number, below))
