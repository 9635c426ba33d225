"""Features that give the target away: a copy of it in another form, or parts that add or multiply up to it."""

import warnings

import numpy as np
import pandas as pd

from ...console import listing
from .encoding import FeatureRows
from .roles import ROWS_FOR_EACH_LEVEL, Roles

PERFECT = 0.99995  # an R² that is printed as 1.0000
LEAST_ROWS = 20
ROWS_FOR_EACH_PART = 4  # with fewer, any columns might fit


def leakage_notices(target: str, targets: np.ndarray, roles: Roles, rows: FeatureRows) -> list[str]:
    y = pd.Series(targets / (np.abs(targets).max() or 1))
    x = pd.DataFrame(rows.numbers, columns=roles.numeric)
    x /= x.abs().max()
    # A category stands for its rows' mean target. With a value for each row or two, any category would match.
    means = {
        name: y.groupby(cells).transform("mean")
        for name, cells in zip(roles.categorical, rows.words.T, strict=True)
        if ROWS_FOR_EACH_LEVEL * len(set(cells)) <= len(y)
    }
    copies = [name for name, column in [*x.items(), *means.items()] if rises_or_falls_with(column, y)]

    x = x.drop(columns=copies, errors="ignore")
    sums = exact_parts(x, y)
    products = [] if sums else exact_parts(np.log(x.loc[:, x.min() >= 0].where(x > 0)), np.log(y.where(y > 0)))
    if len(sums + products) == 1:
        copies.append((sums or products).pop())
    findings = {
        "may be the target in disguise": copies,
        "add up to the target, with the right weights": sums,
        "give the target as a product or a ratio": products,
    }
    return [
        f"{listing(names, 20)} {finding}. The score is true only if each feature is known before {target}. "
        "Leave out any other with data.drop."
        for finding, names in findings.items()
        if names
    ]


def rises_or_falls_with(column: pd.Series, y: pd.Series) -> bool:
    """Whether the column puts the rows in the target's order, as any rounding, rescaling or logarithm of it does."""
    pairs = pd.DataFrame({"y": y, "x": column}).dropna()
    correlation = pairs.corr("spearman", LEAST_ROWS).x.y
    pairs.x *= np.sign(correlation)
    # A flag for the one or two highest rows never turns back either, and it says little about the rest.
    return correlation**2 > PERFECT or (
        abs(correlation) > 0.8 and pairs.sort_values(["y", "x"]).x.is_monotonic_increasing
    )


def exact_parts(x: pd.DataFrame, y: pd.Series) -> list[str]:
    """The columns of which the target is a linear function, or none.

    It fits as many columns as leave enough complete rows: the fullest first, and then those most like the target.
    """
    names = x.columns
    x = x[y.notna()]
    with warnings.catch_warnings(action="ignore"):  # about constant or empty columns
        x = x.iloc[:, np.lexsort([-x.corrwith(y).abs(), x.isna().sum()])]
    complete_rows = x.notna().cummin(axis=1).sum()
    x = x.loc[:, complete_rows >= np.maximum(ROWS_FOR_EACH_PART * np.arange(1, len(names) + 1), LEAST_ROWS)].dropna()
    y = y[x.index]
    if x.empty or y.nunique() < 2:
        return []
    x = ((x - x.mean()) / x.std()).fillna(0)
    y = (y - y.mean()) / y.std()
    weights = pd.Series(np.linalg.lstsq(x, y, rcond=1e-9)[0], x.columns)
    rounding = (np.diff(np.unique(y)).min() / 2) ** 2  # what the target's last digit may leave unexplained
    negligible = np.clip(rounding, 1 - PERFECT, 0.001)
    is_exact = (y - x @ weights).var() < negligible
    return [name for name in names if is_exact and weights.get(name, 0) ** 2 > negligible]
