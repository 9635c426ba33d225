"""The one table reader. It finds the title, the header and the columns. docs/tables.md describes its use.

Cells stay text, so `NA` and `007` survive; columns.py turns a column into numbers for those who want them.
"""

import re
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import dropwhile, islice
from pathlib import Path

from ...console import counted, listing
from ...errors import UserError, require, suggestion
from ..array.fits import is_fits
from ..files import entries, extension, lines
from ..settings import SEPARATORS, TableSettings, listed_names
from .astronomy import is_fits_table
from .delimited import SAMPLE_ROWS, Row, choose_separator, csv_rows
from .formats import ARROW_FORMATS, SAVED_FRAME, fasttext_rows, is_fasttext, reading_as, typed_format
from .json_rows import Fields, Record, json_records
from .numbers import is_missing, is_number
from .typed import Typed

JSON_EXTENSIONS = (".json", ".jsonl", ".ndjson")
ASTRONOMY_EXTENSIONS = (".ecsv", ".vot", ".votable", ".tbl", ".ipac", ".cat")
TABLE_EXTENSIONS = (
    ".csv",
    ".tsv",
    ".xlsx",
    ".dta",
    *JSON_EXTENSIONS,
    *ARROW_FORMATS,
    *ASTRONOMY_EXTENSIONS,
    SAVED_FRAME,
)
LOOSE_EXTENSIONS = (".txt", ".dat")  # often a table, and as often something else
MAX_TITLE_ROWS = 20
MAX_COLUMNS = 10_000
YEAR = re.compile(r"(19|20)\d\d")
COMMENT = re.compile(r"#(?!\w)")  # `#win` may be data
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
    categorical: frozenset[str] = frozenset()  # the columns that the source declares as categories
    numeric: frozenset[str] = frozenset()  # those that it stores as numbers, whose cells have decimal points

    def find(self, name: str, by_position: bool = True) -> int | None:
        """The column with this name or, failing that, at this 1-based position."""
        if self.names.count(name) == 1:
            return self.names.index(name)
        for spelling in (str, plain):
            matches = [column for column, own in enumerate(self.names) if spelling(own) == spelling(name)]
            require(len(matches) < 2, f"{self.path} has {len(matches)} columns named {name!r}. Rename all but one.")
            if matches:
                return matches[0]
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
    if {"dataset_info.json", "dataset_dict.json"} & {file.name for file in files}:
        bookkeeping = ("dataset_info.json", "dataset_dict.json", "state.json")
        files = [file for file in files if file.name not in bookkeeping and not file.name.startswith("cache-")]
    return list(filter(is_table, files))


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
    mark a header. `header_in_doubt` settles a first row that no rule does; None makes it an error. `is_value` is true
    of the cells that cannot be a column's name.
    """
    if typed := typed_format(path, settings):
        kind, reader = typed
        with reading_as(path, kind):
            return typed_table(path, reader(), kind, known_names)
    known = {plain(name) for name in (*known_names, *usual_names)}
    if extension(path) in JSON_EXTENSIONS:
        return _json_table(path, settings, known, known_names)
    separator = ""
    read: Callable[[], Iterator[Row]]
    if extension(path) == ".xlsx" or zipfile.is_zipfile(path):
        from .workbooks import workbook_rows  # openpyxl is slow to import

        sheet, cells = workbook_rows(path, settings.sheet)
        read = cells.__iter__
        found = [f"workbook, sheet {sheet!r}"]
    elif not settings.separator and is_fasttext(path, settings.encoding):
        return Table(path, ["label", "text"], True, partial(fasttext_rows, path, settings.encoding), "fastText")
    else:
        separator = choose_separator(path, settings, lambda name: plain(name) in known)
        word = next((word for word, mark in SEPARATORS.items() if mark == separator), repr(separator))
        read = partial(csv_rows, path, separator, settings)
        found = [f"{word}-separated"]

    filled = []
    for row in islice((row for row in read() if any(row.cells)), SAMPLE_ROWS + (settings.title_rows or 0)):
        _require_few(path, _width(row.cells))
        filled.append(row)
    sample = [row.cells for row in filled]
    require(len(sample) > (settings.title_rows or 0), f"{path} has no rows.")
    if separator and (comment := _header_in_a_comment(sample, settings, known, is_value)):
        titles, header, end_of_top = comment
    elif separator and _has_row_names(path, sample, separator, settings, known, is_value):
        titles = 0
        header = ["", *sample[0]]
        end_of_top = 1
    else:
        titles, has_header = _find_top(path, sample, settings, known, header_in_doubt, is_value)
        header = sample[titles] if has_header else []
        end_of_top = titles + has_header
    body = sample[end_of_top:]
    repeats = [header, sample[titles]] if header else []  # files joined end to end repeat the header
    require(body, f"{path} has a header and no rows.")
    start = _first_named(header)
    if header:
        end = max(_width(header), min(_commonest([_width(cells) for cells in body]), len(header)))
        names = [header[column] or str(column - start + 1) for column in range(start, end)]
    else:
        length = _commonest([len(cells) for cells in body])
        end = max(_width(cells) for cells in body if len(cells) == length)
        names = [str(column + 1) for column in range(end)]

    def rows() -> Iterator[Row]:
        first_line = filled[end_of_top - 1].line + 1 if header else filled[titles].line
        for line, cells, error in dropwhile(lambda row: row.line < first_line, read()):
            is_lone_blank = end == 1 and cells == [""]  # how pandas writes a missing value in a single column
            if error:
                yield Row(line, [], error)
            elif not (any(cells) or is_lone_blank) or cells in repeats:
                continue
            elif len(cells) < end or any(cells[end:]):
                yield Row(line, [], _wrong_width(cells, end, separator))
            else:
                yield Row(line, cells[start:end])

    if titles:
        found.append(f"{counted(titles, 'title row')} ignored")
    found.append("with a header" if header else "no header")
    if start:
        found.append("unnamed index column ignored")
    if separator and end == 1 and not settings.separator:
        found[0] = "one column, since no data.separator was found"
    return Table(path, names, bool(header), rows, ", ".join(found), separator)


def _first_named(names: list[str]) -> int:
    """The first column that is not a saved index."""
    return next((column for column, name in enumerate(names) if not UNNAMED.fullmatch(name)), 0)


def _header_in_a_comment(
    sample: list[list[str]], settings: TableSettings, known: set[str], is_value: Callable[[str], bool]
) -> tuple[int, list[str], int] | None:
    """The comment above the data that has a name for each column: its place, its names, and where the data begins."""
    top = next((index for index, cells in enumerate(sample) if not COMMENT.match(cells[0])), 0)
    top += sample[top][0].startswith("#") and not any(map(is_value, sample[top]))  # as in `#ra dec`
    body = sample[top:]
    if settings.header is False or (settings.title_rows or 0) >= top or not body:
        return None
    if _is_header(body, known, None, is_value) is not False:  # the data may have a header of its own
        return None
    width = _commonest([_width(cells) for cells in body])
    found = []
    for index in reversed(range(top)) if settings.title_rows is None else [settings.title_rows]:
        first, *others = sample[index][: _width(sample[index])]
        names = [name for name in (first if plain(first) in known else first.lstrip("# "), *others) if name]
        if len(names) == 1:  # np.savetxt writes the header as it is given, whatever its separator
            names = names[0].split()
        is_remark = any(map(is_value, names)) or (width == 1 and not _known_count([names], known))
        if len(names) == width and not is_remark and _is_header([names, *body], known, settings.header, is_value):
            found.append((index, names, top))
    return max(found, key=lambda comment: _known_count([comment[1]], known), default=None)


def _wrong_width(cells: list[str], width: int, separator: str) -> str:
    error = f"{counted(_width(cells), 'cell')} where the table has {width}"
    if separator and len(cells) > width:
        return f"{error}; a cell that holds {separator!r} needs quotes, or data.separator"
    return error


def _has_row_names(
    path: Path,
    sample: list[list[str]],
    separator: str,
    settings: TableSettings,
    known: set[str],
    is_value: Callable[[str], bool],
) -> bool:
    """Whether the header is one cell short because each row starts with its own name, as R's write.table has it."""
    header, *body = sample
    if settings.header is False or settings.title_rows or not body or header[0].startswith("#"):
        return False
    if _commonest([len(cells) for cells in body]) != len(header) + 1 or not any(cells[-1] for cells in body):
        return False
    if not all(header) or any(map(is_value, header)) or len({cells[0] for cells in body}) < len(body):
        return False
    if _is_header(body, known, None, is_value):  # so the first row is a title
        return False
    # Without R's quotes, the extra cell may come from a comma in the data, and a lone name may be a title.
    is_quoted = next(lines(path, settings.encoding)).startswith('"')
    is_numbered = all(cells[0].isdecimal() for cells in body)
    if len(header) == 1:
        return is_quoted and is_numbered and separator == " "
    return (is_quoted or separator in " \t") and (is_numbered or not any(is_number(cells[0]) for cells in body))


