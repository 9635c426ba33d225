"""Which columns hold dates, and whether the rows are in their order.

Have `read_columns` read the `date_columns` as words, and give their cells to `date_order`.
"""

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .columns import filled_cells, parse_numbers
from .sentinels import Sentinels
from .tables import Table, plain

MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
CLOCK = r"\d\d?(:\d\d(:\d\d([.,]\d+)?)?|\.\d\d\.\d\d)( ?[ap]m)?"
DAY = (
    r"\d{1,4}([-/.]) ?\d\d?\2 ?\d{1,4}\.?|(19|20)\d\d[-/][01]?\d|[01]?\d[-/](19|20)\d\d|\d{4}年\d\d?月(\d\d?日)?"
    r"|\d{4}([- ]?q[1-4]|m\d\d)|q[1-4][- ]\d{4}"
    rf"|([a-z]+day,? |[a-z]{{3}},? )?(\d{{1,4}}(st|nd|rd|th|\.)?[- /]?{MONTH}|{MONTH}[- /]\d+(st|nd|rd|th)?)"
    rf"(,?[- /]?\d{{2,4}})?"
)
DATE = re.compile(rf"({DAY})(,?[ T]{CLOCK}.{{0,9}})?|{CLOCK}", re.IGNORECASE)
COMPACT_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(T?\d{6})?")
YEAR_NAME = re.compile(r"(?!.*per).*(year|yr)|year(?!s|ly).*|jahr|año|ano|anno|année|年份?")
# Only its name tells a column of such numbers from a quantity. Each name has the range in which its dates lie.
NUMERIC_DATES = {
    YEAR_NAME: (1000, 3000),
    re.compile(r".*date(time)?|period|(year)?month"): (10_000, np.inf),  # 45296 in a spreadsheet, or 202401
    re.compile(r".*time|.*timestamp.*|ts|epoch|(created|updated)(at|utc)?"): (1e8, np.inf),  # Unix time
}
# Dates that describe a row's subject, and not when the row was recorded. Matched in a name's words, joined by spaces.
ATTRIBUTE_DATE = re.compile(
    r"birth|geburt|geboorte|naissance|nacimiento|nascimento|nascita|出生|生日|生年|рождения"
    r"|built|baujahr|construction|remod|renovat|founded|founding|established|manufactur|expir|model ?year|vintage"
    r"|\b(date|year)?(born|hired?|blt|bday|[dy] ?o ?b)(date|year)?\b"
)
RESPELLINGS = {"月$|日": "", "[年月]": "-", r"^(Q\d).(\d+)$": r"\2\1", " Q": "Q"}  # into forms that pandas reads
OTHER_FORMATS = ["ISO8601", "%b-%y", "%y-%m-%d", "%d.%m.%y", "%YM%m", "%H:%M:%S", "%H.%M.%S"]  # not always inferred
SAMPLE = 1000


class DateOrder(NamedTuple):
    column: str
    rows: np.ndarray  # from the earliest to the latest


def date_columns(table: Table, columns: Sequence[int], sentinels: Sentinels) -> list[int]:
    """Those of the columns that may hold dates, by their first cells or their names.

    A date of birth or the like is left out: a table sorted by it is sorted by a feature, and not by time.
    """
    columns = [column for column in columns if not ATTRIBUTE_DATE.search(" ".join(name_words(table.label(column))))]
    return [
        column
        for column, cells in filled_cells(table, columns, sentinels).items()
        if are_written_dates(cells) or any(name.fullmatch(plain(table.label(column))) for name in NUMERIC_DATES)
    ]


def date_order(cells: Mapping[str, np.ndarray], rows: np.ndarray, decimal: str = ".") -> DateOrder | None:
    """The order of these rows by the best of the columns of `cells`, or None if they are not in date order."""
    written = {name: list(_written_dates(column[rows])) for name, column in cells.items()}
    numbers = {name: parse_numbers(cells[name][rows].tolist(), decimal)[0] for name in cells if not written[name]}
    candidates = [(name, times) for name in written for times in written[name]] + list(_numeric_dates(numbers))
    best = max(candidates, key=lambda candidate: _orderliness(candidate[1]), default=None)
    return DateOrder(best[0], rows[_earliest_first(best[1])]) if best and _orderliness(best[1]) else None


