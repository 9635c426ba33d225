"""A list of pairs: which columns hold the paths, the target and the group, and what is in them."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from trainbook.common.console import listing, say, shorten
from trainbook.common.data.array.errors import advice_on
from trainbook.common.data.array.files import ARRAY_EXTENSIONS
from trainbook.common.data.image.decoding import EXTENSIONS
from trainbook.common.data.image.images import BadImage
from trainbook.common.data.row_errors import RowErrors
from trainbook.common.data.settings import Order, listed_names
from trainbook.common.data.table.columns import read_columns
from trainbook.common.data.table.dates import DateOrder, date_columns, date_order
from trainbook.common.data.table.numbers import is_number
from trainbook.common.data.table.sentinels import Sentinels
from trainbook.common.data.table.tables import Table, open_table, plain
from trainbook.common.data.table.targets import TARGET_NAMES, choose_target
from trainbook.common.errors import require

from .config import Data as DataSettings


@dataclass
class Layout:
    """Column names, so that a second list is read as the first was."""

    images: list[str]
    targets: list[str]
    divisor: str | None
    has_header: bool
    decimal: str = "."

    def target_names(self) -> list[str]:
        return [f"{target} / {self.divisor}" if self.divisor else target for target in self.targets]


@dataclass
class PairList:
    file: Path
    names: np.ndarray  # (rows, 2): the paths as written
    root: Path
    lines: np.ndarray
    errors: RowErrors
    targets: np.ndarray  # (rows, targets); all NaN in a row that lacks one
    groups: np.ndarray  # of str, empty where there is none
    dated: DateOrder | None = None  # for a training list in date order

    def locate(self, name: str) -> Path:
        """A list made on Windows has backslashes."""
        path = self.root / name
        return path if "\\" not in name or os.path.lexists(path) else self.root / name.replace("\\", "/")

    def add_error(self, row: int, name: str, error: BadImage) -> None:
        what = f"{shorten(name, 200)} {error.detail}" if name else "a path is empty"
        entry, found = (error.kind, f"{self.file}, line {self.lines[row]}: {what}."), self.errors.setdefault(row, [])
        if entry not in found:
            found.append(entry)

    def advice(self) -> str:
        is_missing = any(kind == "missing image" for found in self.errors.values() for kind, _ in found)
        root = f" Paths were taken from {self.root.absolute()}; data.root names another folder." if is_missing else ""
        return root + advice_on(self.errors)


def read_labelled(file: Path, settings: DataSettings, like: Layout | None) -> tuple[PairList, Layout]:
    """`like` is the layout of the training list, for a test or validation list."""
    trained = like.images if like and like.has_header else []
    table = open_list(file, settings, trained)
    images = image_columns(table, settings, trained)
    group = []
    if like and settings.group and table.find(settings.group) is None:
        say(f"{file} has no column {settings.group}, so only its images are compared with training's.")
    elif settings.group:
        group = [table.column(settings.group, "data.group")]
    if like:
        require(
            table.has_header == like.has_header, f"{file} must have a header if the training list has, and only then."
        )
        chosen = [table.column(name, "the training list") for name in like.targets]
        divisor = [table.column(like.divisor, "the training list")] if like.divisor else []
    elif not table.has_header and len(table.names) == 6 + (group == [6]) and images == [0, 1] and not settings.target:
        chosen, divisor = [2], [table.column(settings.divisor or "6", "data.divisor")]
    else:
        divisor = [table.column(settings.divisor, "data.divisor")] if settings.divisor else []
        named = [table.label(column) for column in table.columns(settings.target, "data.target")]
        each_alone = [replace(settings, target=name) for name in named] if len(named) > 1 else [settings]
        chosen = [choose_target(table, each, images + group + divisor) for each in each_alone]
    numeric = chosen + divisor
    names = [table.label(column) for column in numeric]
    layout = Layout(
        list(map(table.label, images)), names[: len(chosen)], names[-1] if divisor else None, table.has_header
    )
    described = ", ".join(layout.target_names())
    say(f"{file} ({table.layout}): images = {', '.join(layout.images)}; target = {described}.")

    sentinels = Sentinels.parse(settings.missing)
    others = [column for column in range(len(table.names)) if column not in images + numeric]
    dates = [] if like or settings.split == Order.shuffled else date_columns(table, others, sentinels)
    columns = read_columns(table, numeric, images + group + dates, settings, sentinels, (like or layout).decimal)
    layout.decimal = columns.decimal
    sentinels.require_no_others(names, columns.numbers)
    targets = columns.numbers[:, : len(chosen)]
    if layout.divisor:
        divisors = columns.numbers[:, -1]
        with np.errstate(all="ignore"):
            targets = targets / divisors[:, None]
        for row in np.flatnonzero((divisors == 0) | np.isinf(targets).any(axis=1)).tolist():
            message = f"{file}, line {columns.lines[row]}: the divisor, {layout.divisor}, is {divisors[row]:g}."
            columns.errors[row], targets[row] = [("zero divisor", message)], np.nan
    targets = np.where(np.isnan(targets).any(axis=1, keepdims=True), np.nan, targets)
    groups = columns.words[:, 2] if group else np.full(len(targets), "", object)
    cells = dict(zip(map(table.label, dates), columns.words[:, 2 + len(group) :].T, strict=True))
    dated = date_order(cells, np.arange(len(targets)), columns.decimal)
    paths, root = columns.words[:, :2], root_of(file, settings)
    return PairList(file, paths, root, columns.lines, columns.errors, targets, groups, dated), layout


def read_unlabelled(file: Path, settings: DataSettings, trained: list[str]) -> PairList:
    table = open_list(file, settings, trained)
    images = image_columns(table, settings, trained)
    say(f"{file} ({table.layout}): images = {', '.join(map(table.label, images))}.")
    columns = read_columns(table, [], images, settings, Sentinels())
    nothing = np.empty(0)
    return PairList(file, columns.words, root_of(file, settings), columns.lines, columns.errors, nothing, nothing)


def root_of(file: Path, settings: DataSettings) -> Path:
    root = Path(settings.root).expanduser() if settings.root else file.parent
    require(root.is_dir(), f"data.root={settings.root} is not a folder.")
    return root


def is_image_name(cell: str) -> bool:
    return cell.lower().endswith(EXTENSIONS) or cell.lower().removesuffix(".gz").endswith(ARRAY_EXTENSIONS)


def open_list(file: Path, settings: DataSettings, trained: list[str]) -> Table:
    named = (settings.images, settings.target, settings.divisor, settings.group)
    known = [*TARGET_NAMES, *trained, *(name for each in named for name in listed_names(each))]
    return open_table(file, settings, known, is_value=lambda cell: is_image_name(cell) or is_number(cell))


def image_columns(table: Table, settings: DataSettings, trained: list[str]) -> list[int]:
    """The first and the second image. Their order matters, so names from training win over positions."""
    if settings.images:
        found = table.columns(settings.images, "data.images")
    elif trained and table.has_header and any(plain(name) in map(plain, table.names) for name in trained):
        found = [table.column(name, "the training list") for name in trained]
    else:
        found = [c for c, cells in enumerate(table.sample()) if 2 * sum(map(is_image_name, cells)) > len(cells)]
    require(
        len(found) == 2,
        f"{table.path}: a pair needs two columns of image paths, not {len(found)}. Name them, as in "
        f"data.images=left,right. Its columns ({table.layout}): {listing(table.names, 30)}.",
    )
    return found
