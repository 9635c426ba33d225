"""The user's table to checked rows of numbers and words, and the training rows to the design that encodes them."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from trainbook.common.console import counted, listing, say, warn
from trainbook.common.data.dataset import Input, Labelled, Lazy, Rows
from trainbook.common.data.files import fingerprint
from trainbook.common.data.settings import Order, listed_names
from trainbook.common.data.splits import Split, Subset
from trainbook.common.data.table.copies import copy_groups
from trainbook.common.data.table.dates import DateOrder, date_columns, date_order
from trainbook.common.data.table.sentinels import Sentinels
from trainbook.common.data.table.tables import Table, open_table, plain
from trainbook.common.data.table.targets import TARGET_NAMES, Sources, table_subsets
from trainbook.common.errors import require

from .cells import Cells
from .config import Config, Errors
from .design import Category, Design, Features, Number
from .equation import collinearity_notices
from .filling import Filler, rows_to_learn_from
from .layout import Layout, find_columns, open_like, table_of
from .leakage import leakage_notices
from .roles import NO_TARGET, Roles, assign_roles, describe, find_products, is_identifier, leave_out_useless
from .uncertainty import Uncertainty, kind_of_errors
from .whitening import Whitening

ROWS_TO_FIND_LEAKS = 5000


@dataclass(kw_only=True)
class TableRows(Rows):
    targets: np.ndarray
    copies: np.ndarray
    numeric: list[str]  # the names of the columns of inputs.numbers
    worded: list[str]  # and of inputs.words
    logged: list[str]  # the columns of model.log
    literal: list[str]  # those of data.literal
    products: list[list[str]]
    weight_column: str | None
    clusters: np.ndarray  # equal where data.group is
    layout: Layout
    left_out: dict[str, str]  # column -> why
    leaks: list[str]  # notices of features that give the target away
    drawn_from: np.ndarray  # the rows with a target, even if they have a typo in a feature
    dated: DateOrder | None  # their order in time, if the table is in date order and the split may follow it
    series: DateOrder | None  # their order whatever the split: by date, or the file's with data.split=ordered


def read(config: Config, data: Path, test_data: Path | None) -> TableRows:
    settings, paths, sentinels = config.data, table_subsets(data, test_data), Sentinels.parse(config.data.missing)
    require(
        Subset.validation not in paths, f"This recipe has no validation split. Move it out of {data}, or into train."
    )
    named = [settings.target, settings.features, settings.drop, settings.categorical, settings.numeric]
    named += [settings.weights, settings.group, settings.literal, config.model.log]
    known_names = [*TARGET_NAMES, *(name for setting in named for name in listed_names(setting))]
    table = open_table(paths[Subset.train], settings, known_names)
    roles = assign_roles(table, config)
    target = table.label(roles.target)
    say(f"{table.path} ({table.layout}): target = {target}.")

    # The split looks at every column but the identifiers, so that the choice of features cannot redraw it.
    compared = [c for c in range(len(table.names)) if c == roles.target or not is_identifier(table.label(c))]
    roles.dates = date_columns(table, [c for c in compared if c != roles.target], sentinels)
    cells = Cells.read(table, roles, settings, sentinels, compared=compared)
    drawn_from = np.flatnonzero(cells.keys[:, compared.index(roles.target)])
    dated = date_order(cells.dates, drawn_from, cells.decimal)
    cells.dates.clear()  # they may take more memory than the rest of the table

    usable = np.flatnonzero(~np.isnan(cells.targets))
    require(
        len(usable) > 1 and np.ptp(cells.targets[usable]) > 0,
        f"{table.path}: the target, {target!r}, has fewer than two different values, so there is nothing to fit.",
    )
    leave_out_useless(table, roles, cells.inputs, usable, config)
    for column in filter(cells.marks.__contains__, roles.worded):
        name = table.label(column)
        say(f"Taken as missing in {name}: {listing(cells.marks[column])}. For real values, set data.literal={name}.")
    products = find_products(table, roles, config.model.products)
    layout = Layout.of(table, roles.target, roles.numeric + roles.worded, cells.decimal)
    numeric, worded = list(map(table.label, roles.numeric)), list(map(table.label, roles.worded))
    sizes = [len(cells.targets)]
    if Subset.test in paths:
        test_table = open_like(paths[Subset.test], [target, *numeric, *worded], layout, settings)
        append_test_rows(cells, test_table, table, roles, compared, config)
        sizes.append(len(cells.targets) - sizes[0])

    sentinels.require_no_others([target, *numeric], np.column_stack([cells.targets, cells.inputs.numbers]))
    describe(table, roles, products, len(cells.targets), config)
    config.resolve(len(usable))
    some, sources = some_rows(usable, ROWS_TO_FIND_LEAKS), Sources(paths, sizes, data)
    leaks = leakage_notices(target, cells.targets[some], numeric, worded, cells.inputs[some])
    for leak in leaks:
        warn(leak)
    return TableRows(
        inputs=cells.inputs,
        names=Lazy(sources.name_of, sum(sizes)),
        targets=cells.targets,
        target_name=target,
        given=np.repeat(np.array([Subset.train, Subset.test][: len(sizes)], np.int8), sizes),
        unusable=cells.unusable(settings.incomplete),
        fingerprint=fingerprint((subset.name, path) for subset, path in paths.items()),
        copies=copy_groups(cells.keys),
        example=sources.example(),
        write_examples=partial(copy_example, sources.example()),
        numeric=numeric,
        worded=worded,
        logged=list(map(table.label, roles.logged)),
        literal=list(map(table.label, roles.literal)),
        products=products,
        weight_column=table.label(roles.weights[0]) if roles.weights else None,
        clusters=cells.clusters(settings.exact_categories),
        layout=layout,
        left_out=roles.left_out,
        leaks=leaks,
        drawn_from=drawn_from,
        dated=dated if settings.split == Order.auto and Subset.test not in paths else None,
        series=dated or (DateOrder("the file", drawn_from) if settings.split == Order.ordered else None),
    )


def append_test_rows(
    cells: Cells, test: Table, table: Table, roles: Roles, compared: list[int], config: Config
) -> None:
    """The test table needs the target and the features. Its other columns only help to find copies and groups."""
    names, needed = list(map(plain, test.names)), [roles.target, *roles.numeric, *roles.worded]
    place = {c: names.index(name) for c in compared + roles.group if (name := plain(table.label(c))) in names}
    place |= zip(needed, find_columns(test, list(map(table.label, needed))), strict=True)

    def there(columns: list[int]) -> list[int]:
        return [place[column] for column in columns if column in place]

    its_roles = Roles(place[roles.target], there(roles.numeric), there(roles.worded), group=there(roles.group))
    its_roles.logged = there([column for column in roles.numeric if column in roles.logged])
    its_roles.literal = there(roles.literal)
    cells.keys = cells.keys[:, [column in place for column in compared]]
    cells.append(
        Cells.read(test, its_roles, config.data, Sentinels.parse(config.data.missing), cells.decimal, there(compared))
    )


def prepare(rows: TableRows, split: Split, outputs: int, config: Config) -> Design:
    """Learn from the training rows how to scale, encode, fill and whiten the features, and how sure the fit is."""
    inputs, train, model = rows.inputs, split.train, config.model
    numbers = [
        Number.fit(name, inputs.numbers[train, place], name in rows.logged) for place, name in enumerate(rows.numeric)
    ]
    categories = [
        Category.fit(
            name,
            inputs.words[train, place],
            exact=config.data.exact_categories,
            has_reference=model.intercept or place > 0,  # without an intercept, the first keeps all its levels, as in R
            literal=name in rows.literal,
        )
        for place, name in enumerate(rows.worded)
    ]
    design = Design(
        rows.layout,
        numbers,
        categories,
        model.degree,
        model.intercept,
        config.data.missing,
        rows.products,
        rows.target_name in rows.logged,
        rows.weight_column,
    )
    nothing_varies = "No feature varies over the training rows. Add rows, or set data.test_fraction=0."
    require(design.term_names, nothing_varies)
    if numbers:
        some = some_rows(train, rows_to_learn_from(len(design.term_names)))
        main_terms, response = design.main_terms(inputs[some]), design.response(rows.targets[some])
        design.filler = Filler.fit(main_terms, response, len(numbers) * model.degree)
    terms, row_weights = design.terms(inputs[train]), inputs.weights[train]
    design.whitening = Whitening(terms, row_weights, model.intercept)
    require(len(design.whitening.kept), nothing_varies)

    times = None
    if rows.series and model.errors == Errors.auto:
        times = np.zeros(len(inputs), np.int64)
        times[rows.series.rows] = np.arange(len(rows.series.rows))
    design.uncertainty = Uncertainty.estimate(
        terms,
        y=design.response(rows.targets[train]),
        row_weights=row_weights,
        whitening=design.whitening,
        kind=kind_of_errors(config),
        clusters=rows.clusters[train],
        is_filled=np.isnan(inputs.numbers).any(axis=1)[train],
        times=None if times is None else times[train],
    )

    if len(split.test):
        for notice in collinearity_notices(design.term_names, design.whitening, len(train)):
            warn(f"In the scored fit: {notice}")
    report_doubts(design, inputs[train], "the training rows")
    report_doubts(design, inputs[split.test], "the test rows")
    return design


def read_inputs(source: Path | Sequence[Any], design: Design, task: Any, config: Config) -> Iterator[Input]:
    require(
        design.uncertainty or not config.interval,
        "This run has no prediction intervals: it is from release 0.1.0, or it had too few rows. Train again.",
    )
    settings, count = config.data, len(design.numbers)
    weight_column = [design.weight_column] if design.weight_column and config.interval else []
    wanted = design.columns + weight_column
    if isinstance(source, Path):
        table = open_like(source, wanted, design.layout, settings)
    else:
        table, settings = table_of(source, wanted, design.layout), replace(settings, decimal="point")
    found = find_columns(table, wanted)
    roles = Roles(NO_TARGET, found[:count], found[count : len(design.columns)], weights=found[len(design.columns) :])
    roles.logged = [column for column, number in zip(roles.numeric, design.numbers, strict=True) if number.log]
    roles.literal = design.literal_columns(roles.worded)
    cells = Cells.read(table, roles, settings, design.sentinels(settings.missing), design.layout.decimal)
    report_doubts(design, cells.inputs[np.delete(np.arange(len(cells.inputs)), list(cells.errors))], "these rows")
    for row in range(len(cells.inputs)):
        yield Input(str(row + 1), None if row in cells.errors else cells.inputs[row])


def read_labels(source: Path, design: Design, config: Config) -> Labelled:
    """For `evaluate`. Unlike `read`, this decides nothing from the table."""
    settings, layout, count = config.data, design.layout, len(design.numbers)
    # A position was one in the training table, so there the name counts.
    target = layout.target if not settings.target or settings.target.isdecimal() else settings.target
    table = open_like(source, design.columns, layout, settings)
    *features, target_column = find_columns(table, [*design.columns, target])
    say(f"{table.path} ({table.layout}): target = {table.label(target_column)}.")

    group = table.find(settings.group, by_position=False) if settings.group else None
    require(group is not None or not settings.group, f"{source} has no column named as data.group={settings.group}.")
    roles = Roles(target_column, features[:count], features[count:], group=[] if group is None else [group])
    roles.literal = design.literal_columns(roles.worded)
    sentinels = design.sentinels(settings.missing)
    cells = Cells.read(table, roles, settings, sentinels, layout.decimal)
    sentinels.require_no_others([target], cells.targets[:, None])
    names = [str(row) for row in range(1, len(cells.targets) + 1)]
    groupings = [cells.clusters(settings.exact_categories)]
    return Labelled(names, cells.targets, target, cells.unusable(settings.incomplete), groupings)


def report_doubts(design: Design, inputs: Features, rows: str) -> None:
    """Say where these rows go beyond what the design was made from."""
    missing, far = [], []
    for number, values in zip(design.numbers, inputs.numbers.T, strict=True):
        if count := np.isnan(values).sum():
            missing.append(f"{number.name} ({count:,})")
        if count := (np.abs(number.x(values) - number.centre) > 5 * number.scale).sum():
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
