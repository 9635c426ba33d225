"""What each column of a table is: the target, a number, a category, or something to leave out."""

import re
from collections import Counter
from dataclasses import dataclass, field

from trainbook.common.console import say
from trainbook.common.data.table.columns import are_lists, are_numbers, filled_cells
from trainbook.common.data.table.numbers import is_number, to_number
from trainbook.common.data.table.sentinels import Sentinels
from trainbook.common.data.table.tables import Table, plain
from trainbook.common.data.table.targets import choose_target
from trainbook.common.errors import require

from .config import Data
from .dates import COMPACT_DATE, are_written_dates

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
    target: int
    numeric: list[int] = field(default_factory=list)
    worded: list[int] = field(default_factory=list)  # categories, if they have enough rows for each value
    declared: list[int] = field(default_factory=list)  # by data.categorical
    left_out: dict[str, str] = field(default_factory=dict)  # name -> why


def assign_roles(table: Table, settings: Data) -> Roles:
    roles = Roles(choose_target(table, settings, []), declared=table.columns(settings.categorical, "data.categorical"))
    chosen, dropped = table.columns(settings.features, "data.features"), table.columns(settings.drop, "data.drop")
    require(
        roles.target not in chosen + dropped + roles.declared,
        f"{table.label(roles.target)!r} is the target, so it cannot be in data.features, data.drop or "
        "data.categorical. Name another target with data.target.",
    )
    numeric = table.columns(settings.numeric, "data.numeric")
    wanted = [*chosen, *roles.declared, *numeric] if chosen else range(len(table.names))
    wanted = [column for column in dict.fromkeys(wanted) if column != roles.target and column not in dropped]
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
    return roles


def name_words(name: str) -> list[str]:
    """`PassengerId`, `passenger_id` and `Passenger ID` have the same words."""
    return re.findall(r"[^\W_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def is_identifier(name: str) -> bool:
    """By name alone: a column that counts 1, 2, 3 may well be the x of a series."""
    return name != "NO" and bool(IDENTIFIER.fullmatch(" ".join(name_words(name))))  # NO is nitric oxide


def are_codes(name: str, cells: list[str]) -> bool:
    """Whole numbers that name things: under a name such as `zip` or `region`, or repeating with a leading zero."""
    values = set(cells)
    is_named = bool(CODE_NAME.fullmatch(" ".join(name_words(name))))
    is_padded = any(re.fullmatch(r"0\d{4,}", value) for value in values) and 5 * len(values) <= len(cells)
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
