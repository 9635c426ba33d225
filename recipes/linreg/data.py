"""The user's table to checked rows of numbers and words, and the training rows to the design that encodes them."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from trainbook.common.console import counted, listing, say, warn
from trainbook.common.data.dataset import Input, Lazy, Rows
from trainbook.common.data.files import fingerprint
from trainbook.common.data.row_errors import stop_or_skip
from trainbook.common.data.settings import Order, listed_names
from trainbook.common.data.splits import Split, Subset
from trainbook.common.data.table.columns import read_columns
from trainbook.common.data.table.copies import copy_groups
from trainbook.common.data.table.dates import DateOrder, date_columns, date_order
from trainbook.common.data.table.sentinels import Sentinels
from trainbook.common.data.table.tables import open_table, plain
from trainbook.common.data.table.targets import TARGET_NAMES, Sources, table_subsets
from trainbook.common.errors import require

from .config import Config
from .design import Category, Design, Features, Number
from .equation import collinearity_notices
from .filling import Filler, rows_to_learn_from
from .layout import Layout, find_columns, open_like, table_of
from .leakage import leakage_notices
from .roles import assign_roles, describe, is_identifier, leave_out_useless
from .whitening import Whitening

ROWS_TO_FIND_LEAKS = 5000
TYPO_ADVICE = " For a column, there are data.categorical and data.drop; for a word that means missing, data.missing."


@dataclass(kw_only=True)
class TableRows(Rows):
    targets: np.ndarray
    copies: np.ndarray
    numeric: list[str]  # the names of the columns of inputs.numbers
    worded: list[str]  # and of inputs.words
    layout: Layout
    left_out: dict[str, str]  # column -> why
    leaks: list[str]  # notices of features that give the target away
    drawn_from: np.ndarray  # the rows with a target, even if they have a typo in a feature
    dated: DateOrder | None  # their order in time, if the table is in date order


def read(config: Config, data: Path, test_data: Path | None) -> TableRows:
    settings, paths, sentinels = config.data, table_subsets(data, test_data), Sentinels.parse(config.data.missing)
    require(
        Subset.validation not in paths, f"This recipe has no validation split. Move it out of {data}, or into train."
    )
    named = (settings.target, settings.features, settings.drop, settings.categorical, settings.numeric)
    known_names = [*TARGET_NAMES, *(name for setting in named for name in listed_names(setting))]
    table = open_table(paths[Subset.train], settings, known_names)
    roles = assign_roles(table, settings)
    target = table.label(roles.target)
    say(f"{table.path} ({table.layout}): target = {target}.")

    # The split looks at every column but the identifiers, so that the choice of features cannot redraw it.
    compared = [c for c in range(len(table.names)) if c == roles.target or not is_identifier(table.label(c))]
    is_drawn = settings.split == Order.auto and Subset.test not in paths
    dates = date_columns(table, [c for c in compared if c != roles.target], sentinels) if is_drawn else []
    columns = read_columns(
        table, [roles.target, *roles.numeric], roles.worded + dates, settings, sentinels, compared=compared
    )
    drawn_from = np.flatnonzero(columns.keys[:, compared.index(roles.target)])
    date_cells = {table.label(c): columns.words[:, place] for place, c in enumerate(dates, len(roles.worded))}
    dated = date_order(date_cells, drawn_from, columns.decimal)
    columns.words = columns.words[:, : len(roles.worded)].copy()
    del date_cells  # they may take more memory than the rest of the table

    unusable = stop_or_skip(columns.errors, settings, TYPO_ADVICE)
    usable = np.flatnonzero(~np.isnan(columns.numbers[:, 0]))
    require(
        len(usable) > 1 and np.ptp(columns.numbers[usable, 0]) > 0,
        f"{table.path}: the target, {target!r}, has fewer than two different values, so there is nothing to fit.",
    )
    leave_out_useless(table, roles, columns, usable, config)
    layout = Layout.of(table, roles.target, roles.numeric + roles.worded, columns.decimal)
    numeric, worded = list(map(table.label, roles.numeric)), list(map(table.label, roles.worded))
    numbers, words, keys, sizes = columns.numbers, columns.words, columns.keys, [len(columns.lines)]

    if Subset.test in paths:
        wanted = [target, *numeric, *worded]
        test_table = open_like(paths[Subset.test], wanted, layout, settings)
        found, theirs = find_columns(test_table, wanted), list(map(plain, test_table.names))
        ours = [plain(table.label(column)) for column in compared]
        matching = {place: theirs.index(name) for place, name in enumerate(ours) if name in theirs}
        by_kind = found[: 1 + len(numeric)], found[1 + len(numeric) :]
        test = read_columns(test_table, *by_kind, settings, sentinels, layout.decimal, list(matching.values()))
        unusable |= {sizes[0] + row: why for row, why in stop_or_skip(test.errors, settings, TYPO_ADVICE).items()}
        numbers, words = np.vstack([numbers, test.numbers]), np.vstack([words, test.words])
        keys, sizes = np.vstack([keys[:, list(matching)], test.keys]), [*sizes, len(test.lines)]

    sentinels.require_no_others([target, *numeric], numbers)
    describe(table, roles, len(numbers), config)
    config.resolve(len(usable))
    inputs, targets, sources = Features(numbers[:, 1:], words), numbers[:, 0], Sources(paths, sizes, data)
    some = some_rows(usable, ROWS_TO_FIND_LEAKS)
    leaks = leakage_notices(target, targets[some], numeric, worded, inputs[some])
    for leak in leaks:
        warn(leak)
    return TableRows(
        inputs=inputs,
        names=Lazy(sources.name_of, len(targets)),
        targets=targets,
        target_name=target,
        given=np.repeat(np.array([Subset.train, Subset.test][: len(sizes)], np.int8), sizes),
        unusable=dict.fromkeys(np.flatnonzero(np.isnan(targets)).tolist(), "no target") | unusable,
        fingerprint=fingerprint((subset.name, path) for subset, path in paths.items()),
        copies=copy_groups(keys),
        example=sources.example(),
        write_examples=partial(copy_example, sources.example()),
        numeric=numeric,
        worded=worded,
        layout=layout,
        left_out=roles.left_out,
        leaks=leaks,
        drawn_from=drawn_from,
        dated=dated,
    )


def prepare(rows: TableRows, split: Split, outputs: int, config: Config) -> Design:
    """Learn from the training rows how to scale, encode, fill and whiten the features."""
    inputs, train, model = rows.inputs, split.train, config.model
    numbers = [Number.fit(name, inputs.numbers[train, place]) for place, name in enumerate(rows.numeric)]
    categories = [
        # Without an intercept, the first category keeps all its levels, as in R.
        Category.fit(name, inputs.words[train, place], config.data.exact_categories, model.intercept or place > 0)
        for place, name in enumerate(rows.worded)
    ]
    design = Design(rows.layout, numbers, categories, model.degree, model.intercept, config.data.missing)
    nothing_varies = "No feature varies over the training rows. Add rows, or set data.test_fraction=0."
    require(design.term_names, nothing_varies)
    if numbers:
        some = some_rows(train, rows_to_learn_from(len(design.term_names)))
        design.filler = Filler.fit(design.unfilled_terms(inputs[some]), rows.targets[some], len(numbers) * model.degree)
    design.whitening = Whitening(design.terms(inputs[train]), model.intercept)
    require(len(design.whitening.kept), nothing_varies)

    if len(split.test):
        for notice in collinearity_notices(design.term_names, design.whitening, len(train)):
            warn(f"In the scored fit: {notice}")
    report_doubts(design, inputs[train], "the training rows")
    report_doubts(design, inputs[split.test], "the test rows")
    return design


def read_inputs(source: Path | Sequence[Any], design: Design, task: Any, config: Config) -> Iterator[Input]:
    settings, count = config.data, len(design.numbers)
    wanted = [each.name for each in design.numbers] + [each.name for each in design.categories]
    if isinstance(source, Path):
        table = open_like(source, wanted, design.layout, settings)
    else:
        table, settings = table_of(source, wanted, design.layout), replace(settings, decimal="point")
    sentinels = Sentinels.parse(design.missing)
    sentinels.add(Sentinels.parse(settings.missing))
    found = find_columns(table, wanted)
    columns = read_columns(table, found[:count], found[count:], settings, sentinels, design.layout.decimal)
    unusable, inputs = stop_or_skip(columns.errors, settings), Features(columns.numbers, columns.words)
    report_doubts(design, inputs[np.delete(np.arange(len(inputs)), list(unusable))], "these rows")
    for row in range(len(inputs)):
        yield Input(str(row + 1), None if row in unusable else inputs[row])


def report_doubts(design: Design, inputs: Features, rows: str) -> None:
    """Say where these rows go beyond what the design was made from."""
    missing, far = [], []
    for number, values in zip(design.numbers, inputs.numbers.T, strict=True):
        if count := np.isnan(values).sum():
            missing.append(f"{number.name} ({count:,})")
        if count := (np.abs(values - number.centre) > 5 * number.scale).sum():
            far.append(f"{number.name} ({count:,})")
    if missing:
        how = "are estimated from the other features" if design.filler else "take the training median"
        say(f"Missing values in {rows} {how}: {listing(missing, 30)}.")
    if far:
        warn(f"Values in {rows} lie far outside the training range, so check their units: {listing(far, 30)}.")
    for category, cells in zip(design.categories, inputs.words.T, strict=True):
        if len(unseen := cells[category.codes(cells) < 0]):
            warn(
                f"{counted(len(unseen), 'value')} of {category.name} in {rows} never occurred in training "
                f"({listing(map(repr, dict.fromkeys(unseen)), 5)}). Each counts as the average category."
            )


def some_rows(rows: np.ndarray, most: int) -> np.ndarray:
    return rows if len(rows) <= most else np.random.default_rng(0).choice(rows, most, replace=False)


def copy_example(table: Path, folder: Path, rows: np.ndarray) -> Path:
    """Only the sample comes here, and it is small enough to keep whole."""
    return Path(shutil.copyfile(table, folder / "examples.csv"))
