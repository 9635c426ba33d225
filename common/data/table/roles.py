"""What each column of a training table is: a number, a category, or something to leave out."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from ...console import listing, say
from ...errors import UserError, require
from ..settings import FeatureSettings, listed_names
from .columns import are_lists, are_numbers, filled_cells
from .dates import COMPACT_DATE, are_written_dates, name_words
from .encoding import MISSING_LEVEL, FeatureRows, is_constant, spellings_by_level
from .numbers import is_number, to_number
from .sentinels import Sentinels
from .tables import Table, plain

ROWS_FOR_EACH_LEVEL = 5

# Matched against a name's lower-case words, joined by spaces. "acid" and "UV index" are no identifiers.
IDENTIFIER = re.compile(
    r"(.* )?(id|uuid|guid)( no| number)?|id .*|(.* )?serial ?(no|nr|num|number)?|index|idx|#|no|nr|unnamed \d+"
    r"|(row|record|case|s|sl|sr) ?(no|nr|num|number)|row ?(names?|index)?"
    r"|(customer|user|client|order|passenger|patient|student|employee|product|item|row|record|sample)id"
)
CODE_NAME = re.compile(
    r"(?!.*\b(per|of|in|by|to)\b)(.* )?(zip5?|(zip|post|postal|pin|area)? ?code|postal|plz|cep|fips|naics|sic|sku|tract"
    r"|district|region|county|municipality|ward|zone|store|branch|department|category|type)( no| number)?"
)
NUMBER_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]* ?(\D{1,8}\d?)")


@dataclass(kw_only=True)
class Roles:
    """Columns, by their names in the training table."""

    numeric: list[str] = field(default_factory=list)
    categorical: list[str] = field(default_factory=list)
    weights: str | None = None
    logged: list[str] = field(default_factory=list)  # among the target and the numbers
    literal: list[str] = field(default_factory=list)  # categories in which NA and None are real values
    declared: list[str] = field(default_factory=list)  # by data.categorical
    levels: dict[str, int] = field(default_factory=dict)  # how many each category has, in all the training table
    left_out: dict[str, str] = field(default_factory=dict)  # name -> why

    @property
    def features(self) -> list[str]:
        return self.numeric + self.categorical


def assign_roles(table: Table, targets: list[str], settings: FeatureSettings, logged: str | None) -> Roles:
    """Go by the settings, and by each column's name and first cells. `logged` is model.log."""

    def named(names: str | None, setting: str) -> list[str]:
        return table.labels(table.columns(names, setting))

    def one_named(name: str | None, setting: str) -> str | None:
        return table.label(table.column(name, setting)) if name else None

    chosen = named(settings.features, "data.features")
    dropped = named(settings.drop, "data.drop")
    numeric = named(settings.numeric, "data.numeric")
    group = one_named(settings.group, "data.group")
    roles = Roles(
        weights=one_named(settings.weights, "data.weights"),
        logged=named(logged, "model.log"),
        literal=named(settings.literal, "data.literal"),
        declared=named(settings.categorical, "data.categorical"),
    )
    for target in targets:
        require(
            target not in chosen + dropped + roles.declared,
            f"{target!r} is the target, so it cannot be in data.features, data.drop or data.categorical. "
            "Name another target with data.target or data.label.",
        )
    asked_for = chosen + roles.declared + numeric
    for name in (roles.weights, group):
        require(
            name not in [*targets, *asked_for],
            f"{name!r} is data.weights or data.group, so it cannot also be the target or a feature.",
        )
    candidates = dict.fromkeys(asked_for if chosen else table.labels(table.others()))
    no_features = {*targets, roles.weights, group, *dropped}
    # `column` refuses a name that two columns share, since prediction goes by name.
    columns = [table.column(name, "the model") for name in candidates if name not in no_features]
    for column, cells in filled_cells(table, columns, Sentinels.parse(settings.missing)).items():
        name = table.label(column)
        if name in roles.declared:
            roles.categorical.append(name)
        elif not cells:
            roles.left_out[name] = "empty"
        elif name in numeric:
            roles.numeric.append(name)
        elif is_identifier(name) and not chosen:
            roles.left_out[name] = "an identifier"
        elif name in table.categorical and not are_written_dates(cells):
            roles.categorical.append(name)
        elif are_numbers(cells) and are_codes(name, cells):
            say(f"{name} looks like codes, and not quantities. data.numeric takes it as a number.")
            roles.categorical.append(name)
        elif are_lists(cells):
            say(f"The cells of {name} look like lists of options, and not decimals. data.numeric takes it as a number.")
            roles.categorical.append(name)
        elif are_numbers(cells) and (chosen or not are_numeric_dates(name, cells)):
            roles.numeric.append(name)
        elif are_numbers(cells) or are_written_dates(cells):
            roles.left_out[name] = "dates or times"
        else:
            roles.categorical.append(name)
    numbers = roles.numeric if settings.label else targets + roles.numeric
    not_numbers = [name for name in roles.logged if name not in numbers]
    require(not not_numbers, f"model.log takes the target and numeric features, and not {listing(not_numbers)}.")
    return roles


