"""Coefficients for a reader: with the digits that their intervals support, and as the bars of a plot."""

import math
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from .uncertainty import Coefficient, Uncertainty

TERMS_PRINTED = 60
EFFECTS_DRAWN = 15
LEVELS_DRAWN = 3  # of one category, or a postcode would fill the plot


class Findings(NamedTuple):
    """What there is to say of a linear or a logistic fit."""

    summary: str  # for the terminal
    subject: str  # what the terms change
    csv: list[Any]
    table: list[Coefficient]  # in the data's units
    effects: list[Coefficient]  # of a comparable step in each term
    uncertainty: Uncertainty | None
    remarks: list[str]
    plots: tuple[str, ...] = ()


class Text(NamedTuple):
    term: str
    estimate: str
    interval: str = ""
    p: str = ""


def rounded(value: float, margin: float) -> str:
    """The value, to the second digit of its margin of error, and to ten digits at most."""
    margin = max(margin, 1e-8 * abs(value))
    if not 1e-9 < margin < 1e12:
        return f"{value:z.3g}"
    places = 1 - math.floor(math.log10(margin))
    return f"{round(value, places):z,.{max(places, 0)}f}"


def as_text(row: Coefficient, is_odds: bool) -> Text:
    """With `is_odds`, the coefficient is in log odds, and is shown as a ratio."""
    if math.isnan(row.coefficient):
        return Text(row.term, "separated")

    def shown(value: float, margin: float) -> str:
        if not is_odds:
            return rounded(value, margin)
        ratio = math.exp(value) if value < 700 else math.inf
        return rounded(ratio, ratio * min(margin, 1))

    if row.low is None or row.high is None:
        return Text(row.term, shown(row.coefficient, 0) if row.coefficient else "left out")
    margin = row.high - row.coefficient
    p = "" if row.p is None else "< 0.001" if row.p < 0.001 else f"{row.p:.3f}"
    return Text(row.term, shown(row.coefficient, margin), f"{shown(row.low, margin)} to {shown(row.high, margin)}", p)


def bars(effects: list[Coefficient], is_odds: bool) -> list[tuple[Text, list[float]]]:
    """The largest effects, each with the places of no effect, its low end, itself and its high end, in percent."""
    drawn: list[Coefficient] = []
    counts: Counter[str] = Counter()
    for row in sorted((row for row in effects if abs(row.coefficient) > 0), key=lambda row: -abs(row.coefficient)):
        feature = row.term.partition("=")[0]
        counts[feature] += 1
        if counts[feature] <= LEVELS_DRAWN and len(drawn) < EFFECTS_DRAWN:
            drawn.append(row)
    if not drawn:
        return []
    ends = np.array([[0, row.low, row.coefficient, row.high] for row in drawn], float)
    ends = np.where(np.isnan(ends), ends[:, 2:3], ends)
    places = (2 + 96 * (ends - ends.min()) / np.ptp(ends)).round(1)
    return [(as_text(row, is_odds), own) for row, own in zip(drawn, places.tolist(), strict=True)]
