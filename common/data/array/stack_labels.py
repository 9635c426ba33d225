"""The labels of a stack: arrays in the same file, or a table or a .npy file beside it, with a row for each image."""

import math
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...console import listing, warn
from ...errors import UserError, require
from ..file_finder import id_key
from ..files import entries, extension, stem
from ..folders import SUBSET_NAMES
from ..listing import NoTargets, Query
from ..settings import listed_names
from ..table.tables import Table, is_table, open_table, plain, typed_table
from ..table.typed import Typed
from ..targets import LABEL_NAMES
from .stacks import Stack, load_small, shapes_in

# The words of a file's name that say what it holds, and not which images it is about.
IMAGE_WORDS = {"x", "image", "images", "img", "imgs", "cutouts", "data", "stack"}
LABEL_WORDS = {*LABEL_NAMES, "classes", "targets", "catalog", "catalogue", "meta", "metadata"}
ID_WORDS = {"id", "ids", "objid", "objids", "object", "names"}
ID_NAME = re.compile(r".*(ids?|idx|index|names?)|row")


def labels_of(stack: Stack, query: Query, catalogue: str | None) -> Table:
    """data.catalogue; else the stack's own arrays, if they have the labels' name; else the file named after it."""
    asked = listed_names(query.setting(query.target_setting))
    wanted = asked or (query.trained.targets if query.trained and query.trained.has_header else [])
    likely = set() if catalogue else set(map(plain, asked or [*wanted, *LABEL_NAMES]))
    own = _own_arrays(stack, needed=likely)
    if own and likely & set(map(plain, own.names)):
        return own
    files = [Path(catalogue)] if catalogue else _label_files(stack.path, words(" ".join(wanted)))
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
    table = _open_labels(files[0], stack.path, query)
    count = sum(1 for _ in table.rows())
    require(
        count == len(stack),
        f"{stack.path} has {len(stack):,} images along its first axis, and {files[0]} ({table.layout}) has {count:,} "
        "rows. They are matched by their order, so the numbers must agree. See data.header.",
    )
    _require_same_order(table, stack, own, query)
    return table


def array_table(path: Path, arrays: dict[str, np.ndarray]) -> Table:
    """Arrays of one length as a table, so that they are read by the same rules as a CSV file's columns."""
    columns: dict[str, np.ndarray] = {}
    for name, array in arrays.items():
        if array.dtype.names:
            columns |= {field: array[field] for field in array.dtype.names}
        elif array.ndim == 1 or 1 in array.shape:  # a MATLAB column has the shape (1, n)
            columns[name] = array.ravel()
        elif array.dtype.kind in "buif" and np.isin(array, (0, 1)).all() and (array.sum(axis=1) == 1).all():
            columns[name] = array.argmax(axis=1)  # one-hot classes
        else:
            columns |= {f"{name}_{place}": column for place, column in enumerate(array.T)}
    return typed_table(path, Typed.of_arrays(columns), "arrays")


def words(name: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+|\d+", name.lower()))


def _own_arrays(stack: Stack, needed: set[str]) -> Table | None:
    """The other arrays of the stack's file. One that cannot be read is left out, unless it is `needed`."""
    arrays = {}
    for name in stack.columns():
        try:
            arrays[name] = load_small(stack.path, name)
        except UserError as error:  # pandas saves a column of IDs as pickled objects
            require(plain(name) not in needed, f"The labels cannot be read: {error}")
            warn(f"An array is not read: {error}")
    return array_table(stack.path, arrays) if arrays else None


def _named_after(stack: Path, kind: set[str]) -> list[Path]:
    """The files whose names are the stack's, but for words of this `kind`.

    A name of such words alone counts too, unless the stack is one part of a set, as x_test.npy and x_2.npy are.
    """
    own = words(stem(stack)) - IMAGE_WORDS
    ignored = IMAGE_WORDS | (kind - own)
    is_a_part = any(word in SUBSET_NAMES or word.isdecimal() for word in own)
    accepted = [own] if is_a_part else [own, set()]
    files = (file for file in entries(stack.parent) if file != stack and file.is_file())
    return [file for file in files if words(stem(file)) - ignored in accepted]


def _label_files(stack: Path, wanted: set[str]) -> list[Path]:
    """Those that may hold the stack's labels. One with the wanted column's name wins."""
    files = [
        file
        for file in _named_after(stack, LABEL_WORDS | wanted)
        if (len(shapes_in(file)[file.stem]) in (1, 2) if extension(file) == ".npy" else is_table(file))
    ]
    return [file for file in files if wanted and wanted <= words(stem(file))] or files


def _open_labels(file: Path, stack: Path, query: Query) -> Table:
    require(file.is_file(), f"data.catalogue names {file}, which is not a file.")
    if extension(file) != ".npy":
        return open_table(file, query.settings, query.known_names(), usual_names=LABEL_NAMES)
    # The name must suit a test set's file too, so y_train.npy gives the column y.
    own = [word for word in re.findall(r"[^\W_]+", file.stem.lower()) if not words(word) <= words(stem(stack))]
    array = load_small(file, file.stem)
    require(array.ndim in (1, 2), f"{file} has the shape {array.shape}, and must have a row for each image.")
    return array_table(file, {"_".join(own) or "label": array})


def _require_same_order(table: Table, stack: Stack, own: Table | None, query: Query) -> None:
    """Stop if IDs or row numbers show that the table was sorted, which would give every image another's label."""
    orders = [list(map(str, range(first, first + len(stack)))) for first in (0, 1)]
    orders += _ids_in(own).values() if own else []
    for file in _named_after(stack.path, ID_WORDS):
        with suppress(UserError):  # pickled, as pandas saves text
            is_ids = extension(file) == ".npy" and words(file.stem) & ID_WORDS
            if is_ids and math.prod(shapes_in(file)[file.stem]) == len(stack):
                orders += _ids_in(array_table(file, {"id": load_small(file, file.stem).ravel()})).values()
    for name, ids in (_ids_in(table) | {"unnamed first column": _unnamed_index(table, query)}).items():
        require(
            ids in orders or sorted(ids) not in map(sorted, orders),
            f"Going by its {name}, {table.path} is in another order than the stack. Sort it or, if its rows do "
            "match the images, remove that column.",
        )


def _ids_in(table: Table) -> dict[str, list[str]]:
    return {
        f"column {name}": [id_key(row.cells[column]) for row in table.rows() if row.cells]
        for column, name in enumerate(table.names)
        if ID_NAME.fullmatch(plain(name))
    }


def _unnamed_index(table: Table, query: Query) -> list[str]:
    """The row numbers that pandas and R write first, and that a Table leaves out."""
    if not table.has_header or not (table.separator or extension(table.path) == ".xlsx"):
        return []
    whole = open_table(table.path, replace(query.settings, header=False))
    lines = {row.line for row in table.rows()}
    if len(whole.names) <= len(table.names):
        return []
    return [id_key(row.cells[0]) for row in whole.rows() if row.cells and row.line in lines]