def _require_few(path: Path, columns: int) -> None:
    require(columns <= MAX_COLUMNS, f"{path} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}.")


def _width(cells: list[str]) -> int:
    return max(column for column, cell in enumerate(cells, 1) if cell)


def _commonest(values: list[int]) -> int:
    """Ties go to the later value, since titles come first."""
    return Counter(reversed(values)).most_common(1)[0][0]


def _find_top(
    path: Path,
    sample: list[list[str]],
    settings: TableSettings,
    known: set[str],
    in_doubt: bool | None,
    is_value: Callable[[str], bool],
) -> tuple[int, bool]:
    """How many title rows there are, and whether a header follows them."""
    width = _commonest([_width(cells) for cells in sample])
    left = min(next(column for column, cell in enumerate(cells) if cell) for cells in sample)

    def is_remark(cells: list[str]) -> bool:
        is_comment = cells[0].startswith("# ") or (cells[0] == "#" and len(cells) != width)  # split at spaces
        return is_comment or _width(cells) == left + 1 < width

    titles = settings.title_rows
    if titles is None and settings.header is not False:
        # A row with two known names is the header, whatever lies above it.
        candidates = range(min(len(sample), MAX_TITLE_ROWS))
        titles = next((index for index in candidates if _known_count(sample[index:], known) > 1), None)
    if titles is None:
        titles = next((index for index, cells in enumerate(sample) if len(cells) >= width and not is_remark(cells)), 0)
        above = sample[:titles]
        below = sample[titles:]
        # A thin first row may be data with cells missing. It is a title if a header follows, or if it tops numbers.
        tops_numbers = all(is_remark(cells) and _is_header([cells, *below], set(), None, is_value) for cells in above)
        if not tops_numbers and not _is_header(below, known, settings.header, is_value):
            titles = 0
    has_header = _is_header(sample[titles:], known, settings.header, is_value)
    if has_header is None:
        require(
            in_doubt is not None,
            f"{path}: the first row ({listing(map(repr, sample[titles]))}) may be a header or data. "
            "Set data.header=true or data.header=false. If it is neither, see data.title_rows and data.separator, "
            "which may be comma, semicolon, tab, pipe or space.",
        )
        has_header = in_doubt
    return titles, bool(has_header)


