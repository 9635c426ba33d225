"""The user's table to checked rows of numbers and words, and the training rows to the design that encodes them."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trainbook.common.console import counted, listing, say, warn
from trainbook.common.data.dataset import Input, Lazy, Rows
from trainbook.common.data.files import fingerprint
from trainbook.common.data.row_errors import stop_or_skip
from trainbook.common.data.settings import Order, listed_names
from trainbook.common.data.splits import Split, Subset
from trainbook.common.data.table.columns import Columns, read_columns
from trainbook.common.data.table.copies import copy_groups
from trainbook.common.data.table.dates import DateOrder, date_columns, date_order
from trainbook.common.data.table.sentinels import Sentinels
from trainbook.common.data.table.tables import Table, open_table, plain
from trainbook.common.data.table.targets import TARGET_NAMES, Sources, table_subsets
from trainbook.common.errors import require

from .config import Config, Incomplete
from .design import MISSING_LEVEL, Category, Design, Features, Number, level_key
from .equation import collinearity_notices
from .filling import Filler, rows_to_learn_from
from .layout import Layout, find_columns, open_like, table_of
from .leakage import leakage_notices
from .roles import assign_roles, describe, find_products, is_identifier, leave_out_useless
from .uncertainty import Uncertainty, kind_of_errors
from .whitening import Whitening

ROWS_TO_FIND_LEAKS = 5000
TYPO_ADVICE = " For a column, there are data.categorical and data.drop; for a word that means missing, data.missing."


@dataclass(kw_only=True)
class TableRows(Rows):
    targets: np.ndarray
    copies: np.ndarray
    numeric: list[str]  # the names of the columns of inputs.numbers
    worded: list[str]  # and of inputs.words
    logged: list[str]  # the columns of model.log
    products: list[list[str]]
    weight_column: str | None
    clusters: np.ndarray  # equal where data.group is. A row without a group is alone in its cluster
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
    named = [settings.target, settings.features, settings.drop, settings.categorical, settings.numeric]
    named += [settings.weights, settings.group, config.model.log]
    known_names = [*TARGET_NAMES, *(name for setting in named for name in listed_names(setting))]
    table = open_table(paths[Subset.train], settings, known_names)
    roles = assign_roles(table, settings)
    target = table.label(roles.target)
    say(f"{table.path} ({table.layout}): target = {target}.")

    # The split looks at every column but the identifiers, so that the choice of features cannot redraw it.
    compared = [c for c in range(len(table.names)) if c == roles.target or not is_identifier(table.label(c))]
    may_go_by_date = settings.split == Order.auto and Subset.test not in paths and not roles.group
    dates = date_columns(table, [c for c in compared if c != roles.target], sentinels) if may_go_by_date else []
    as_numbers, as_words = [roles.target, *roles.numeric, *roles.weights], roles.worded + roles.group + dates
    columns = read_columns(table, as_numbers, as_words, settings, sentinels, compared=compared)
    logged = list(map(table.label, table.columns(config.model.log, "model.log")))
    check_signs(table, columns, list(map(table.label, as_numbers)), logged, list(map(table.label, roles.weights)))
    drawn_from = np.flatnonzero(columns.keys[:, compared.index(roles.target)])
    dated = date_order(
        {table.label(c): columns.words[:, as_words.index(c)] for c in dates}, drawn_from, columns.decimal
    )
    weights = columns.numbers[:, -1].copy() if roles.weights else np.ones(len(columns.lines))
    groups = columns.words[:, -1].copy() if roles.group else np.full(len(columns.lines), "", object)
    columns.numbers = columns.numbers[:, : 1 + len(roles.numeric)]
    columns.words = columns.words[:, : len(roles.worded)].copy()  # which frees the dates' cells

    unusable = stop_or_skip(columns.errors, settings, TYPO_ADVICE)
    usable = np.flatnonzero(~np.isnan(columns.numbers[:, 0]))
    require(
        len(usable) > 1 and np.ptp(columns.numbers[usable, 0]) > 0,
        f"{table.path}: the target, {target!r}, has fewer than two different values, so there is nothing to fit.",
    )
    leave_out_useless(table, roles, columns, usable, config)
    layout = Layout.of(table, roles.target, roles.numeric + roles.worded, columns.decimal)
    numeric, worded = list(map(table.label, roles.numeric)), list(map(table.label, roles.worded))
    not_numbers = [name for name in logged if name not in [target, *numeric]]
    require(not not_numbers, f"model.log takes the target and numeric features, and not {listing(not_numbers)}.")
    products = find_products(table, roles, config.model.products)
    numbers, words, keys, sizes = columns.numbers, columns.words, columns.keys, [len(columns.lines)]

    if Subset.test in paths:
        wanted = [target, *numeric, *worded]
        test_table = open_like(paths[Subset.test], wanted, layout, settings)
        found, theirs = find_columns(test_table, wanted), list(map(plain, test_table.names))
        ours = [plain(table.label(column)) for column in compared]
        matching = {place: theirs.index(name) for place, name in enumerate(ours) if name in theirs}
        its_group = [theirs.index(name) for c in roles.group if (name := plain(table.label(c))) in theirs]
        by_kind = found[: 1 + len(numeric)], found[1 + len(numeric) :] + its_group
        test = read_columns(test_table, *by_kind, settings, sentinels, layout.decimal, list(matching.values()))
        check_signs(test_table, test, [target, *numeric], [name for name in logged if name != target], [])
        unusable |= {sizes[0] + row: why for row, why in stop_or_skip(test.errors, settings, TYPO_ADVICE).items()}
        numbers, words = np.vstack([numbers, test.numbers]), np.vstack([words, test.words[:, : len(worded)]])
        keys, sizes = np.vstack([keys[:, list(matching)], test.keys]), [*sizes, len(test.lines)]
        weights = np.append(weights, np.ones(sizes[1]))  # scores are not weighted
        groups = np.append(groups, test.words[:, -1] if its_group else np.full(sizes[1], "", object))

    sentinels.require_no_others([target, *numeric], numbers)
    describe(table, roles, products, len(numbers), config)
    config.resolve(len(usable))
    inputs, targets, sources = Features(numbers[:, 1:], words, weights), numbers[:, 0], Sources(paths, sizes, data)
    unusable = rows_to_skip(inputs, targets, settings.incomplete) | unusable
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
        unusable=unusable,
        fingerprint=fingerprint((subset.name, path) for subset, path in paths.items()),
        copies=copy_groups(keys),
        example=sources.example(),
        write_examples=partial(copy_example, sources.example()),
        numeric=numeric,
        worded=worded,
        logged=logged,
        products=products,
        weight_column=table.label(roles.weights[0]) if roles.weights else None,
        clusters=cluster_numbers(groups, settings.exact_categories),
        layout=layout,
        left_out=roles.left_out,
        leaks=leaks,
        drawn_from=drawn_from,
        dated=dated,
    )


def check_signs(table: Table, columns: Columns, names: list[str], logged: list[str], weights: list[str]) -> None:
    """A number without a logarithm, or a negative weight, makes its row unusable, as a typo does."""
    for name, values in zip(names, columns.numbers.T, strict=True):
        if name in logged + weights:
            kind, is_wrong = (
                ("not positive, for model.log", values <= 0) if name in logged else ("negative weight", values < 0)
            )
            for row in np.flatnonzero(is_wrong).tolist():
                message = f"{table.path}, line {columns.lines[row]}: {name!r} is {values[row]:g} ({kind})."
                columns.errors.setdefault(row, []).append((kind, message))
    columns.numbers[list(columns.errors)] = np.nan


def rows_to_skip(inputs: Features, targets: np.ndarray, incomplete: Incomplete) -> dict[int, str]:
    """Each with its reason. Of two reasons, the later is given."""
    reasons = {}
    if incomplete == Incomplete.drop:
        blanks = [cell for cell in set(inputs.words.flat) if level_key(cell, exact=True) == MISSING_LEVEL]
        reasons["incomplete"] = np.isnan(inputs.numbers).any(axis=1) | np.isin(inputs.words, blanks).any(axis=1)
    reasons |= {"no weight": ~(inputs.weights > 0), "no target": np.isnan(targets)}
    return {row: reason for reason, applies in reasons.items() for row in np.flatnonzero(applies).tolist()}


def cluster_numbers(cells: np.ndarray, exact: bool) -> np.ndarray:
    keys = pd.Series(cells).map({cell: level_key(cell, exact) for cell in set(cells)})
    return np.where(keys == MISSING_LEVEL, len(cells) + np.arange(len(cells)), pd.factorize(keys)[0])


def prepare(rows: TableRows, split: Split, outputs: int, config: Config) -> Design:
    """Learn from the training rows how to scale, encode, fill and whiten the features, and how sure the fit is."""
    inputs, train, model = rows.inputs, split.train, config.model
    numbers = [
        Number.fit(name, inputs.numbers[train, place], name in rows.logged) for place, name in enumerate(rows.numeric)
    ]
    categories = [
        # Without an intercept, the first category keeps all its levels, as in R.
        Category.fit(name, inputs.words[train, place], config.data.exact_categories, model.intercept or place > 0)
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

    is_filled = np.isnan(inputs.numbers).any(axis=1)[train]
    response = design.response(rows.targets[train])
    design.uncertainty = Uncertainty.estimate(
        terms,
        response,
        row_weights,
        design.whitening,
        kind_of_errors(config, is_filled),
        rows.clusters[train],
        is_filled,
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
    wanted = weight_column + design.columns
    if isinstance(source, Path):
        table = open_like(source, wanted, design.layout, settings)
    else:
        table, settings = table_of(source, wanted, design.layout), replace(settings, decimal="point")
    sentinels = Sentinels.parse(design.missing)
    sentinels.add(Sentinels.parse(settings.missing))
    found = find_columns(table, wanted)
    numeric = len(weight_column) + count
    columns = read_columns(table, found[:numeric], found[numeric:], settings, sentinels, design.layout.decimal)
    check_signs(table, columns, wanted[:numeric], [each.name for each in design.numbers if each.log], weight_column)
    weights = columns.numbers[:, 0] if weight_column else np.ones(len(columns.lines))
    inputs = Features(columns.numbers[:, len(weight_column) :], columns.words, weights)
    unusable = stop_or_skip(columns.errors, settings)
    report_doubts(design, inputs[np.delete(np.arange(len(inputs)), list(unusable))], "these rows")
    for row in range(len(inputs)):
        yield Input(str(row + 1), None if row in unusable else inputs[row])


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
