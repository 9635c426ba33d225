"""What each column of a table is: the target, a number, a category, or something to leave out."""

import re
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from trainbook.common.console import listing, say
from trainbook.common.data.settings import listed_names
from trainbook.common.data.table.columns import are_lists, are_numbers, filled_cells
from trainbook.common.data.table.dates import COMPACT_DATE, are_written_dates, name_words
from trainbook.common.data.table.numbers import is_number, to_number
from trainbook.common.data.table.sentinels import Sentinels
from trainbook.common.data.table.tables import Table, plain
from trainbook.common.data.table.targets import choose_target
from trainbook.common.errors import UserError, require

from .config import MAX_CELLS, MAX_TERMS, Config
from .design import MISSING_LEVEL, Features, is_constant, spellings_by_level

ROWS_FOR_EACH_LEVEL = 5
NO_TARGET = -1  # in a table to predict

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


@dataclass
class Roles:
    """Columns, by their place in one table."""

    target: int
    numeric: list[int] = field(default_factory=list)
    worded: list[int] = field(default_factory=list)  # categories, if they have enough rows for each value
    weights: list[int] = field(default_factory=list)  # one column or none
    group: list[int] = field(default_factory=list)  # likewise
    logged: list[int] = field(default_factory=list)  # among the target and the numbers
    dates: list[int] = field(default_factory=list)  # those that may put the rows in order
    declared: list[int] = field(default_factory=list)  # by data.categorical
    literal: list[int] = field(default_factory=list)  # categories in which NA and None are real values
    levels: dict[str, int] = field(default_factory=dict)  # how many each category has
    left_out: dict[str, str] = field(default_factory=dict)  # name -> why


def assign_roles(table: Table, config: Config) -> Roles:
    settings = config.data
    roles = Roles(choose_target(table, settings, []), declared=table.columns(settings.categorical, "data.categorical"))
    chosen, dropped = table.columns(settings.features, "data.features"), table.columns(settings.drop, "data.drop")
    require(
        roles.target not in chosen + dropped + roles.declared,
        f"{table.label(roles.target)!r} is the target, so it cannot be in data.features, data.drop or "
        "data.categorical. Name another target with data.target.",
    )
    numeric = table.columns(settings.numeric, "data.numeric")
    roles.literal = table.columns(settings.literal, "data.literal")
    roles.weights = [table.column(settings.weights, "data.weights")] if settings.weights else []
    roles.group = [table.column(settings.group, "data.group")] if settings.group else []
    for column in roles.weights + roles.group:
        require(
            column not in [roles.target, *chosen, *roles.declared, *numeric],
            f"{table.label(column)!r} is data.weights or data.group, so it cannot also be the target or a feature.",
        )
    wanted = [*chosen, *roles.declared, *numeric] if chosen else range(len(table.names))
    no_features = [roles.target, *roles.weights, *roles.group, *dropped]
    wanted = [column for column in dict.fromkeys(wanted) if column not in no_features]
    for column, cells in filled_cells(table, wanted, Sentinels.parse(settings.missing)).items():
        name = table.label(column)
        table.find(name)  # refuses a name that two columns share, since prediction goes by name
        if column in roles.declared:
            roles.worded.append(column)
        elif not cells:
            roles.left_out[name] = "empty"
        elif column in numeric:
            roles.numeric.append(column)
        elif is_identifier(name) and not chosen:
            roles.left_out[name] = "an identifier"
        elif table.names[column] in table.categorical and not are_written_dates(cells):
            roles.worded.append(column)
        elif are_numbers(cells) and are_codes(name, cells):
            say(f"{name} looks like codes, and not quantities. data.numeric takes it as a number.")
            roles.worded.append(column)
        elif are_lists(cells):
            say(f"The cells of {name} look like lists of options, and not decimals. data.numeric takes it as a number.")
            roles.worded.append(column)
        elif are_numbers(cells) and (chosen or not are_numeric_dates(name, cells)):
            roles.numeric.append(column)
        elif are_numbers(cells) or are_written_dates(cells):
            roles.left_out[name] = "dates or times"
        else:
            roles.worded.append(column)
    roles.logged = table.columns(config.model.log, "model.log")
    not_numbers = [table.label(column) for column in roles.logged if column not in [roles.target, *roles.numeric]]
    require(not not_numbers, f"model.log takes the target and numeric features, and not {listing(not_numbers)}.")
    return roles