def _below(rows: list[list[str]], column: int) -> list[str]:
    return [cells[column] for cells in rows[1:] if column < len(cells) and not is_missing(cells[column])]


def _known_count(rows: list[list[str]], known: set[str]) -> int:
    """How many cells of the first row are known column names. One that recurs below is a value, such as a class."""
    rows = rows[:1] + [cells for cells in rows if cells != rows[0]]
    return sum(
        plain(cell) in known and not is_number(cell) and cell not in _below(rows, column)
        for column, cell in enumerate(rows[0])
    )


def _is_header(
    rows: list[list[str]], known: set[str], setting: bool | None, is_value: Callable[[str], bool]
) -> bool | None:
    """Whether the first of `rows` names the columns, or None if no rule tells."""
    if setting is not None:
        return setting
    if _known_count(rows, known):
        return True
    tops = [(cell, _below(rows, column)) for column, cell in enumerate(rows[0]) if not is_missing(cell)]
    if [cell for cell, _ in tops] == list(map(str, range(max(len(tops), 2)))):  # pandas' default names, unless data
        return any(below and not any(map(is_value, below)) for _, below in tops)
    over_numbers = [(cell, below) for cell, below in tops if below and sum(map(is_value, below)) > 0.8 * len(below)]
    if len(over_numbers) > 1 and all(
        YEAR.fullmatch(cell) and not all(map(YEAR.fullmatch, below)) for cell, below in over_numbers
    ):
        return None  # as in country,2019,2020
    word_over_numbers = {not is_value(cell) for cell, _ in over_numbers}
    if word_over_numbers:
        return word_over_numbers.pop() if len(word_over_numbers) == 1 else None
    return False if any(cell in below or is_value(cell) for cell, below in tops) else None


