"""Texts and their labels, as a stream of records, from each form in which people keep them."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...console import counted, listing, say, shorten
from ...errors import UserError, require
from ..files import MAX_LINE, entries, extension, files_under, lines, stem
from ..folders import report_ignored
from ..labels import label_key
from ..settings import OnBad, TextSettings, listed_names
from ..table.delimited import choose_separator, first_lines, share_of_equal_rows
from ..table.formats import is_fasttext
from ..table.numbers import is_number
from ..table.tables import TABLE_EXTENSIONS, Table, open_table, plain
from .columns import USUAL_NAMES, TextLayout, longest_column, prediction_columns, training_columns

TEXT_EXTENSIONS = (*TABLE_EXTENSIONS, ".txt")
THOUSANDS = re.compile(r"\d,\d{3}\b")


class Record(NamedTuple):
    input: str  # a path relative to the data, a 1-based data row, or file:row
    parts: list[str]  # a title and a body, say; any may be empty
    label: str = ""
    error: str = ""
    body: str = ""  # the main one of several parts
    cells: Sequence[str] = ()  # the whole row, if it comes from a table


@dataclass
class TextTable:
    table: Table
    prefix: str  # before the row number, in a record's `input`
    text: list[int]
    label: int | None = None
    file_class: str = ""  # the label of every row, where no column holds it
    group: int | None = None  # the column that data.group names

    def other_columns(self) -> list[int]:
        return [column for column in range(len(self.table.names)) if column not in (*self.text, self.label)]

    def describe(self) -> None:
        names = [self.table.label(column) for column in range(len(self.table.names))]
        choice = f"text = {' | '.join(names[column] for column in self.text)}"
        if self.label is not None or self.file_class:
            choice += f"; label = {self.file_class + ', by file name' if self.label is None else names[self.label]}"
        if self.group is not None:
            choice += f"; group = {names[self.group]}"
        unused = [names[column] for column in self.other_columns() if column != self.group]
        if unused and not self.prefix:
            choice += f"; not used: {listing(unused, 6)}"
        say(f"{self.table.path} ({self.table.layout}): {choice}.")

    def layout(self) -> TextLayout:
        names = self.table.names
        return TextLayout([names[column] for column in self.text], self.table.has_header, len(names))

    def records(self, settings: TextSettings) -> Iterator[Record]:
        main = longest_column(self.table, self.text[::-1]) if len(self.text) > 1 else None
        for number, (line, cells, error) in enumerate(self.table.rows(), 1):
            if not error:
                label = self.file_class if self.label is None else cells[self.label]
                parts = [cells[column] for column in self.text]
                yield Record(f"{self.prefix}{number}", parts, label, "", "" if main is None else cells[main], cells)
            else:
                yield _bad(f"{self.prefix}{number}", f"{self.table.path}, line {line}: {error}.", settings)


@dataclass
class TextSource:
    """One file or folder, of tables or of .txt documents."""

    path: Path
    root: Path  # records are named relative to this
    tables: list[TextTable]
    documents: list[Path]
    settings: TextSettings

    def named_files(self) -> list[tuple[str, Path]]:
        paths = [source.table.path for source in self.tables] + self.documents
        return [(path.relative_to(self.root).as_posix(), path) for path in paths]

    def records(self) -> Iterator[Record]:
        return (record for _, record in self.records_by_table())

    def records_by_table(self) -> Iterator[tuple[TextTable | None, Record]]:
        for table in self.tables:
            yield from ((table, record) for record in table.records(self.settings))
        for path in self.documents:
            name = path.relative_to(self.root).as_posix()
            try:
                yield (
                    None,
                    Record(name, [_document(path, self.settings.encoding)], path.relative_to(self.path).parts[0]),
                )
            except UserError as error:
                yield None, _bad(name, str(error), self.settings)


def labelled_texts(path: Path, root: Path, settings: TextSettings, like: TextLayout | None = None) -> TextSource:
    """`path` is `root`, or a side of the split in it. `like` is the training side's layout, for the other sides."""
    table_paths, documents = _find_files(path, loose_documents=False)
    tables: list[TextTable] = []
    for file in table_paths:
        table = open_table(file, settings, _known_names(settings, like), usual_names=USUAL_NAMES)
        group = None
        if settings.group:  # a test set may do without the column
            group = table.find(settings.group) if like else table.column(settings.group, "data.group")
        try:
            text, label = training_columns(table, settings.text, settings.label, path.is_dir(), group)
        except UserError as error:
            hint = " If this file has no labels, give the training file alone as the data, and then use predict."
            raise UserError(f"{error}{hint if like else ''}") from None
        if like and like.has_header and table.has_header and not settings.text:
            text = prediction_columns(table, None, like, [])
        # Amazon's files are named reviews_<Category>_5.json.gz, or <Category>_5.json.gz.
        file_class = re.sub(r"(?i)^reviews_(?=.)|(?<=.)_5$", "", stem(file)) if label is None else ""
        tables.append(TextTable(table, _prefix(file, root), text, label, file_class, group))
    unlabelled = [source.table.path.name for source in tables if source.label is None]
    require(
        len(unlabelled) in (0, len(tables)),
        f"Some files in {path} have a label column and some have none ({listing(unlabelled, 5)}). "
        "Move the odd ones out, or give one file as the data.",
    )
    require(
        not documents or not (settings.text or settings.label or settings.group) or like,
        f"{path} holds .txt files, which have no columns for data.text, data.label or data.group to name.",
    )
    return _source(path, root, tables, documents, settings)


