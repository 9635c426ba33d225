"""Which columns hold dates, and whether the rows are in their order."""

import re
import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from trainbook.common.data.table.tables import plain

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
DAY_NUMBER_NAME = re.compile(r".*date(time)?|period|(year)?month")  # 45296 in a spreadsheet, or 202401
UNIX_TIME_NAME = re.compile(r".*time|.*timestamp.*|ts|epoch|(created|updated)(at|utc)?")
RESPELLINGS = {"月$|日": "", "[年月]": "-", r"^(Q\d).(\d+)$": r"\2\1", " Q": "Q"}  # into forms that pandas reads
OTHER_FORMATS = ["ISO8601", "%b-%y", "%y-%m-%d", "%d.%m.%y", "%YM%m", "%H:%M:%S", "%H.%M.%S"]  # not always guessed
SAMPLE = 1000


def are_written_dates(cells: list[str]) -> bool:
    return 2 * sum(bool(DATE.fullmatch(cell) or COMPACT_DATE.fullmatch(cell)) for cell in cells) > len(cells)


def numeric_dates(names: list[str], values: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """The columns of years, day numbers or Unix times. Only its name tells such a column from a quantity."""
    columns = dict(zip(map(plain, names), values.T, strict=True))
    for name, column in zip(names, values.T, strict=True):
        known = column[~np.isnan(column)]
        are_years = YEAR_NAME.fullmatch(plain(name)) and ((known >= 1000) & (known < 3000)).all()
        are_day_numbers = DAY_NUMBER_NAME.fullmatch(plain(name)) and (known > 10_000).all()
        are_unix_times = UNIX_TIME_NAME.fullmatch(plain(name)) and (known > 1e8).all()
        if are_years and "month" in columns and (columns["month"] <= 12).all():
            yield name, column + columns["month"] / 13
        elif are_years or are_day_numbers or are_unix_times:
            yield name, column


def written_dates(cells: np.ndarray) -> Iterator[np.ndarray]:
    """The cells as seconds, in each reading that fits nearly all of them, such as day first and month first."""
    places, spellings = pd.factorize(cells)
    is_date = np.array([bool(DATE.fullmatch(cell) or COMPACT_DATE.fullmatch(cell)) for cell in spellings])
    texts = pd.Series(spellings[is_date], dtype=object)
    for pattern, replacement in RESPELLINGS.items():
        texts = texts.str.replace(pattern, replacement, regex=True)
    if texts.empty:
        return
    with warnings.catch_warnings(action="ignore"):  # pandas warns of each doubt about the order of day and month
        guesses = [(guess_datetime_format(texts[0], dayfirst=first), first) for first in (False, True)]
    readings = [(form, first) for form, first in guesses if form]
    readings += [(form, False) for form in OTHER_FORMATS]
    found = False
    for form, day_first in [*readings, ("mixed", False), ("mixed", True)]:
        if form == "mixed" and not day_first and found:
            return  # it is slow, since it reads each cell by itself
        if np.isnan(_seconds(texts[:: len(texts) // SAMPLE + 1], form, day_first)).mean() <= 0.02:
            seconds, found = np.full(len(spellings), np.nan), True
            seconds[is_date] = _seconds(texts, form, day_first)
            # A time of day starts again each day. It orders the rows only if they all lie in one.
            is_time_of_day = form.startswith("%H") or re.match(r"\d+:", texts[0])
            if not is_time_of_day or 0 in steps(seconds[places]):
                yield seconds[places]


def _seconds(texts: pd.Series, form: str, day_first: bool) -> np.ndarray:
    with warnings.catch_warnings(action="ignore"):
        times = pd.to_datetime(texts, format=form, dayfirst=day_first, errors="coerce", utc=True)
    return (times - times.min()).dt.total_seconds().to_numpy()


def steps(times: np.ndarray) -> tuple[int, int]:
    """How often the date rises from one row to the next, and how often it falls."""
    changes = np.diff(times[~np.isnan(times)])
    return int((changes > 0).sum()), int((changes < 0).sum())


def orderliness(times: np.ndarray) -> float:
    """The share of the steps that go the commoner way; or 0 if the rows are not in date order.

    Two thirds are enough, since a panel starts again for each of its members. Shuffled rows give about half.
    """
    against, along = sorted(steps(times))
    is_beyond_chance = along - against > 2 * np.sqrt(along + against) or (not against and along > 1 and len(times) > 4)
    is_dated = np.isnan(times).mean() < 0.5
    return along / (along + against) if is_dated and is_beyond_chance and along >= 2 * against else 0.0


def earliest_first(times: np.ndarray) -> np.ndarray:
    """The rows' places in order of time. A row without a date takes that of the row above."""
    rises, falls = steps(times)
    places = np.arange(len(times)) if rises > falls else np.arange(len(times))[::-1]
    return places[np.argsort(pd.Series(times).ffill().bfill().to_numpy()[places], kind="stable")]