def name_words(name: str) -> list[str]:
    """`PassengerId`, `passenger_id` and `Passenger ID` have the same words."""
    return re.findall(r"[^\W_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def are_written_dates(cells: Sequence[str]) -> bool:
    return 2 * sum(map(_is_date, cells)) > len(cells)


def _is_date(cell: str) -> bool:
    return bool(DATE.fullmatch(cell) or COMPACT_DATE.fullmatch(cell))


def _numeric_dates(columns: dict[str, np.ndarray]) -> Iterator[tuple[str, np.ndarray]]:
    """Years, day numbers and Unix times. A number outside their range, such as -999, counts as missing."""
    months = next((values for name, values in columns.items() if plain(name) == "month"), None)
    for name, values in columns.items():
        for pattern, (low, high) in NUMERIC_DATES.items():
            if pattern.fullmatch(plain(name)):
                times = np.where((values >= low) & (values < high), values, np.nan)
                if pattern is YEAR_NAME and months is not None and (months <= 12).all():
                    times += months / 13
                yield name, times


def _written_dates(cells: np.ndarray) -> Iterator[np.ndarray]:
    """The cells as seconds, in each reading that fits nearly all of them, such as day first and month first."""
    import pandas as pd  # late, since it is slow to import and `predict` reads no dates

    places, spellings = pd.factorize(cells)
    texts = pd.Series(spellings, dtype=object)
    sample = texts[:: len(texts) // SAMPLE + 1]
    is_date = sample.map(_is_date).astype(bool)
    if not is_date.any() or is_date.sum() < 0.1 * len(sample):  # a few of many numbers may look like 20240131
        return
    sample = sample[is_date]
    for pattern, replacement in RESPELLINGS.items():
        if any(re.search(pattern, cell) for cell in sample):
            texts = texts.str.replace(pattern, replacement, regex=True)
            sample = texts[sample.index]
    is_time_of_day = re.match(r"\d+:", sample.iloc[0])
    for form, day_first in _readings(sample):
        readable = texts.where([_is_date(cell) for cell in spellings]) if form == "mixed" else texts
        seconds = _seconds(readable, form, day_first)[places]
        # A time of day starts again each day. It orders the rows only if they all lie in one.
        if not (is_time_of_day or form.startswith("%H")) or 0 in _steps(seconds):
            yield seconds


def _readings(sample: Any) -> list[tuple[str, bool]]:
    """Each format that fits the sample in another way, and whether it has the day first."""
    from pandas.tseries.api import guess_datetime_format

    with warnings.catch_warnings(action="ignore"):  # pandas warns of each doubt about the order of day and month
        inferred = [(guess_datetime_format(sample.iloc[0], dayfirst=first), first) for first in (False, True)]
    fixed = [(form, first) for form, first in inferred if form] + [(form, False) for form in OTHER_FORMATS]
    found: dict[bytes, tuple[str, bool]] = {}
    for readings in (fixed, [("mixed", False), ("mixed", True)]):  # `mixed` is slow, since it reads cell by cell
        for form, day_first in readings if not found else ():
            seconds = _seconds(sample, form, day_first)
            if np.isnan(seconds).mean() <= 0.02:
                found.setdefault(seconds.tobytes(), (form, day_first))
    return list(found.values())


def _seconds(texts: Any, form: str, day_first: bool) -> np.ndarray:
    import pandas as pd

    with warnings.catch_warnings(action="ignore"):
        times = pd.to_datetime(texts, format=form, dayfirst=day_first, errors="coerce", utc=True)
    return (times - times.min()).dt.total_seconds().to_numpy()


def _steps(times: np.ndarray) -> tuple[int, int]:
    """How often the date rises from one row to the next, and how often it falls."""
    changes = np.diff(times[~np.isnan(times)])
    return int((changes > 0).sum()), int((changes < 0).sum())


def _orderliness(times: np.ndarray) -> float:
    """The share of the steps that go the commoner way; or 0 if the rows are not in date order.

    Two thirds are enough, since a panel starts again for each of its members. Shuffled rows give about half.
    """
    against, along = sorted(_steps(times))
    is_beyond_chance = along - against > 2 * np.sqrt(along + against) or (not against and along > 1 and len(times) > 4)
    is_dated = np.isnan(times).mean() < 0.5
    return along / (along + against) if is_dated and is_beyond_chance and along >= 2 * against else 0.0


def _earliest_first(times: np.ndarray) -> np.ndarray:
    """The rows' places in order of time. A row without a date takes that of the row above."""
    import pandas as pd

    rises, falls = _steps(times)
    places = np.arange(len(times)) if rises > falls else np.arange(len(times))[::-1]
    return places[np.argsort(pd.Series(times).ffill().bfill().to_numpy()[places], kind="stable")]
