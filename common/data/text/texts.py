"""Texts as a kind of input: in tables, in .txt documents, one to a line, or in a list from Python."""

import csv
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...console import counted, listing, say, shorten
from ...errors import require
from ..draws import Subset
from ..files import entries, extension, files_under, lines, stem
from ..folders import given_subsets, report_ignored
from ..labels import label_key
from ..listing import Inputs, Listing, NoTargets, Query
from ..table.delimited import Row, choose_separator, first_lines, share_of_equal_rows
from ..table.formats import is_fasttext
from ..table.numbers import is_number
from ..table.tables import LOOSE_EXTENSIONS, TABLE_EXTENSIONS, Table, open_table, plain, tables_in
from .columns import USUAL_NAMES, labelled_columns, prediction_columns

THOUSANDS = re.compile(r"\d,\d{3}\b")
AMAZON_AFFIXES = re.compile(r"(?i)^reviews_(?=.)|(?<=.)_5$")  # as in reviews_Books_5.json.gz


class Texts(Inputs):
    """An item is a text's parts, such as its title and body, or else the Path of one document."""

    settings = ("text",)

    def sets(self, data: Path, test_data: Path | None) -> dict[Subset, Path]:
        return given_subsets(data, test_data, (*TABLE_EXTENSIONS, ".txt"))

    def listings(self, path: Path, root: Path, query: Query) -> list[Listing]:
        if path.is_dir():
            return _folder(path, root, query)
        if not query.task and extension(path) == ".txt" and not _holds_table(path, query):
            return [_one_text_a_line(path, query.settings.encoding)]
        return [_table(path, query, is_in_folder=False)]

    def listed(self, items: Sequence[Any], query: Query) -> Listing:
        names = [str(item if isinstance(item, Path) else number) for number, item in enumerate(items, 1)]
        return Listing.of(Path(), [_parts(number, item) for number, item in enumerate(items, 1)], names)


def _folder(path: Path, root: Path, query: Query) -> list[Listing]:
    """The tables in a folder, or its documents if they fill several subfolders or there is no table."""
    files = files_under(path)
    tables = [file for file in tables_in(path) if extension(file) not in LOOSE_EXTENSIONS]
    documents = [file for file in files if extension(file) == ".txt"]
    class_of = {file: file.relative_to(path).parts[0] for file in documents if file.parent != path}
    require(
        tables or documents,
        f"{path} holds no texts in a known form: tables such as CSV, JSON Lines or Parquet files, or a folder of .txt "
        f"files for each class. It holds: {listing((entry.name for entry in entries(path)), 5) or 'nothing'}.",
    )
    if tables and len(set(class_of.values())) < 2:
        report_ignored(sorted(set(files) - set(tables)), path)
        found = [_table(file, query, is_in_folder=True) for file in tables]
        named_by_file = [each.table.path.name for each in found if each.label]
        require(
            len(named_by_file) in (0, len(found)),
            f"Some files in {path} have a label column and some have none ({listing(named_by_file, 5)}). "
            "Move the odd ones out, or give one file as the data.",
        )
        return found
    if query.task:
        if not class_of:
            raise NoTargets(f"The .txt files in {path} have no labels. Put them in a subfolder for each class.")
        documents = list(class_of)
    report_ignored(sorted(set(files) - set(documents)), path)
    say(f"{path}: {counted(len(documents), '.txt file')}, one text each.")
    names = [file.relative_to(root).as_posix() for file in documents]
    labels = list(class_of.values()) if query.task else []
    return [Listing.of(path, [(file,) for file in documents], names, labels)]


def _table(path: Path, query: Query, is_in_folder: bool) -> Listing:
    header_in_doubt = False if query.trained and not query.trained.has_header else None
    table = open_table(path, query.settings, query.known_names("text"), header_in_doubt, usual_names=USUAL_NAMES)
    text, targets = (
        labelled_columns(table, query, is_in_folder) if query.task else (prediction_columns(table, query), [])
    )

    def items() -> Iterator[tuple[str, ...]]:
        return (() if row.error else tuple([row.cells[column] for column in text]) for row in table.rows())

    label = AMAZON_AFFIXES.sub("", stem(path)) if query.task and not targets else ""
    return Listing(table=table, items=items, inputs=text, targets=targets, label=label)


def _one_text_a_line(path: Path, encoding: str) -> Listing:
    """A blank line between texts keeps its row, so that the output lines up with the file."""

    def rows() -> Iterator[Row]:
        done = 0
        for number, line in enumerate(lines(path, encoding), 1):
            if line.strip():
                yield from (Row(blank, [""]) for blank in range(done + 1, number))
                yield Row(number, [line])
                done = number

    table = Table(path=path, names=["text"], has_header=False, rows=rows, layout="one text a line")
    return Listing(table=table, items=lambda: (tuple(row.cells) for row in rows()), has_columns=False)


def _parts(number: int, item: Any) -> tuple[Any, ...]:
    """An item of a list is a text, its parts in the order of training's columns, or the Path of a document."""
    if isinstance(item, Path):
        return (item,)
    parts = item if isinstance(item, tuple | list | np.ndarray) else [item]
    filled = tuple(part for part in parts if isinstance(part, str) or str(part) not in ("None", "nan", "<NA>"))
    require(all(isinstance(part, str) for part in filled), f"Item {number} is not a text: {shorten(repr(item))}")
    return filled


def _holds_table(path: Path, query: Query) -> bool:
    """Whether a .txt file holds a table. Equal numbers of commas are not enough, since prose may have those."""
    settings = query.settings
    if query.setting("text") or settings.separator or settings.header or is_fasttext(path, settings.encoding):
        return True
    sample = [line for line in first_lines(path, settings.encoding) if line.strip()]
    separator = choose_separator(path, settings)
    if len(sample) < 2 or share_of_equal_rows(sample, separator) < 0.8:
        return False
    rows = list(csv.reader(sample, delimiter=separator))
    known = {plain(name) for name in {"id", *USUAL_NAMES, *query.known_names()} if not name.isdecimal()}
    named = sum(plain(cell) in known for cell in rows[0])
    if separator == " " or any(cell.startswith(" ") for cell in rows[0][1:]):  # as prose has after its commas
        return named > 1
    if named and len(rows[0]) > 1:
        return True
    if separator == "\t":
        return all(sum(bool(cell.strip()) for cell in cells) > 1 for cells in rows)
    if all(THOUSANDS.search(line) for line in sample):
        return False
    keys = set(map(label_key, query.classes))
    return len(rows) > 2 and any(
        all(len(cells) > 1 and (is_number(cells[edge]) or label_key(cells[edge]) in keys) for cells in rows[1:])
        for edge in (0, -1)
    )
