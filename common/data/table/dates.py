"""Which columns hold dates, and whether the rows are in their order.

Have `read_columns` read the `date_columns` as words, and give their cells to `date_order`.
"""

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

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
COMPACT_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(T?\d{6})?")
DATE = re.compile(rf"({DAY})(,?[ T]{CLOCK}.{{0,9}})?|{CLOCK}|{COMPACT_DATE.pattern}", re.IGNORECASE)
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


def date_order(cells: Mapping[str, np.ndarray], decimal: str) -> tuple[str, np.ndarray] | None:
    """The column by which the rows are most nearly in order, and the rows from earliest to latest; or None."""
    import pandas as pd  # late, since it is slow to import and `predict` reads no dates

    with warnings.catch_warnings(action="ignore"):  # pandas warns of each doubt about the order of day and month
        written = [(name, times) for name in cells for times in _written_dates(cells[name])]
    numbers = {name: parse_numbers(cells[name].tolist(), decimal)[0] for name in cells if name not in dict(written)}
    candidates = [(name, times) for name, times in (*written, *_numeric_dates(numbers)) if _orderliness(times)]
    if not candidates:
        return None
    name, times = max(candidates, key=lambda candidate: _orderliness(candidate[1]))
    rises, falls = _steps(times)
    rows = np.arange(len(times))[:: 1 if rises > falls else -1]
    times = pd.Series(times).ffill().bfill().to_numpy()  # a row without a date takes that of the row above
    return name, rows[np.argsort(times[rows], kind="stable")]


def name_words(name: str) -> list[str]:
    """`PassengerId`, `passenger_id` and `Passenger ID` have the same words."""
    return re.findall(r"[^\W_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def are_written_dates(cells: Sequence[str]) -> bool:
    return 2 * sum(map(_is_date, cells)) > len(cells)


def _is_date(cell: str) -> bool:
    return bool(DATE.fullmatch(cell))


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
    import pandas as pd

    places, spellings = pd.factorize(cells)
    texts = pd.Series(spellings, dtype=object)
    sample = texts[:: len(texts) // SAMPLE + 1]
    dates = sample[sample.map(_is_date)]
    if len(dates) <= 0.1 * len(sample):  # a few of many numbers may look like 20240131
        return
    for pattern, replacement in RESPELLINGS.items():
        if any(re.search(pattern, cell) for cell in dates):
            texts = texts.replace(pattern, replacement, regex=True)
            dates = texts[dates.index]

    def fitting(readings: list[tuple[str, bool]]) -> list[tuple[str, bool]]:
        return [each for each in readings if each[0] and np.isnan(_seconds(dates, *each)).mean() <= 0.02]

    guessed = [(pd.tseries.api.guess_datetime_format(dates.iloc[0], first), first) for first in (False, True)]
    readings = fitting(guessed + [(form, False) for form in OTHER_FORMATS])
    if not readings:  # `mixed` is slow, since it reads cell by cell
        readings = fitting([("mixed", False), ("mixed", True)])
        texts = texts.where(list(map(_is_date, spellings)))
    for reading in readings:
        seconds = _seconds(texts, *reading)[places]
        # A time of day starts again each day. It orders the rows only if they all lie in one.
        if not (re.match(r"\d+:", dates.iloc[0]) or reading[0].startswith("%H")) or 0 in _steps(seconds):
            yield seconds


def _seconds(texts: Any, form: str, day_first: bool) -> np.ndarray:
    import pandas as pd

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
