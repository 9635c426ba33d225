"""The one table reader, which gives a file of any format as named columns of cells.

docs/tables.md describes its use. Cells stay text, so `NA` and `007` survive; columns.py turns them into numbers.
"""

import re
import unicodedata
import warnings
import zipfile
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import mode
from typing import Any

from ...console import counted, listing
from ...errors import UserError, require, suggestion
from ..array.fits import is_fits
from ..files import entries, extension, lines
from ..settings import SEPARATORS, TableSettings, listed_names
from .astronomy import is_fits_table
from .delimited import SAMPLE_ROWS, Row, choose_separator, csv_rows
from .formats import TYPED_EXTENSIONS, fasttext_rows, is_fasttext, reading_as, typed_format
from .headers import HeaderRules, Top, usual_width, width_of
from .json_rows import flattened, json_records
from .numbers import is_number
from .typed import Typed

JSON_EXTENSIONS = (".json", ".jsonl", ".ndjson")
TABLE_EXTENSIONS = (".csv", ".tsv", ".xlsx", *JSON_EXTENSIONS, *TYPED_EXTENSIONS)
LOOSE_EXTENSIONS = (".txt", ".dat")  # often a table, and as often something else
MAX_COLUMNS = 10_000
BOOKKEEPING = re.compile(r"(dataset_info|dataset_dict|state)\.json|cache-")  # of Hugging Face's `datasets`
UNNAMED = re.compile(r"(Unnamed: \d+(\.\d+)?)?")  # as pandas writes an index, or rewrites one


def plain(name: str) -> str:
    """A column name without case, spaces or underscores: `Review Text` is `reviewText`."""
    return re.sub(r"[\s_-]", "", unicodedata.normalize("NFKC", name).casefold())


@dataclass
class Table:
    path: Path
    names: list[str]  # "1", "2", ... for columns that have none
    has_header: bool
    rows: Callable[[], Iterator[Row]]  # reads the file afresh; a row without an error has one cell for each name
    layout: str  # what was found, in words
    separator: str = ""
    categorical: Collection[str] = ()  # the columns that the source declares as categories
    numeric: Collection[str] = ()  # those that it stores as numbers, whose cells have decimal points

    def find(self, name: str, by_position: bool = True) -> int | None:
        """The column with this name or, failing that, at this 1-based position."""
        spelled = str if name in self.names else plain
        names = list(map(spelled, self.names))
        if matches := names.count(spelled(name)):
            require(matches == 1, f"{self.path} has {matches} columns named {name!r}. Rename all but one.")
            return names.index(spelled(name))
        name = name if self.has_header else plain(name).removeprefix("column")
        by_position = by_position and name.isdecimal() and 1 <= int(name) <= len(self.names)
        return int(name) - 1 if by_position and extension(self.path) not in JSON_EXTENSIONS else None

    def column(self, name: str, setting: str) -> int:
        column = self.find(name)
        if column is None:
            raise UserError(
                f"{self.path} has no column {name!r}, which {setting} names.{suggestion(name, self.names)} "
                f"Its columns ({self.layout}): {listing(self.names, 30)}."
            )
        return column

    def columns(self, names: str | None, setting: str) -> list[int]:
        """The columns that a setting lists. A name may itself hold commas."""
        parts = listed_names(names)
        found = []
        while parts:
            runs = (length for length in range(len(parts), 1, -1) if self.find(",".join(parts[:length])) is not None)
            length = next(runs, 1)
            found.append(self.column(",".join(parts[:length]), setting))
            parts = parts[length:]
        return list(dict.fromkeys(found))

    def label(self, column: int) -> str:
        """What to call a column in messages and results."""
        return self.names[column] if self.has_header else f"column {column + 1}"

    def labels(self, columns: list[int]) -> list[str]:
        return list(map(self.label, columns))

    def others(self, *taken: int | None) -> list[int]:
        """Every column but these."""
        return sorted(set(range(len(self.names))).difference(taken))

    def sample(self) -> list[list[str]]:
        """The first good rows, as a list of cells for each column."""
        good = [row.cells for row in islice(self.rows(), SAMPLE_ROWS) if not row.error]
        return [[cells[column] for cells in good] for column in range(len(self.names))]