def unlabelled_texts(
    path: Path | Sequence[Any], settings: TextSettings, trained: TextLayout | None, classes: list[str]
) -> Iterator[Record]:
    """Any training form, whose labels are ignored; a .txt file of one text a line; or a list from Python."""
    if not isinstance(path, Path):
        return (_listed(number, item, settings) for number, item in enumerate(path, 1))
    if path.is_file() and extension(path) == ".txt" and not _is_table(path, settings, trained, classes):
        return _one_text_a_line(path, settings.encoding)
    table_paths, documents = _find_files(path, loose_documents=True)
    tables = []
    for file in table_paths:
        header_in_doubt = False if trained and not trained.has_header else None
        table = open_table(file, settings, _known_names(settings, trained), header_in_doubt, usual_names=USUAL_NAMES)
        text = prediction_columns(table, settings.text, trained, classes)
        tables.append(TextTable(table, _prefix(file, path), text))
    return _source(path, path, tables, documents, settings).records()


def _listed(number: int, item: Any, settings: TextSettings) -> Record:
    """An item is a text, its parts in the order of training's columns, or the Path of a document."""
    if isinstance(item, Path):
        return Record(str(item), [_document(item, settings.encoding)])
    parts = list(item) if isinstance(item, tuple | list | np.ndarray) else [item]
    parts = [part for part in parts if not (part is None or str(part) in ("nan", "<NA>")) or isinstance(part, str)]
    require(all(isinstance(part, str) for part in parts), f"Item {number} is not a text: {shorten(repr(item))}")
    return Record(str(number), parts)


def _is_table(path: Path, settings: TextSettings, trained: TextLayout | None, classes: list[str]) -> bool:
    """Whether a .txt file holds a table. Equal numbers of commas are not enough, since prose may have those."""
    if settings.text or settings.separator or settings.header or is_fasttext(path, settings.encoding):
        return True
    sample = [line for line in first_lines(path, settings.encoding) if line.strip()]
    separator = choose_separator(path, settings)
    if len(sample) < 2 or share_of_equal_rows(sample, separator) < 0.8:
        return False
    rows = list(csv.reader(sample, delimiter=separator))
    known = {plain(name) for name in USUAL_NAMES | _known_names(settings, trained) if not name.isdecimal()}
    named = sum(plain(cell) in known for cell in rows[0])
    if separator == " " or any(cell.startswith(" ") for cell in rows[0][1:]):  # as prose has after its commas
        return named > 1 or (named == 1 and plain(rows[0][0]) == "id")
    if named and len(rows[0]) > 1:
        return True
    if separator == "\t":
        return all(sum(bool(cell.strip()) for cell in cells) > 1 for cells in rows)
    if all(THOUSANDS.search(line) for line in sample):
        return False
    keys = set(map(label_key, classes))
    return len(rows) > 2 and any(
        all(len(cells) > 1 and (is_number(cells[edge]) or label_key(cells[edge]) in keys) for cells in rows[1:])
        for edge in (0, -1)
    )


def _find_files(path: Path, loose_documents: bool) -> tuple[list[Path], list[Path]]:
    """The tables, or else the .txt documents: those in subfolders, and with `loose_documents` those beside them."""
    if not path.is_dir():
        return [path], []
    files = files_under(path)
    tables = [entry for entry in entries(path) if entry.is_file() and extension(entry) in TABLE_EXTENSIONS]
    documents = [file for file in files if extension(file) == ".txt" and file.parent != path]
    if len({file.relative_to(path).parts[0] for file in documents}) > 1 or not tables:
        tables = []
        if loose_documents:
            documents = [file for file in files if extension(file) == ".txt"]
    else:
        documents = []
    require(
        tables or documents,
        f"{path} holds no texts in a known form: JSON Lines, CSV, TSV or .xlsx files, or a folder of .txt files for "
        f"each class. It holds: {listing((entry.name for entry in entries(path)), 5) or 'nothing'}.",
    )
    report_ignored(sorted(set(files) - {*tables, *documents}), path)
    return tables, documents


def _source(path: Path, root: Path, tables: list[TextTable], files: list[Path], settings: TextSettings) -> TextSource:
    for table in tables[:20]:
        table.describe()
    if len(tables) > 20:
        say(f"... and {counted(len(tables) - 20, 'more file')}.")
    if files:
        say(f"{path}: {counted(len(files), '.txt file')}, one text each.")
    return TextSource(path, root if root.is_dir() else root.parent, tables, files, settings)


def _known_names(settings: TextSettings, layout: TextLayout | None) -> set[str]:
    given = {settings.text or "", settings.label or "", *listed_names(settings.text), *(layout.text if layout else [])}
    return (given | {settings.group or ""}) - {""}


def _prefix(file: Path, root: Path) -> str:
    return "" if file == root else f"{file.relative_to(root).as_posix()}:"


def _bad(name: str, message: str, settings: TextSettings) -> Record:
    require(settings.on_bad == OnBad.skip, f"{message} Correct it, or leave such input out with data.on_bad=skip.")
    return Record(name, [], error=f"unreadable: {message}")


def _document(path: Path, encoding: str) -> str:
    text = ""
    for line in lines(path, encoding):
        text += line
        require(len(text) <= MAX_LINE, f"{path} is longer than the limit of {MAX_LINE:,} characters.")
    return text


def _one_text_a_line(path: Path, encoding: str) -> Iterator[Record]:
    """A blank line between texts keeps its row, so that the output lines up with the file."""
    done = 0
    for number, line in enumerate(lines(path, encoding), 1):
        if line.strip():
            yield from (Record(str(blank), []) for blank in range(done + 1, number))
            yield Record(str(number), [line])
            done = number
