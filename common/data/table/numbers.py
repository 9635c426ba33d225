"""One table cell as a number: decimal points or commas, thousands marks, units, and the marks for a missing value."""

import math
import re

MISSING = re.compile(
    r"|#?n/?a|<na>|nan|null|(?-i:\\N)|none|missing|[?.]|[-*\u2013\u2014]+|#[a-z/0]+[!?]", re.IGNORECASE
)
SPACES = " \u00a0\u202f'"  # also used between thousands
UNIT = re.compile(r"\s*([$€£¥₹%])\s*")  # what a spreadsheet's number formats add


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{thousands}{SPACES}]\d{{3}})+"
    return re.compile(rf"[-+\u2212]?(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?")


NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
TO_PYTHON = {".": str.maketrans("\u2212", "-", "," + SPACES), ",": str.maketrans("\u2212,", "-.", "." + SPACES)}


def is_missing(cell: str) -> bool:
    return bool(MISSING.fullmatch(cell))


def split_unit(cell: str) -> tuple[str, str]:
    """`-$5` gives `-5` and `$`. The unit is empty unless one stands before or after the digits."""
    before, *rest = UNIT.split(cell, maxsplit=1)
    if not rest or (rest[1] and before not in ("", "-", "\u2212")):
        return cell, ""
    digits = before + rest[1]
    return "0" if digits == "-" and rest[0] != "%" else digits, rest[0]  # the accounting format writes 0 as $-


def decimal_marks(cell: str) -> list[str]:
    """The decimal marks under which the cell is a number."""
    digits = split_unit(cell)[0]
    return [mark for mark, pattern in NUMBER.items() if pattern.fullmatch(digits)]


def is_number(cell: str) -> bool:
    return bool(decimal_marks(cell))


def to_number(cell: str, decimal: str, unit: str = "") -> float | None:
    """The cell's value; NaN if it is marked as missing; None if it is no finite number in its column's `unit`."""
    digits, own_unit = split_unit(cell) if unit else (cell, "")
    # A price may lack its sign. Among percentages, a bare 5 might be 5% or 500%.
    if NUMBER[decimal].fullmatch(digits) and (own_unit == unit or not (own_unit or unit == "%")):
        value = float(digits.translate(TO_PYTHON[decimal])) / (100 if unit == "%" else 1)
        return value if math.isfinite(value) else None
    return math.nan if is_missing(cell) else None