def is_table(path: Path) -> bool:
    """Whether `open_table` reads this file, going by its extension. A FITS file must have a table and no image."""
    if is_fits(path) and path.is_file():
        return is_fits_table(path)
    return extension(path) in (*TABLE_EXTENSIONS, *LOOSE_EXTENSIONS) and path.is_file()


def tables_in(folder: Path) -> list[Path]:
    """The table files directly in a folder. Of one that Hugging Face's `datasets` saved, those are its Arrow shards."""
    files = entries(folder)
    is_saved = any(file.name in ("dataset_info.json", "dataset_dict.json") for file in files)
    return [file for file in files if not (is_saved and BOOKKEEPING.match(file.name)) and is_table(file)]


def open_table(
    path: Path,
    settings: TableSettings,
    known_names: Collection[str] = (),
    header_in_doubt: bool | None = None,
    is_value: Callable[[str], bool] = is_number,
    usual_names: Collection[str] = (),
) -> Table:
    """Find the table in a file.

    `known_names` are the columns that the caller asks for, and `usual_names` are others that it would recognise. Both
    mark a header. A first row that no rule settles is an error, or data if `header_in_doubt` is False. `is_value` is
    true of the cells that cannot be a column's name.
    """
    if typed := typed_format(path, settings):
        kind, read_typed = typed
        with reading_as(path, kind), warnings.catch_warnings(action="ignore"):
            return typed_table(path, read_typed(), kind, known_names)
    known = set(map(plain, (*known_names, *usual_names)))
    rules = HeaderRules(settings, lambda name: plain(name) in known, is_value)
    if extension(path) in JSON_EXTENSIONS:
        return _json_table(path, rules, known_names)
    if extension(path) == ".xlsx" or zipfile.is_zipfile(path):
        from .workbooks import workbook_rows  # openpyxl is slow to import

        with reading_as(path, "Excel"), warnings.catch_warnings(action="ignore"):  # about styles, which are not read
            sheet, rows = workbook_rows(path, settings.sheet)
        return _grid_table(path, rows.__iter__, f"workbook, sheet {sheet!r}", "", rules, header_in_doubt)
    if not settings.separator and is_fasttext(path, settings.encoding):
        return Table(path, ["label", "text"], True, partial(fasttext_rows, path, settings.encoding), "fastText")
    separator = choose_separator(path, settings, rules.is_known)
    word = next((word for word, mark in SEPARATORS.items() if mark == separator), repr(separator))
    read = partial(csv_rows, path, separator, settings)
    return _grid_table(path, read, f"{word}-separated", separator, rules, header_in_doubt)


def _grid_table(
    path: Path, read: Callable[[], Iterator[Row]], kind: str, separator: str, rules: HeaderRules, in_doubt: bool | None
) -> Table:
    """The table in rows of cells, which may have titles above it, an index on its left, and empty cells around it."""
    skipped = rules.settings.title_rows or 0
    filled = []
    for row in islice((row for row in read() if any(row.cells)), SAMPLE_ROWS + skipped):
        _require_few(path, width_of(row.cells))
        filled.append(row)
    sample = [row.cells for row in filled]
    require(sample[skipped:], f"{path} has no rows.")
    titles, header, above = _find_top(path, sample, separator, rules)
    require(
        header is not None or in_doubt is not None,
        f"{path}: the first row ({listing(map(repr, sample[titles]))}) may be a header or data. "
        "Set data.header=true or data.header=false. If it is neither, see data.title_rows and data.separator, "
        "which may be comma, semicolon, tab, pipe or space.",
    )
    header = header or []
    body = sample[above:]
    require(body, f"{path} has a header and no rows.")
    if header:
        end = max(width_of(header), min(usual_width(body), len(header)))
        first_line = filled[above - 1].line + 1
    else:
        length = mode(map(len, reversed(body)))
        end = max(width_of(cells) for cells in body if len(cells) == length)
        first_line = filled[above].line
    start, names = _without_index(header[:end] or [""] * end)
    repeats = [header, sample[titles]] if header else []  # files joined end to end repeat the header

    def rows() -> Iterator[Row]:
        for row in read():
            line, cells, error = row
            is_filled = error or any(cells) or len(cells) == end == 1  # pandas writes "" for a gap in a lone column
            if line < first_line or not is_filled or cells in repeats:
                continue
            if error or len(cells) < end or any(cells[end:]):
                yield Row(line, [], error or _wrong_width(cells, end, separator))
            else:
                yield row if len(cells) == len(names) else Row(line, cells[start:end])

    is_unsplit = separator and end == 1 and not rules.settings.separator
    layout = [
        "one column, since no data.separator was found" if is_unsplit else kind,
        f"{counted(titles, 'title row')} ignored" if titles else "",
        "with a header" if header else "no header",
        "unnamed index column ignored" if start else "",
    ]
    return Table(path, names, bool(header), rows, ", ".join(filter(None, layout)), separator)