def leave_out_useless(
    roles: Roles, inputs: FeatureRows, rows: np.ndarray, settings: FeatureSettings, keeps_constants: bool
) -> None:
    """Take constant columns and free text out of `roles` and `inputs`, going by all their values in these rows.

    It then says what became of each column.
    """
    for name, values in zip(roles.numeric, inputs.numbers[rows].T, strict=True):
        values = values[~np.isnan(values)]
        if not values.any() or (is_constant(values.min(), values.max()) and not keeps_constants):
            roles.left_out[name] = "constant" if len(values) else "empty"
    for name, column in zip(roles.categorical, inputs.words[rows].T, strict=True):
        levels = spellings_by_level(column, settings.exact_categories)
        blank = levels.pop(MISSING_LEVEL, Counter()).total()
        if len(levels) + bool(blank) < 2:
            roles.left_out[name] = "constant"
        elif name not in roles.declared and are_measurements(levels):
            roles.left_out[name] = "numbers with a unit, which you must remove to use them"
        elif name not in roles.declared and len(rows) - blank < ROWS_FOR_EACH_LEVEL * len(levels):
            roles.left_out[name] = f"text or codes with fewer than {ROWS_FOR_EACH_LEVEL} rows a value"
        else:
            roles.levels[name] = len(levels) + bool(blank)
            report_spellings(name, list(levels.values()))
    if roles.left_out.keys() & set(roles.features):  # or the copies would be for nothing
        inputs.numbers = inputs.numbers[:, [name not in roles.left_out for name in roles.numeric]]
        inputs.words = inputs.words[:, [name not in roles.left_out for name in roles.categorical]]
        roles.numeric = [name for name in roles.numeric if name not in roles.left_out]
        roles.categorical = list(roles.levels)

    left_out = listing((f"{name} ({reason})" for name, reason in roles.left_out.items()), 30)
    require(
        roles.features,
        f"In this table, no feature is left. Left out: {left_out or 'all'}. "
        "data.features takes an identifier as a number, and data.categorical any column as a category.",
    )
    require(
        not settings.features or set(roles.left_out.values()) <= {"constant"},
        f"data.features names columns that cannot be used: {left_out}. Remove them, or see data.categorical.",
    )
    categories = [f"{name} ({count:,} values)" for name, count in roles.levels.items()]
    titles = {"Numeric features": roles.numeric, "Categories": categories}
    for name, reason in roles.left_out.items():
        titles.setdefault(f"Left out, as {reason}", []).append(name)
    for title, names in titles.items():
        if names:
            say(f"{title}: {listing(names, 30)}.")


def report_spellings(name: str, levels: list[Counter[str]]) -> None:
    if merged := [" = ".join(spellings) for spellings in levels if len(spellings) > 1]:
        say(f"Taken as one value of {name}: {listing(merged)}. data.exact_categories=true keeps them apart.")
    if lone := [repr(*spellings) for spellings in levels if spellings.total() == 1]:
        say(f"These values of {name} have one row each, so check them for typos: {listing(lone)}.")


def feature_pairs(table: Table, roles: Roles, listed: str | None, setting: str) -> list[list[str]]:
    """The pairs of features that a setting lists, each with a colon between them. A name may itself hold a colon."""
    pairs: dict[frozenset[str], list[str]] = {}
    for text in listed_names(listed):
        for colon in re.finditer("(?<=.) *: *(?=.)", text):
            columns = map(table.find, (text[: colon.start()], text[colon.end() :]))
            pair = [table.label(column) for column in columns if column is not None]
            if len(set(pair).intersection(roles.features)) == 2:
                pairs.setdefault(frozenset(pair), pair)
                break
        else:
            raise UserError(
                f"{setting} has {text!r}, which is not two different features with a colon between them. "
                f"The features: {listing(roles.features, 30)}. For a square, there is model.degree."
            )
    return list(pairs.values())


def is_identifier(name: str) -> bool:
    """Whether this is the name of an ID. Values cannot tell, since 1, 2, 3 may well be the x of a series."""
    return name != "NO" and bool(IDENTIFIER.fullmatch(" ".join(name_words(name))))  # NO is nitric oxide


def are_codes(name: str, cells: list[str]) -> bool:
    """Whether whole numbers name things: under a name such as `zip`, or repeating with a leading zero."""
    values = set(cells)
    is_named = bool(CODE_NAME.fullmatch(" ".join(name_words(name))))
    is_padded = 5 * len(values) <= len(cells) and any(re.fullmatch(r"0\d{4,}", value) for value in values)
    are_whole = (re.fullmatch(r"\d+(\.0)?", value) for value in values if is_number(value))
    return len(values) > 2 and (is_named or is_padded) and all(are_whole)


def are_measurements(values: Collection[str]) -> bool:
    """Whether there are many values in one unit, such as `12 kg`. A few, such as `36 months`, make a category."""
    units = Counter(match[1] for value in values if (match := NUMBER_WITH_UNIT.fullmatch(value)))
    return max(units.values(), default=0) >= max(10, len(values) / 2)


def are_numeric_dates(name: str, cells: list[str]) -> bool:
    """Whether these are dates such as 20240131 or, under a name such as `Date`, a spreadsheet's day numbers."""
    is_named = name_words(name)[-1:] == ["date"] or plain(name) == "datetime"
    return all(
        COMPACT_DATE.fullmatch(c) or (is_named and (to_number(c.replace(",", "."), ".") or 0) > 10_000) for c in cells
    )
