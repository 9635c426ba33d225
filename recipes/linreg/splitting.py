"""Which rows are held out. That follows from the table as read and the seed, and never from the choice of features."""

import numpy as np

from trainbook.common.console import listing
from trainbook.common.data.copies import count_copies, join
from trainbook.common.data.settings import DataSettings, Order
from trainbook.common.data.splits import LEFT_OUT, MOST_LOST, NEAR_COPY, Split, Subset, hold_out_groups, latest_sides
from trainbook.common.data.table.dates import DateOrder
from trainbook.common.errors import require

from .config import Config
from .data import TableRows


def split(rows: TableRows, config: Config) -> Split:
    usable, notes = np.setdiff1d(np.arange(len(rows.targets)), list(rows.unusable)), []
    require(len(usable) > 1, f"Too few rows are left. Skipped: {listing(dict.fromkeys(rows.unusable.values()), 4)}.")
    groups, dated = join(rows.copies, rows.clusters), rows.dated
    if dated and config.data.group and span_the_period(groups[dated.rows], config):
        notes.append(
            f"The rows are in date order, by {dated.column}, but groups span the period, "
            "so the split is drawn at random."
        )
        dated = None
    is_test = rows.given == Subset.test
    if is_test.any():
        require(is_test[usable].any(), "The test set has no usable row with a target.")
    elif config.data.test_fraction:
        is_test[draw_test_rows(rows.drawn_from, groups, dated, config)] = True
        if dated:
            notes.append(
                f"The rows are in date order, by {dated.column}, so the test rows are the latest. "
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
    if dated:
        times = np.zeros(len(rows.targets), np.int64)
        times[dated.rows] = np.arange(len(dated.rows))
    return Split(train[~is_related], train[:0], test, skipped, copies, notes, groups=groups, times=times)


def span_the_period(groups: np.ndarray, config: Config) -> bool:
    """Whether testing on the last of these rows would leave out too many earlier rows of their groups."""
    fraction = config.data.test_fraction or DataSettings.test_fraction  # without a test set, there may still be folds
    return bool(np.mean(latest_sides(groups, np.arange(len(groups)), fraction, 0) == LEFT_OUT) > MOST_LOST)


def draw_test_rows(pool: np.ndarray, groups: np.ndarray, dated: DateOrder | None, config: Config) -> np.ndarray:
    """A row with a typo takes part in the draw, or dropping the typo's column would move all the other rows."""
    rng = np.random.default_rng(config.seed)
    size = min(max(round(config.data.test_fraction * len(pool)), 1), len(pool) - 2)  # two are left to train on
    if dated:
        pool = dated.rows
    elif config.data.split != Order.ordered:
        if count_copies(groups[pool]):
            return pool[hold_out_groups(groups[pool], size / len(pool), rng)]
        pool = rng.permutation(pool)
    return pool[len(pool) - size :]
