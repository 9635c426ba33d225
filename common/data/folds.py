"""The splits of a cross-validation, for any recipe. They follow the groups and the order of the run's own split."""

import warnings
from dataclasses import replace

import numpy as np

from ..errors import require
from .splits import ClassSplit, Split, Subset, draw_sides, latest_sides


def draw_folds(split: Split, given: np.ndarray, folds: int, validation_fraction: float, seed: int) -> list[Split]:
    """A split for each fold. Sets that the user gave stay out, and a given validation set serves every fold."""
    rows = np.concatenate([split.train, split.validation, split.test])
    if (given == Subset.train).all():
        rows = np.concatenate([rows, np.array(split.held_back(), np.int64)])
    rows = np.sort(rows[given[rows] == Subset.train])
    groups = np.unique(rows if split.groups is None else split.groups[rows], return_inverse=True)[1]
    labels = split.labels[rows] if isinstance(split, ClassSplit) else np.zeros(len(rows), int)
    too_few = f"data.folds={folds} is too many for {len(rows):,} rows in {groups.max() + 1:,} independent groups."
    require(folds <= groups.max() + 1 and folds <= np.bincount(labels).max() and folds < len(rows), too_few)
    given_validation = split.validation[given[split.validation] == Subset.validation]
    fraction = 0 if len(given_validation) else validation_fraction

    splits = []
    times = None if split.times is None else split.times[rows]
    for rest, test in _shuffled(groups, labels, folds, seed) if times is None else _in_order(groups, times, folds):
        require(len(rest) > 1 and len(test), too_few)
        if times is None:
            sides = draw_sides(groups[rest], labels[rest], 0, fraction, seed)
        else:
            sides = latest_sides(groups[rest], times[rest], 0, fraction)
        train, validation = rows[rest[sides == Subset.train]], rows[rest[sides == Subset.validation]]
        require(len(train) > 1, too_few)
        splits.append(replace(split, train=train, validation=np.append(validation, given_validation), test=rows[test]))
    return splits


def _shuffled(groups: np.ndarray, labels: np.ndarray, folds: int, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Every row is tested once, in whole groups, and each fold has about its share of each class."""
    from sklearn.model_selection import GroupKFold, StratifiedGroupKFold

    renumbered = np.random.default_rng(seed).permutation(groups.max() + 1)[groups]  # this is what shuffles
    splitter = StratifiedGroupKFold(folds) if labels.any() else GroupKFold(folds)
    with warnings.catch_warnings(action="ignore"):  # of a class with fewer rows than there are folds
        return list(splitter.split(labels, labels, renumbered))


def _in_order(groups: np.ndarray, times: np.ndarray, folds: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each period but the first is tested on, after training on the earlier rows that share no group with it."""
    periods = np.array_split(np.argsort(times, kind="stable"), folds + 1)
    pairs = ((np.concatenate(periods[:index]), periods[index]) for index in range(1, folds + 1))
    return [(np.sort(earlier[~np.isin(groups[earlier], groups[test])]), np.sort(test)) for earlier, test in pairs]
