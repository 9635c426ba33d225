"""Ordinary values that stand for a missing one, such as -999: those that data.missing declares, and likely others."""

import re
from dataclasses import dataclass, field

import numpy as np

from ...console import counted, listing
from ...errors import require
from ..settings import listed_names
from .numbers import to_number
from .tables import plain

KEEP = ("keep", "none")
CODE = re.compile(
    r"-?(9{2,}(\.9+)?|9{2,}[78]|9{3,}\.\d+|7{3,}|8{3,})|-9\.9+"  # as in 99, -999, 9999.9, 998 and 888
    r"|-?(3276[78]|65535|214748364[78])"  # the limits of 16- and 32-bit integers
    r"|-?(1e\+[2-9]\d|9\.9\d*e\+3\d|3\.40?\d*e\+38|1\.79\d*e\+308)"  # fill values, in scientific files
)
ROUND_NEGATIVE = re.compile(r"-[1-9]0*")


@dataclass
class Sentinels:
    """data.missing, parsed. Each entry is a value for all columns, or `column:value`."""

    entries: list[tuple[str, str]] = field(default_factory=list)
    keep_others: bool = False

    @classmethod
    def parse(cls, *settings: str | None) -> "Sentinels":
        lists = [list(filter(None, listed_names(setting))) for setting in settings if setting is not None]
        typed = [entry for each in lists for entry in each]
        entries = [entry.rpartition(":")[::2] for entry in typed if entry.lower() not in KEEP]
        return cls(list(dict.fromkeys(entries)), keep_others=len(entries) < len(typed) or [] in lists)

    def words(self, column: str) -> set[str]:
        return {value.strip().casefold() for name, value in self.entries if plain(name) in ("", plain(column))}

    def numbers(self, column: str) -> list[float]:
        return [number for word in self.words(column) if (number := to_number(word, ".")) is not None]

    def require_columns(self, names: list[str]) -> None:
        unknown = [name for name, _ in self.entries if name and plain(name) not in map(plain, names)]
        require(not unknown, f"data.missing names {listing(unknown)}, and the columns are: {listing(names, 30)}.")

    def require_no_others(self, names: list[str], values: np.ndarray) -> None:
        """Stop at a value that looks like a sentinel. As a measurement, it gives a fine score to a useless fit."""
        found: dict[float, list[str]] = {}
        for name, column in zip(names, values.T, strict=True) if not self.keep_others else ():
            for value, count in likely_sentinels(column).items():
                found.setdefault(value, []).append(f"{name} ({counted(count, 'time')})")
        declared = [f"{name}:{value}".lstrip(":") for name, value in self.entries]
        require(
            not found,
            "".join(
                f"{value:.15g} looks like a code, and lies far from the other values of {listing(columns, 4)}. "
                for value, columns in found.items()
            )
            + f"If that marks a missing value, set data.missing={','.join(declared + [f'{v:.15g}' for v in found])}. "
            f"If it is real, set data.missing={','.join([*declared, KEEP[0]])}.",
        )


def likely_sentinels(column: np.ndarray) -> dict[float, int]:
    """The values at either end of a column that look like codes and lie far from the rest, with their counts."""
    values = np.unique(column[~np.isnan(column)])
    found = {}
    for ordered in (values[-18:].tolist(), values[17::-1].tolist()):  # towards each end
        for place, value in list(enumerate(ordered))[-3:]:  # there may be several, as in -999 and -998
            nearest = [other for other in ordered[:place] if not CODE.fullmatch(f"{other:.15g}")][-10:]
            # Far means ten times the usual gap there, so that a cap, such as 99 after 98, passes.
            if len(nearest) < 2 or abs(value - nearest[-1]) < 10 * np.abs(np.diff(nearest)).mean():
                continue
            count = np.count_nonzero(column == value)
            # Among other negative values, a round one may well be the end of a tail.
            stands_out = value < 0 <= nearest[-1] or (count > 1 and value < 2 * nearest[-1])
            if CODE.fullmatch(f"{value:.15g}") or (ROUND_NEGATIVE.fullmatch(f"{value:.15g}") and stands_out):
                found[value] = count
    return found
