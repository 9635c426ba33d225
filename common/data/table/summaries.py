"""Rows that a spreadsheet computed from the others. One total among the data outweighs all of it."""

import re
import warnings
from collections.abc import Sequence

import numpy as np

SUMMARY = re.compile(r"((.* )?(sub-?)?totals?( .*)?|sum|(?P<mean>average|avg\.?|mean)):?", re.IGNORECASE)


def named_rows(cells: Sequence[str], start: int) -> dict[int, bool]:
    """The rows, counted from `start`, whose cell names a total or a mean, and whether it is a mean."""
    text = " ".join(cells).lower()
    if not any(word in text for word in ("total", "sum", "average", "avg", "mean")):  # spares most columns the rest
        return {}
    matches = (len(cell) < 60 and SUMMARY.fullmatch(cell) for cell in cells)
    return {row: bool(match["mean"]) for row, match in enumerate(matches, start) if match}


def summary_rows(values: np.ndarray, named: dict[int, bool]) -> list[int]:
    """Those of the `named_rows` that are what they say, and a last row of sums. `values` has NaN for missing."""
    totals = sorted(row for row in named if not named[row])
    means = [row for row in named if named[row]]
    means = means if len(means) == 1 else []  # in several rows, `Average` is a grade
    is_data = np.ones(len(values), bool)
    is_data[totals + means] = False
    with warnings.catch_warnings(action="ignore"):  # about columns without values
        sums = np.array([np.nansum(column[is_data]) for column in values.T])
        if means:
            centres, spreads = (np.array([of(each[is_data]) for each in values.T]) for of in (np.nanmean, np.nanstd))
    found = []
    for previous, row in zip([-1, *totals], totals, strict=False):
        block = values[previous + 1 : row][is_data[previous + 1 : row]]
        subtotals = [np.nansum(block, axis=0)] if len(block) > 1 else []
        if any((np.isclose(values[row], each, rtol=1e-3, atol=0) & (each != 0)).any() for each in [sums, *subtotals]):
            found.append(row)
    found = found if 2 * len(found) >= len(totals) else []  # in a category such as `Total loss`, a few match by chance
    for row in means:
        if 2 * (np.abs(values[row] - centres) <= 0.02 * spreads).sum() > np.isfinite(values[row]).sum():
            found.append(row)
    # Without a name, only a last row that sums every one of several columns is beyond doubt.
    for row in np.flatnonzero(is_data & np.isfinite(values).any(axis=1))[4:][-1:].tolist():
        filled = np.isfinite(values[row]) & (values[row] != 0)
        if filled.sum() > 1 and np.allclose(2 * values[row, filled], sums[filled], rtol=1e-9, atol=0):
            # In 1, 1, 2, 4, 8 the last value is the sum by accident, and so it is in any multiple of that column.
            above = np.nan_to_num(values[:row, filled] / values[row, filled])
            if np.abs(above).max() < 0.5 or not np.allclose(above, above[:, :1]):
                found.append(row)
    return found
