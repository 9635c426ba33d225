"""Features that give the target away: a copy of it in another form, or parts that add or multiply up to it."""

import numpy as np
import pandas as pd

from ...console import listing
from .encoding import FeatureRows
from .roles import Roles

PERFECT = 0.99995  # an R² that is printed as 1.0000
LEAST_ROWS = 20
MOST_PARTS = 20


def leakage_notices(target: str, targets: np.ndarray, roles: Roles, rows: FeatureRows) -> list[str]:
    numbers = pd.DataFrame(rows.numbers, columns=roles.numeric)
    words = pd.DataFrame(rows.words, columns=roles.categorical)
    y = pd.Series(targets / (np.abs(targets).max() or 1))
    x = numbers / numbers.abs().max()
    # A category stands for its rows' mean target. With a value for each row or two, any category would match.
    means = {name: y.groupby(cells).transform("mean") for name, cells in words.items() if 5 * cells.nunique() <= len(y)}
    copies = [str(name) for name, column in [*x.items(), *means.items()] if rises_or_falls_with(column, y)]

    x = x.drop(columns=copies, errors="ignore")
    log_x = np.log(x.loc[:, x.min() >= 0].where(x > 0))
    sums = exact_parts(x, y)
    products = [] if sums else exact_parts(log_x, np.log(y.where(y > 0)))
    if len(sums + products) == 1:
        copies.append((sums or products).pop())

    findings = [
        (copies, "may be the target in disguise"),
        (sums, "add up to the target, with the right weights"),
        (products, "give the target as a product or a ratio"),
    ]
    return [
        f"{listing(names, MOST_PARTS)} {finding}. The score is true only if each feature is known before {target}. "
        "Leave out any other with data.drop."
        for names, finding in findings
        if names
    ]


def rises_or_falls_with(column: pd.Series, y: pd.Series) -> bool:
    """Whether the column puts the rows in the target's order, as any rounding, rescaling or logarithm of it does."""
    y = y[column.notna()]
    column = column.dropna()
    if len(y) < LEAST_ROWS or column.nunique() < 2 or y.nunique() < 2:
        return False
    correlation = column.rank().corr(y.rank())
    rising = column.to_numpy() * np.sign(correlation)
    never_turns_back = (np.diff(rising[np.lexsort([rising, y])]) >= 0).all()
    # A flag for the one or two highest rows never turns back either, and it says little about the rest.
    return bool(correlation**2 > PERFECT or (never_turns_back and abs(correlation) > 0.8))


def exact_parts(x: pd.DataFrame, y: pd.Series) -> list[str]:
    """A few columns of which the target is a linear function, or none."""
    for most_missing in (0, 0.2, 0.9):  # a column with many holes leaves few complete rows in which to try the others
        usable = x.loc[y.notna(), x[y.notna()].isna().mean() <= most_missing].dropna()
        if len(usable) < LEAST_ROWS or y[usable.index].nunique() < 2:
            continue
        if parts := forward_selection(usable.to_numpy(), y[usable.index].to_numpy()):
            return list(usable.columns[parts])
    return []


def forward_selection(x: np.ndarray, y: np.ndarray) -> list[int]:
    """Add the column that helps most until the fit is perfect, and then remove those that it does not need."""
    x = x - x.mean(axis=0)
    y = y - y.mean()
    rounding = (np.diff(np.unique(y)).min() / 2) ** 2 / y.var()  # what the target's last digit may leave unexplained
    most_unexplained = np.clip(rounding, 1 - PERFECT, 0.001)

    def is_perfect(columns: list[int]) -> bool:
        residuals = y - x[:, columns] @ np.linalg.lstsq(x[:, columns], y, rcond=None)[0]
        return bool(residuals @ residuals < most_unexplained * (y @ y))

    chosen: list[int] = []
    unexplained = x / (np.linalg.norm(x, axis=0) + 1e-300)
    for _ in range(min(MOST_PARTS, x.shape[1], len(y) // 4)):
        lengths = np.linalg.norm(unexplained, axis=0)
        lengths[lengths < 1e-8] = np.inf  # of a column that the chosen ones explain, only rounding is left
        best = int(np.argmax(np.abs(y @ unexplained) / lengths))
        direction = unexplained[:, best] / lengths[best]
        unexplained -= np.outer(direction, direction @ unexplained)
        chosen.append(best)
        if is_perfect(chosen):
            for column in chosen.copy():
                if len(chosen) > 1 and is_perfect([other for other in chosen if other != column]):
                    chosen.remove(column)
            return sorted(chosen)
    return []