def typed_table(path: Path, source: Typed, kind: str, asked_for: Collection[str] = ()) -> Table:
    """A source that states its columns. Its lists and objects are read as those of JSON are."""
    _require_few(path, len(source.names))
    require(any(True for _ in source.rows()), f"{path} has no rows.")
    start = _first_named(source.names)
    names = [name or str(place) for place, name in enumerate(source.names[start:], 1)]

    def records() -> Iterator[Record]:
        return ((line, dict(zip(names, row[start:], strict=True))) for line, row in enumerate(source.rows(), 1))

    def flat_rows() -> Iterator[Row]:
        for line, row in enumerate(source.rows(), 1):
            yield Row(line, [value.strip() if value else "" for value in row[start:]])

    def rows() -> Iterator[Row]:
        found = fields.rows(records()) if fields else flat_rows()
        while True:
            with reading_as(path, kind):  # which a streamed file may show only further down
                chunk = list(islice(found, 100))
            if not chunk:
                return
            yield from chunk

    nested = [column for column, name in enumerate(source.names) if name in source.nested]
    fields = None
    if nested and any(isinstance(row[column], list | dict) for row in source.rows() for column in nested):
        require(len(set(names)) == len(names), f"{path} has several columns of one name. Rename all but one.")
        fields = Fields(records(), asked_for, MAX_COLUMNS)
        _require_few(path, len(fields.names))
    return Table(
        path=path,
        names=fields.names if fields else names,
        has_header=True,
        rows=rows,
        layout=kind,
        categorical=frozenset(source.categorical),
        numeric=frozenset(source.numeric),
    )


def _json_table(path: Path, settings: TableSettings, known: set[str], asked_for: Collection[str]) -> Table:
    records, wrapper = json_records(path, settings.encoding, lambda name: plain(name) in known)
    fields = Fields(records(), asked_for, MAX_COLUMNS)
    _require_few(path, len(fields.names))
    if not fields.names:
        for line, record in records():
            raise UserError(f"{path}, line {line}: {record or 'no fields'}. Each row must be one JSON object.")
        raise UserError(f"{path} has no rows.")
    layout = f"JSON, with the rows inside the field {wrapper!r}" if wrapper else "JSON"
    if any("." in name for name in fields.names):
        layout += ", where a.b is the field b inside the field a"
    return Table(path, fields.names, True, lambda: fields.rows(records()), layout)