def leave_out_useless(table: Table, roles: Roles, inputs: Features, rows: np.ndarray, config: Config) -> None:
    """Take constant columns and free text out of `roles` and `inputs`. That needs all their values."""
    reasons = {}
    for place, column in enumerate(roles.numeric):
        values = inputs.numbers[rows, place]
        values = values[~np.isnan(values)]
        # Without an intercept, a constant column is the user's own.
        if not values.any() or (is_constant(values.min(), values.max()) and config.model.intercept):
            reasons[column] = "constant" if len(values) else "empty"
    for place, column in enumerate(roles.worded):
        levels = spellings_by_level(inputs.words[rows, place], config.data.exact_categories)
        blank = levels.pop(MISSING_LEVEL, Counter()).total()
        if len(levels) + bool(blank) < 2:
            reasons[column] = "constant"
        elif column not in roles.declared and are_measurements(list(levels)):
            reasons[column] = "numbers with a unit, which you must remove to use them"
        elif column not in roles.declared and len(rows) - blank < ROWS_FOR_EACH_LEVEL * len(levels):
            reasons[column] = f"text or codes with fewer than {ROWS_FOR_EACH_LEVEL} rows a value"
        else:
            roles.levels[table.label(column)] = len(levels) + bool(blank)
            report_spellings(table.label(column), list(levels.values()))
    roles.left_out |= {table.label(column): reason for column, reason in reasons.items()}
    if reasons:
        inputs.numbers = inputs.numbers[:, ~np.isin(roles.numeric, list(reasons))]
        inputs.words = inputs.words[:, ~np.isin(roles.worded, list(reasons))]
        roles.numeric = [column for column in roles.numeric if column not in reasons]
        roles.worded = [column for column in roles.worded if column not in reasons]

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


def find_products(table: Table, roles: Roles, setting: str | None) -> list[list[str]]:
    """The pairs of features that model.products names. A name may itself hold a colon."""
    products: dict[frozenset[str], list[str]] = {}
    for text in listed_names(setting):
        cuts = [(text[: colon.start()], text[colon.end() :]) for colon in re.finditer(" *: *", text)]
        for left, right in ((table.find(left), table.find(right)) for left, right in cuts if left and right):
            if left is not None and right is not None and len({left, right} & {*roles.numeric, *roles.worded}) == 2:
                pair = [table.label(left), table.label(right)]
                products.setdefault(frozenset(pair), pair)
                break
        else:
            raise UserError(
                f"model.products has {text!r}, which is not two different features with a colon between them. "
                f"The features: {listing(map(table.label, roles.numeric + roles.worded), 30)}. "
                "For a square, there is model.degree."
            )
    return list(products.values())


def describe(table: Table, roles: Roles, products: list[list[str]], rows: int, config: Config) -> None:
    """Say what became of each column, and refuse a model that would not fit in memory."""
    levels, left_out = [f"{name} ({count:,} values)" for name, count in roles.levels.items()], roles.left_out
    for title, names in (("Numeric features", list(map(table.label, roles.numeric))), ("Categories", levels)):
        if names:
            say(f"{title}: {listing(names, 30)}.")
    for reason in dict.fromkeys(left_out.values()):
        say(f"Left out, as {reason}: {listing((name for name in left_out if left_out[name] == reason), 30)}.")
    references = len(levels) if config.model.intercept else len(levels[1:])
    terms = len(roles.numeric) * config.model.degree + sum(roles.levels.values()) - references
    terms += sum((roles.levels.get(left, 2) - 1) * (roles.levels.get(right, 2) - 1) for left, right in products)
    require(
        terms <= MAX_TERMS and rows * terms <= MAX_CELLS,
        f"That makes {terms:,} terms on {rows:,} rows. The limits are {MAX_TERMS:,} terms, and {MAX_CELLS:,} for rows "
        "times terms. Leave columns out with data.drop, or lower model.degree.",
    )


def is_identifier(name: str) -> bool:
    """By name alone: a column that counts 1, 2, 3 may well be the x of a series."""
    return name != "NO" and bool(IDENTIFIER.fullmatch(" ".join(name_words(name))))  # NO is nitric oxide


def are_codes(name: str, cells: list[str]) -> bool:
    """Whole numbers that name things: under a name such as `zip` or `region`, or repeating with a leading zero."""
    values = set(cells)
    is_named = bool(CODE_NAME.fullmatch(" ".join(name_words(name))))
    is_padded = 5 * len(values) <= len(cells) and any(re.fullmatch(r"0\d{4,}", value) for value in values)
    are_whole = all(re.fullmatch(r"\d+(\.0)?", value) for value in values if is_number(value))
    return len(values) > 2 and are_whole and (is_named or is_padded)


def are_measurements(values: list[str]) -> bool:
    """Many different values in one unit, such as `12 kg`. A few, as in `36 months` and `60 months`, are a category."""
    units = Counter(match[1] for value in values if (match := NUMBER_WITH_UNIT.fullmatch(value)))
    return max(units.values(), default=0) >= max(10, len(values) / 2)


def are_numeric_dates(name: str, cells: list[str]) -> bool:
    """20240131, or under a name such as `Date`, a spreadsheet's day number."""
    is_named = name_words(name)[-1:] == ["date"] or plain(name) == "datetime"
    return all(
        COMPACT_DATE.fullmatch(c) or (is_named and (to_number(c.replace(",", "."), ".") or 0) > 10_000) for c in cells
    )
