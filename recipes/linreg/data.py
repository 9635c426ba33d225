"""The user's table to checked, split rows of numbers and words."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from trainbook.common.console import counted, listing, say
from trainbook.common.data.files import fingerprint
from trainbook.common.data.row_errors import stop_or_skip
from trainbook.common.data.settings import listed_names
from trainbook.common.data.splits import Split, Subset
from trainbook.common.data.table.columns import Columns, read_columns
from trainbook.common.data.table.sentinels import Sentinels
from trainbook.common.data.table.tables import Table, open_table
from trainbook.common.data.table.targets import TARGET_NAMES, Sources, table_subsets
from trainbook.common.errors import require

from .config import MAX_CELLS, MAX_TERMS, ROWS_AT_ONCE, Config
from .design import MISSING_LEVEL, Category, Design, Number, is_constant, spellings_by_level
from .filling import Filler, rows_to_learn_from
from .layout import Layout, open_like, read_by_name
from .leakage import leakage_notices
from .roles import Roles, are_measurements, assign_roles
from .splitting import WholeTable, draw_split, given_split

ROWS_FOR_EACH_LEVEL = 5
ROWS_TO_FIND_LEAKS = 5000
TYPO_ADVICE = " For a column, there are data.categorical and data.drop; for a word that means missing, data.missing."


@dataclass
class Data:
    numbers: np.ndarray  # (rows, numeric features) of float64, with NaN for a missing value
    words: np.ndarray  # (rows, categorical features) of str
    targets: np.ndarray
    split: Split
    all_rows: np.ndarray  # what the saved model is fitted to: the usable rows, less a test set of the user's
    held_out_design: Design  # from the training rows alone
    design: Design  # from `all_rows`
    sources: Sources
    left_out: dict[str, str]  # column -> why
    fingerprint: str
    split_notes: list[str]
    leaks: list[str]  # notices of features that give the target away

    def terms(self, design: Design, rows: np.ndarray) -> np.ndarray:
        terms = np.empty((len(rows), len(design.term_names())))
        for start in range(0, len(rows), ROWS_AT_ONCE):
            chunk = rows[start : start + ROWS_AT_ONCE]
            terms[start : start + len(chunk)] = design.terms(self.numbers[chunk], self.words[chunk])
        return terms


def load(config: Config, data: Path, test_data: Path | None) -> Data:
    """Read, check and split, say what was found, and resolve the settings that depend on it."""
    settings, sides = config.data, table_subsets(data, test_data)
    require(
        Subset.validation not in sides, f"This recipe has no validation split. Move it out of {data}, or into train."
    )
    named = (settings.target, settings.features, settings.drop, settings.categorical, settings.numeric)
    table = open_table(
        sides[Subset.train], settings, [*TARGET_NAMES, *(n for each in named for n in listed_names(each))]
    )
    roles, sentinels = assign_roles(table, settings), Sentinels.parse(settings.missing)
    target = table.label(roles.target)
    say(f"{table.path} ({table.layout}): target = {target}.")

    columns = read_columns(table, [roles.target, *roles.numeric], roles.worded, settings, sentinels)
    layout = Layout.of(table, roles.target, columns.decimal)
    unusable = stop_or_skip(columns.errors, settings, TYPO_ADVICE)
    all_rows = np.flatnonzero(~np.isnan(columns.numbers[:, 0]))
    require(
        len(all_rows) > 1 and np.ptp(columns.numbers[all_rows, 0]) > 0,
        f"{table.path}: the target, {target!r}, has fewer than two different values, so there is nothing to fit.",
    )
    leave_out_useless(table, roles, columns, all_rows, config)
    numeric, worded = ([table.label(column) for column in group] for group in (roles.numeric, roles.worded))
    numbers, words, sizes = columns.numbers, columns.words, [len(columns.lines)]
    if Subset.test in sides:
        tested = read_by_name(sides[Subset.test], [target, *numeric], worded, layout, settings, sentinels)
        unusable |= {sizes[0] + row: why for row, why in stop_or_skip(tested.errors, settings, TYPO_ADVICE).items()}
        numbers, words = np.vstack([numbers, tested.numbers]), np.vstack([words, tested.words])
        sizes.append(len(tested.lines))
    sentinels.require_no_others([target, *numeric], numbers)
    targets, numbers = numbers[:, 0], numbers[:, 1:]

    skipped = dict.fromkeys(np.flatnonzero(np.isnan(targets)).tolist(), "no target") | unusable
    whole = WholeTable.read(table, roles.target, columns.decimal, sentinels)
    if Subset.test in sides:
        test_table = open_like(sides[Subset.test], [target, *numeric, *worded], layout, settings)
        whole_test = WholeTable.read(test_table, test_table.column(target, "the model"), tested.decimal, sentinels)
        test_rows = sizes[0] + np.flatnonzero(~np.isnan(targets[sizes[0] :]))
        split, split_notes = given_split(whole, whole_test, all_rows, test_rows, skipped)
    else:
        split, split_notes = draw_split(whole, all_rows, skipped, config)
    del whole  # it is as large as the table

    def design_from(rows: np.ndarray) -> Design:
        degree, intercept = config.model.degree, config.model.intercept
        categories = [
            # Without an intercept, the first category keeps all its levels, as in R.
            Category.fit(name, words[rows, place], settings.exact_categories, has_reference=intercept or place > 0)
            for place, name in enumerate(worded)
        ]
        own = [Number.fit(name, numbers[rows, place]) for place, name in enumerate(numeric)]
        return Design(layout, own, categories, degree, intercept, settings.missing)

    held_out_design, design = design_from(split.train), design_from(all_rows)
    describe(design, roles.left_out, len(targets))
    if numeric:
        add_filler(held_out_design, numbers, words, targets, split.train)
        add_filler(design, numbers, words, targets, all_rows)
    split.describe()
    some = some_rows(all_rows, ROWS_TO_FIND_LEAKS)
    features = pd.DataFrame(numbers[some], columns=numeric), pd.DataFrame(words[some], columns=worded)
    leaks = leakage_notices(pd.Series(targets[some], name=target), *features)
    for note in [*split_notes, *leaks]:
        say(note)
    for rows, which in ((split.train, "training"), (split.test, "test")):
        report_doubts(held_out_design, numbers[rows], words[rows], f"the {which} rows")
    config.resolve(len(all_rows))
    content = fingerprint((side.name, path) for side, path in sides.items())
    sources = Sources(sides, sizes, data)
    designs = held_out_design, design
    return Data(
        numbers, words, targets, split, all_rows, *designs, sources, roles.left_out, content, split_notes, leaks
    )


def add_filler(design: Design, numbers: np.ndarray, words: np.ndarray, targets: np.ndarray, rows: np.ndarray) -> None:
    rows = some_rows(rows, rows_to_learn_from(len(design.term_names())))
    terms = design.unfilled_terms(numbers[rows], words[rows])
    design.filler = Filler.fit(terms, targets[rows], len(design.numbers) * design.degree)


def some_rows(rows: np.ndarray, most: int) -> np.ndarray:
    return rows if len(rows) <= most else np.random.default_rng(0).choice(rows, most, replace=False)


def leave_out_useless(table: Table, roles: Roles, columns: Columns, rows: np.ndarray, config: Config) -> None:
    """Take constant columns and free text out of `roles` and `columns`. That needs all their values."""
    reasons = {}
    for place, column in enumerate(roles.numeric, 1):
        values = columns.numbers[rows, place]
        values = values[~np.isnan(values)]
        # Without an intercept, a constant column is the user's own.
        if not values.any() or (is_constant(values.min(), values.max()) and config.model.intercept):
            reasons[column] = "constant" if len(values) else "empty"
    for place, column in enumerate(roles.worded):
        levels = spellings_by_level(columns.words[rows, place], config.data.exact_categories)
        blank = levels.pop(MISSING_LEVEL, Counter()).total()
        if len(levels) + bool(blank) < 2:
            reasons[column] = "constant"
        elif column not in roles.declared and are_measurements(list(levels)):
            reasons[column] = "numbers with a unit, which you must remove to use them"
        elif column not in roles.declared and len(rows) - blank < ROWS_FOR_EACH_LEVEL * len(levels):
            reasons[column] = f"text or codes with fewer than {ROWS_FOR_EACH_LEVEL} rows a value"
        else:
            report_spellings(table.label(column), list(levels.values()))
    roles.left_out |= {table.label(column): reason for column, reason in reasons.items()}
    if reasons:
        columns.numbers = columns.numbers[:, [True, *(column not in reasons for column in roles.numeric)]]
        columns.words = columns.words[:, np.array([column not in reasons for column in roles.worded], bool)]
        roles.numeric, roles.worded = (
            [c for c in group if c not in reasons] for group in (roles.numeric, roles.worded)
        )

    left_out = listing((f"{name} ({reason})" for name, reason in roles.left_out.items()), 30)
    advice = "data.features takes an identifier as a number, and data.categorical any column as a category."
    require(roles.numeric or roles.worded, f"{table.path}: no feature is left. Left out: {left_out or 'all'}. {advice}")
    unmet = [name for name, why in roles.left_out.items() if config.data.features and why != "constant"]
    require(
        not unmet, f"data.features names columns that cannot be used: {left_out}. Remove them, or see data.categorical."
    )


def report_spellings(name: str, levels: list[Counter[str]]) -> None:
    if merged := [" = ".join(spellings) for spellings in levels if len(spellings) > 1]:
        say(f"Taken as one value of {name}: {listing(merged)}. data.exact_categories=true keeps them apart.")
    if lone := [repr(*spellings) for spellings in levels if spellings.total() == 1]:
        say(f"These values of {name} have one row each, so check them for typos: {listing(lone)}.")


def describe(design: Design, left_out: dict[str, str], rows: int) -> None:
    levels = [f"{category.name} ({len(category.levels):,} values)" for category in design.categories]
    for title, names in (("Numeric features", [number.name for number in design.numbers]), ("Categories", levels)):
        if names:
            say(f"{title}: {listing(names, 30)}.")
    for reason in dict.fromkeys(left_out.values()):
        say(f"Left out, as {reason}: {listing((name for name in left_out if left_out[name] == reason), 30)}.")
    terms = len(design.term_names())
    require(
        terms <= MAX_TERMS and rows * terms <= MAX_CELLS,
        f"That makes {terms:,} terms on {rows:,} rows. The limits are {MAX_TERMS:,} terms, and {MAX_CELLS:,} for rows "
        "times terms. Leave columns out with data.drop, or lower model.degree.",
    )


def report_doubts(design: Design, numbers: np.ndarray, words: np.ndarray, rows: str) -> None:
    """Say where these rows go beyond what the design was made from."""
    missing, far = [], []
    for number, values in zip(design.numbers, numbers.T, strict=True):
        if count := np.isnan(values).sum():
            missing.append(f"{number.name} ({count:,})")
        if count := (np.abs(values - number.centre) > 5 * number.scale).sum():
            far.append(f"{number.name} ({count:,})")
    if missing:
        how = "are estimated from the other features" if design.filler else "take the training median"
        say(f"Missing values in {rows} {how}: {listing(missing, 30)}.")
    if far:
        say(f"Values in {rows} lie far outside the training range, so check their units: {listing(far, 30)}.")
    for category, cells in zip(design.categories, words.T, strict=True):
        if len(unseen := cells[category.codes(cells) < 0]):
            say(
                f"{counted(len(unseen), 'value')} of {category.name} in {rows} never occurred in training "
                f"({listing(map(repr, dict.fromkeys(unseen)), 5)}). Each counts as the average category."
            )
