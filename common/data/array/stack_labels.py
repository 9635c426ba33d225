"""The labels of a stack: arrays in the same file, or a table or a .npy file beside it, with a row for each image."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ...console import listing, warn
from ...errors import UserError, require
from ..file_finder import id_key
from ..files import entries, extension, stem
from ..folders import SUBSET_NAMES
from ..listing import NoTargets, Query
from ..settings import TableSettings, listed_names
from ..table.tables import Table, is_table, open_table, plain
from ..targets import LABEL_NAMES
from .stacks import Stack, load_small, shapes_in
from .tables import array_table

# The words of a file's name that say what it holds, and not which images it is about.
IMAGE_WORDS = {"x", "image", "images", "img", "imgs", "cutouts", "data", "stack"}
LABEL_WORDS = {*LABEL_NAMES, "classes", "targets", "catalog", "catalogue", "meta", "metadata"}
ID_WORDS = {"id", "ids", "objid", "objids", "object", "names"}
ID_NAME = re.compile(r".*(ids?|idx|index|names?)|row")


def labels_of(stack: Stack, query: Query, named: str | None) -> Table:
    """The table that has a row for each image of the stack. `named` is data.catalogue."""
    asked = listed_names(query.setting(query.target_setting))
    wanted = asked or (query.trained.targets if query.trained and query.trained.has_header else [])
    likely = set(map(plain, asked or [*wanted, *LABEL_NAMES]))
    own = own_table(stack, needed=set() if named else likely)
    if own and not named and likely & set(map(plain, own.names)):
        return own
    files = [Path(named)] if named else files_beside(stack.path, wanted)
    if own and not files:
        return own
    if len(files) != 1:
        advice = "Name their table or .npy file with data.catalogue. A test set's"
        raise (UserError if files else NoTargets)(
            f"{stack.path} has no labels of its own, and beside it they may be in: "
            f"{listing(file.name for file in files) or 'no file with a matching name'}. "
            f"{advice if hasattr(query.settings, 'catalogue') else 'Their one file'} must be named after the stack, "
            "as y_test.npy is after x_test.npy."
        )
    table = open_labels(files[0], stack.path, query)
    count = sum(1 for _ in table.rows())
    require(
        count == len(stack),
        f"{stack.path} has {len(stack):,} images along its first axis, and {files[0]} ({table.layout}) has {count:,} "
        "rows. They are matched by their order, so the numbers must agree. See data.header.",
    )
    require_same_order(table, ids_of(stack, own), count, query.settings)
    return table


def require_same_order(table: Table, stacked: list[list[str]], count: int, settings: TableSettings) -> None:
    """Stop if IDs or row numbers show that the table was sorted, which would give every image another's label."""
    orders = [*stacked, *(list(map(str, range(first, first + count))) for first in (0, 1))]
    columns = {f"column {name}": ids for name, ids in ids_in(table).items()}
    for name, ids in (columns | {"unnamed first column": unnamed_index(table, settings)}).items():
        require(
            ids in orders or all(sorted(ids) != sorted(order) for order in orders),
            f"Going by its {name}, {table.path} is in another order than the stack. Sort it or, if its rows do "
            "match the images, remove that column.",
        )


def ids_in(table: Table) -> dict[str, list[str]]:
    columns = {name: column for column, name in enumerate(table.names) if ID_NAME.fullmatch(plain(name))}
    return {name: [id_key(row.cells[c]) for row in table.rows() if row.cells] for name, c in columns.items()}


def ids_of(stack: Stack, own: Table | None) -> list[list[str]]:
    """Each array of IDs in the stack's file, or beside it, as ids.npy or train_ids.npy is."""
    tables = [own] if own else []
    for file in files_beside(stack.path, [], ID_WORDS):
        if extension(file) == ".npy" and words(file.stem) & ID_WORDS and shapes_in(file)[file.stem] == (len(stack),):
            with suppress(UserError):  # pickled, as pandas saves text
                tables.append(array_table(file, {"id": load_small(file, file.stem)}))
    return [ids for table in tables for ids in ids_in(table).values()]


def unnamed_index(table: Table, settings: TableSettings) -> list[str]:
    """The row numbers that pandas and R write first, and that a Table leaves out."""
    if not table.has_header or not (table.separator or extension(table.path) == ".xlsx"):
        return []
    whole = open_table(table.path, replace(settings, header=False))
    lines = {row.line for row in table.rows()}
    if len(whole.names) <= len(table.names):
        return []
    return [id_key(row.cells[0]) for row in whole.rows() if row.cells and row.line in lines]


def own_table(stack: Stack, needed: set[str]) -> Table | None:
    """The other arrays of the stack's file. One that cannot be read is left out, unless it is `needed`."""
    arrays = {}
    for name in stack.columns():
        try:
            arrays[name] = load_small(stack.path, name)
        except UserError as error:  # pandas saves a column of IDs as pickled objects
            require(plain(name) not in needed, f"The labels, {name}, cannot be read: {error}")
            warn(f"The array {name} is not read: {error}")
    return array_table(stack.path, arrays) if arrays else None


def files_beside(path: Path, wanted: list[str], usual: set[str] = LABEL_WORDS) -> list[Path]:
    """The files that are named after the stack, or just `labels` or the like. The wanted column's name wins."""
    own = words(stem(path)) - IMAGE_WORDS
    asked = words(" ".join(wanted))
    is_a_part = any(word in SUBSET_NAMES or word.isdecimal() for word in own)

    def is_its(file: Path) -> bool:
        about = words(stem(file)) - IMAGE_WORDS - (usual | asked) - own
        is_named = not about and (own <= words(stem(file)) or not (is_a_part or own & words(stem(file))))
        if is_named and extension(file) == ".npy":
            return len(shapes_in(file)[file.stem]) in (1, 2)
        return is_named and is_table(file)

    files = [file for file in entries(path.parent) if file != path and file.is_file() and is_its(file)]
    return [file for file in files if asked and asked <= words(stem(file))] or files


def open_labels(file: Path, stack: Path, query: Query) -> Table:
    require(file.is_file(), f"data.catalogue names {file}, which is not a file.")
    if extension(file) == ".npy":
        # The name must suit a test set's file too, so y_train.npy gives the column y.
        own = [word for word in re.findall(r"[^\W_]+", file.stem.lower()) if not words(word) <= words(stem(stack))]
        array = load_small(file, file.stem)
        require(array.ndim in (1, 2), f"{file} has the shape {array.shape}, and must have a row for each image.")
        return array_table(file, {"_".join(own) or "label": array})
    return open_table(file, query.settings, query.known_names(), usual_names=LABEL_NAMES)


def words(name: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+|\d+", name.lower()))