def _find_top(path: Path, sample: list[list[str]], separator: str, rules: HeaderRules) -> Top:
    """A text file may also have its header in a comment, or one cell short, as R's write.table has it."""
    if not separator:
        return rules.top(sample)
    # Without R's quotes, the extra cell may come from a comma in the data, and a lone name may be a title.
    is_quoted = next(lines(path, rules.settings.encoding)).startswith('"')
    may_be_short = (is_quoted or separator in " \t") if len(sample[0]) > 1 else (is_quoted and separator == " ")
    return rules.in_comment(sample) or (may_be_short and rules.over_row_names(sample)) or rules.top(sample)


def _without_index(header: list[str]) -> tuple[int, list[str]]:
    """The first column that is not a saved index, and the names from there on."""
    start = next((column for column, name in enumerate(header) if not UNNAMED.fullmatch(name)), 0)
    return start, [name or str(place) for place, name in enumerate(header[start:], 1)]


def _wrong_width(cells: list[str], width: int, separator: str) -> str:
    advice = f"; a cell that holds {separator!r} needs quotes, or data.separator" if len(cells) > width else ""
    return f"{counted(width_of(cells), 'cell')} where the table has {width}{separator and advice}"


def _require_few(path: Path, columns: int) -> None:
    require(columns <= MAX_COLUMNS, f"{path} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}.")


def typed_table(path: Path, source: Typed, kind: str, asked_for: Collection[str] = ()) -> Table:
    """A source that states its columns. Its lists and objects are read as those of JSON are."""
    _require_few(path, len(source.names))
    require(any(True for _ in source.rows()), f"{path} has no rows.")
    start, names = _without_index(source.names)

    def values() -> Iterator[tuple[int, Any]]:
        with reading_as(path, kind):  # a streamed file may show damage only further down
            yield from enumerate((row[start:] for row in source.rows()), 1)

    def rows() -> Iterator[Row]:
        return (Row(line, [value.strip() if value else "" for value in row]) for line, row in values())

    table = Table(path, names, True, rows, kind, categorical=set(source.categorical), numeric=set(source.numeric))
    nested = [column for column, name in enumerate(names) if name in source.nested]
    if nested and any(isinstance(row[column], list | dict) for _, row in values() for column in nested):
        require(len(set(names)) == len(names), f"{path} has several columns of one name. Rename all but one.")
        table.names, table.rows = flattened(
            lambda: ((line, dict(zip(names, row, strict=True))) for line, row in values()), asked_for
        )
        _require_few(path, len(table.names))
    return table


def _json_table(path: Path, rules: HeaderRules, asked_for: Collection[str]) -> Table:
    records, wrapper = json_records(path, rules.settings.encoding, rules.is_known)
    line, first = next(records(), (0, ""))
    require(line, f"{path} has no rows.")
    names, rows = flattened(records, asked_for)
    require(names, f"{path}, line {line}: {first or 'no fields'}. Each row must be one JSON object.")
    _require_few(path, len(names))
    layout = f"JSON, with the rows inside the field {wrapper!r}" if wrapper else "JSON"
    if "." in "".join(names):
        layout += ", where a.b is the field b inside the field a"
    return Table(path, names, True, rows, layout)
