"""The labels of a stack: arrays in the same file, or a table or a .npy file beside it, with a row for each cutout."""

import re
from pathlib import Path

from trainbook.common.console import listing, warn
from trainbook.common.data.array.fits import is_fits
from trainbook.common.data.array.stacks import Stack, load_small, shapes_in
from trainbook.common.data.array.tables import array_table, fits_table
from trainbook.common.data.files import entries, extension, stem
from trainbook.common.data.folders import SUBSET_NAMES
from trainbook.common.data.settings import listed_names
from trainbook.common.data.table.image_lists import LABEL_NAMES
from trainbook.common.data.table.tables import Table, open_table, plain
from trainbook.common.errors import UserError, require

from .config import CutoutSettings
from .finding import id_key, is_catalogue

# The words of a file's name that say what it holds, and not which cutouts it is about.
IMAGE_WORDS = {"x", "image", "images", "img", "imgs", "cutouts", "data", "stack"}
LABEL_WORDS = {*LABEL_NAMES, "classes", "targets", "catalog", "catalogue", "meta", "metadata"}
ID_NAME = re.compile(r".*(ids?|idx|index|names?)|row")


def labels_of(stack: Stack, settings: CutoutSettings, named: str | None) -> Table:
    """`named` is data.catalogue."""
    wanted = listed_names(settings.target or settings.label)
    likely = {plain(name) for name in wanted or LABEL_NAMES}
    own = own_table(stack, set() if named else likely)
    if own and not named and likely & set(map(plain, own.names)):
        return own
    files = [Path(named)] if named else files_beside(stack.path, wanted)
    if own and not files:
        return own
    require(
        len(files) == 1,
        f"{stack.path} has no labels of its own, and beside it they may be in: "
        f"{listing(file.name for file in files) or 'no file with a matching name'}. Name their table or .npy file "
        "with data.catalogue. A test set's must be named after it, as y_test.npy is after x_test.npy.",
    )
    table = open_labels(files[0], stack.path, settings, wanted)
    count = sum(1 for _ in table.rows())
    require(
        count == len(stack),
        f"{stack.path} has {len(stack):,} cutouts along its first axis, and {files[0]} ({table.layout}) has {count:,} "
        "rows. They are matched by their order, so the numbers must agree. See data.catalogue and data.header.",
    )
    require_same_order(table, own, count)
    return table


def require_same_order(table: Table, own: Table | None, count: int) -> None:
    """A table that was sorted after the stack was saved would give every cutout another's label."""

    def ids_in(each: Table) -> dict[str, list[str]]:
        columns = {name: column for column, name in enumerate(each.names) if ID_NAME.fullmatch(plain(name))}
        return {name: [id_key(row.cells[c]) for row in each.rows() if row.cells] for name, c in columns.items()}

    stacked = list(ids_in(own).values()) if own else []
    for name, ids in ids_in(table).items():
        orders = [*stacked, *(list(map(str, range(first, first + count))) for first in (0, 1))]
        require(
            ids in orders or all(sorted(ids) != sorted(order) for order in orders),
            f"Going by its column {name}, {table.path} is in another order than the stack. Sort it or, if its rows do "
            "match the cutouts, remove that column.",
        )


def own_table(stack: Stack, needed: set[str]) -> Table | None:
    arrays = {}
    for name in stack.columns():
        try:
            arrays[name] = load_small(stack.path, name)
        except UserError as error:  # pandas saves a column of IDs as pickled objects
            require(plain(name) not in needed, f"The labels, {name}, cannot be read: {error}")
            warn(f"The array {name} is not read: {error}")
    return array_table(stack.path, arrays, "arrays") if arrays else None


def files_beside(path: Path, wanted: list[str]) -> list[Path]:
    """Those that are named after the stack, or just `labels` or the like. One named after the wanted column wins."""
    own, asked = words(stem(path)) - IMAGE_WORDS, words(" ".join(wanted))
    is_a_part = any(word in SUBSET_NAMES or word.isdecimal() for word in own)

    def is_its(file: Path) -> bool:
        about = words(stem(file)) - IMAGE_WORDS - (LABEL_WORDS | asked) - own
        is_named = not about and (own <= words(stem(file)) or not (is_a_part or own & words(stem(file))))
        if is_named and extension(file) == ".npy":
            return len(shapes_in(file)[file.stem]) in (1, 2)
        return is_named and is_catalogue(file)

    files = [file for file in entries(path.parent) if file != path and file.is_file() and is_its(file)]
    return [file for file in files if asked and asked <= words(stem(file))] or files


def open_labels(file: Path, stack: Path, settings: CutoutSettings, wanted: list[str]) -> Table:
    require(file.is_file(), f"data.catalogue names {file}, which is not a file.")
    if extension(file) == ".npy":
        # The name must suit a test set's file too, so y_train.npy gives the column y.
        own = [word for word in re.findall(r"[^\W_]+", file.stem.lower()) if not words(word) <= words(stem(stack))]
        array = load_small(file, file.stem)
        require(array.ndim in (1, 2), f"{file} has the shape {array.shape}, and must have a row for each cutout.")
        return array_table(file, {"_".join(own) or "label": array}, "array")
    known = [*wanted, *listed_names(settings.group)]
    return (fits_table(file) if is_fits(file) else None) or open_table(file, settings, known, usual_names=LABEL_NAMES)


def words(name: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+|\d+", name.lower()))
