"""The splits of a cross-validation, for any recipe. They follow the groups and the order of the run's own split."""

from dataclasses import replace

import numpy as np

from ..errors import require
from .draws import ABOUT, Pool, Subset, draw_at_random, hold_out_latest, in_drawn_order, tightest_first
from .relations import components, touching
from .splits import Split

Fold = tuple[np.ndarray, np.ndarray]  # the rows to learn from, and those to test on


def draw_folds(
    split: Split, strata: np.ndarray | None, given: np.ndarray, folds: int, validation_fraction: float, seed: int
) -> list[Split]:
    """A split for each fold. Sets that the user gave stay out, and a given validation set serves every fold."""
    rows = np.union1d(split.used, split.left_out if (given == Subset.train).all() else []).astype(np.int64)
    rows = rows[given[rows] == Subset.train]
    strata = np.zeros(len(given), np.int64) if strata is None else strata
    given_validation = split.all_validation[given[split.all_validation] == Subset.validation]

    def pool_of(some: np.ndarray) -> Pool:
        validation = 0 if len(given_validation) else validation_fraction
        return Pool(split.relations.take(some), strata[some], test=0, validation=validation, seed=seed)

    whole = pool_of(rows)
    if split.times is None:
        parts = _at_random(whole, None if split.groups is None else split.groups[rows], folds)
    else:
        parts = _in_order(whole, split.times[rows], folds)
    groups = components(whole.relations.links).max() + 1
    too_many = f"data.folds={folds} is too many for {len(rows):,} rows in {groups:,} independent groups."
    splits = []
    for rest, test in parts:
        require(len(rest) > 1 and len(test), too_many)
        pool = pool_of(rows[rest])
        sets = draw_at_random(pool).sets if split.times is None else hold_out_latest(pool, split.times[rows[rest]])
        train = rows[rest[sets == Subset.train]]
        require(len(train) > 1, too_many)
        validation = np.append(rows[rest[sets == Subset.validation]], given_validation)
        fold = replace(split, train=train, validation=validation, familiar=train[:0], test=rows[test])
        splits.append(fold.choosing_by_new_rows())
    return splits


def _at_random(pool: Pool, drawn: np.ndarray | None, folds: int) -> list[Fold]:
    """Every row is tested once. The groups are those that were `drawn`, or looser ones if that evens the folds."""
    candidates = tightest_first(pool.relations)
    for groups in candidates if drawn is None else (drawn, *candidates):
        fold_of = _dealt(pool, groups, folds)
        sizes = np.bincount(fold_of, minlength=folds)
        if sizes.max() <= ABOUT**2 * sizes.min():
            break
    return [(np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold)) for fold in range(folds)]


def _dealt(pool: Pool, groups: np.ndarray, folds: int) -> np.ndarray:
    """Each row's fold. Class by class and largest first, a group goes to the fold that has least of that class."""
    sizes = np.bincount(groups)
    fold_of = np.zeros(len(sizes), np.int64)
    totals = [0] * folds
    for members in in_drawn_order(pool, groups):
        loads = [(0, total, fold) for fold, total in enumerate(totals)]
        for group in members[np.argsort(-sizes[members], kind="stable")].tolist():
            of_class, _, fold = min(loads)
            size = int(sizes[group])
            totals[fold] += size
            loads[fold] = of_class + size, totals[fold], fold
            fold_of[group] = fold
    return fold_of[groups]


def _in_order(pool: Pool, times: np.ndarray, folds: int) -> list[Fold]:
    """Each period but the first is tested on, after training on the earlier rows that are not linked to it."""
    periods = np.array_split(np.argsort(times, kind="stable"), folds + 1)
    links = pool.relations.links
    parts = []
    for index in range(1, folds + 1):
        earlier = np.sort(np.concatenate(periods[:index]))
        parts.append((earlier[~touching(links[earlier], links[periods[index]])], np.sort(periods[index])))
    return parts
