"""Which rows are held out. That follows from the table as read and the seed, and never from the choice of features."""

import numpy as np

from trainbook.common.console import listing
from trainbook.common.data.copies import count_copies, join
from trainbook.common.data.settings import Order
from trainbook.common.data.splits import NEAR_COPY, Split, Subset, hold_out_groups
from trainbook.common.errors import require

from .config import Config
from .data import TableRows


def split(rows: TableRows, config: Config) -> Split:
    usable, notes = np.setdiff1d(np.arange(len(rows.targets)), list(rows.unusable)), []
    require(len(usable) > 1, f"Too few rows are left. Skipped: {listing(dict.fromkeys(rows.unusable.values()), 4)}.")
    groups = join(rows.copies, rows.clusters)
    is_test = rows.given == Subset.test
    if is_test.any():
        require(is_test[usable].any(), "The test set has no usable row with a target.")
    elif config.data.test_fraction:
        is_test[draw_test_rows(rows, groups, config)] = True
        if rows.dated:
            notes.append(
                f"The rows are in date order, by {rows.dated.column}, so the test rows are the latest. "
                "data.split=shuffled draws them at random."
            )
    train, test = usable[~is_test[usable]], usable[is_test[usable]]

    is_related = np.isin(groups[train], groups[test])
    related = "copies and group mates" if config.data.group else "copies"
    require(
        (~is_related).sum() > 1,
        f"Too few rows are left to train on, once the test rows and their {related} ({is_related.sum():,}) are set "
        "aside. Test on other rows, as data.split=shuffled does, or on none with data.test_fraction=0 "
        "and no test set.",
    )
    reason = f"{NEAR_COPY} a test row"
    if config.data.group:
        reason += ", or in its group"
        notes.append(f"Rows with the same {config.data.group} stay on one side.")
    if is_related.any():
        kinds = "Copies or group mates" if config.data.group else "Copies or near-copies"
        notes.append(f"{kinds} of test rows are left out of the scored fit: {is_related.sum():,}.")
    skipped = rows.unusable | dict.fromkeys(train[is_related].tolist(), f"{reason}, so only in the refit")
    copies = count_copies(rows.copies[usable]) if len(test) else 0
    times = None
    if rows.dated:
        times = np.zeros(len(rows.targets), np.int64)
        times[rows.dated.rows] = np.arange(len(rows.dated.rows))
    return Split(train[~is_related], train[:0], test, skipped, copies, notes, groups=groups, times=times)


def draw_test_rows(rows: TableRows, groups: np.ndarray, config: Config) -> np.ndarray:
    """A row with a typo takes part in the draw, or dropping the typo's column would move all the other rows."""
    pool, rng = rows.drawn_from, np.random.default_rng(config.seed)
    size = min(max(round(config.data.test_fraction * len(pool)), 1), len(pool) - 2)  # two are left to train on
    if rows.dated:
        pool = rows.dated.rows
    elif config.data.split != Order.ordered:
        if count_copies(groups[pool]):
            return pool[hold_out_groups(groups[pool], size / len(pool), rng)]
        pool = rng.permutation(pool)
    return pool[len(pool) - size :]
