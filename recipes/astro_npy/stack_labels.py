"""The labels of a stack: arrays in the same file, or a table or a .npy file beside it, with a row for each cutout."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from trainbook.common.console import listing, say, warn
from trainbook.common.data.array.fits import is_fits
from trainbook.common.data.array.stacks import STACK_EXTENSIONS, Stack, load_small, shapes_in
from trainbook.common.data.array.tables import array_table, fits_table
from trainbook.common.data.files import entries, extension, stem
from trainbook.common.data.folders import SUBSET_NAMES, report_ignored
from trainbook.common.data.settings import listed_names
from trainbook.common.data.splits import Subset
from trainbook.common.data.table.image_lists import LABEL_NAMES
from trainbook.common.data.table.tables import Table, open_table, plain
from trainbook.common.errors import UserError, require

from .config import CutoutSettings
from .finding import id_key, is_catalogue

# The words of a file's name that say what it holds, and not which cutouts it is about.
IMAGE_WORDS = {"x", "image", "images", "img", "imgs", "cutouts", "data", "stack"}
LABEL_WORDS = {*LABEL_NAMES, "classes", "targets", "catalog", "catalogue", "meta", "metadata"}
ID_WORDS = {"id", "ids", "objid", "objids", "object", "names"}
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
    require_same_order(table, ids_of(stack, own), count, settings)
    return table


def require_same_order(table: Table, stacked: list[list[str]], count: int, settings: CutoutSettings) -> None:
    """A table that was sorted after the stack was saved would give every cutout another's label."""
    orders = [*stacked, *(list(map(str, range(first, first + count))) for first in (0, 1))]
    columns = {f"column {name}": ids for name, ids in ids_in(table).items()}
    for name, ids in (columns | {"unnamed first column": unnamed_index(table, settings)}).items():
        require(
            ids in orders or all(sorted(ids) != sorted(order) for order in orders),
            f"Going by its {name}, {table.path} is in another order than the stack. Sort it or, if its rows do "
            "match the cutouts, remove that column.",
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
                tables.append(array_table(file, {"id": load_small(file, file.stem)}, "array"))
    return [ids for table in tables for ids in ids_in(table).values()]


def unnamed_index(table: Table, settings: CutoutSettings) -> list[str]:
    """The row numbers that pandas and R write first, and that a Table leaves out."""
    if not table.has_header or not (table.separator or extension(table.path) == ".xlsx"):
        return []
    whole, lines = open_table(table.path, replace(settings, header=False)), {row.line for row in table.rows()}
    if len(whole.names) <= len(table.names):
        return []
    return [id_key(row.cells[0]) for row in whole.rows() if row.cells and row.line in lines]


def own_table(stack: Stack, needed: set[str]) -> Table | None:
    arrays = {}
    for name in stack.columns():
        try:
            arrays[name] = load_small(stack.path, name)
        except UserError as error:  # pandas saves a column of IDs as pickled objects
            require(plain(name) not in needed, f"The labels, {name}, cannot be read: {error}")
            warn(f"The array {name} is not read: {error}")
    return array_table(stack.path, arrays, "arrays") if arrays else None


def files_beside(path: Path, wanted: list[str], usual: set[str] = LABEL_WORDS) -> list[Path]:
    """Those that are named after the stack, or just `labels` or the like. One named after the wanted column wins."""
    own, asked = words(stem(path)) - IMAGE_WORDS, words(" ".join(wanted))
    is_a_part = any(word in SUBSET_NAMES or word.isdecimal() for word in own)

    def is_its(file: Path) -> bool:
        about = words(stem(file)) - IMAGE_WORDS - (usual | asked) - own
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


def subsets_named(name: str) -> set[Subset]:
    return {SUBSET_NAMES[word] for word in words(name) & set(SUBSET_NAMES)}


def given_stacks(data: Path, test_data: Path | None) -> tuple[Path, Path | None]:
    """For a folder of x_train.npy, x_test.npy and their labels, the two stacks. Anything else is returned as it is."""
    if not data.is_dir() or any(entry.is_dir() for entry in entries(data)):
        return data, test_data
    files = [file for file in entries(data) if extension(file) in STACK_EXTENSIONS and subsets_named(stem(file))]
    stacks = [file for file in files if any(len(shape) > 2 for shape in shapes_in(file).values())]
    train, test = ([file for file in stacks if subsets_named(stem(file)) == {s}] for s in (Subset.train, Subset.test))
    if len(train) != 1 or len(test) > 1:
        return data, test_data
    used = train if test_data else train + test
    say(f"{data} is a given split: {listing(file.name for file in used)}.")
    report_ignored([file for file in stacks if file not in used], data)
    return train[0], test_data or next(iter(test), None)


def warn_of_other_subsets(stack: Stack) -> None:
    """Keras keeps x_test in the same file as x_train."""
    others = [name for name, shape in stack.shapes.items() if len(shape) > 2 and name != stack.name]
    if held_out := [name for name in others if subsets_named(name) - {Subset.train}]:
        warn(
            f"Not read, in {stack.path}: {listing(held_out)}. To be scored on such an array after training, give this "
            f"file to evaluate, with data.image={held_out[0]} and the name of its labels."
        )
