"""Training, validation and test rows for a classifier, with nothing identical on two sides."""

from collections import Counter
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ..console import counted, listing, say
from ..errors import require
from .labels import NO_LABEL
from .settings import DataSettings, OnBad


class Side(IntEnum):
    train = 0
    validation = 1
    test = 2


@dataclass
class Split:
    """Row numbers. Every row that was read is in exactly one of the four."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray
    skipped: dict[int, str] = field(default_factory=dict)  # row -> why

    def counts(self) -> dict[str, int]:
        return {part: len(getattr(self, part)) for part in ("train", "validation", "test", "skipped")}

    def skipped_by_reason(self) -> list[tuple[str, int]]:
        return Counter(reason.partition(":")[0] for reason in self.skipped.values()).most_common()

    def describe(self) -> None:
        say("Rows: " + ", ".join(f"{count:,} {part}" for part, count in self.counts().items()) + ".")
        for reason, count in self.skipped_by_reason():
            say(f"  {count:,} skipped: {reason}")


@dataclass
class ClassSplit(Split):
    classes: list[str] = field(default_factory=list)
    labels: np.ndarray = field(default_factory=lambda: np.empty(0, int))  # of every row; valid unless it is skipped
    conflicts: list[int] = field(default_factory=list)  # rows whose input also occurs with another label
    akin: int = 0  # rows of the user's test set that share a part with a training row

    def describe(self) -> None:
        super().describe()
        if self.akin:
            say(f"{self.akin:,} of your test rows share a part with a training row, which may flatter the score.")
        counts = np.bincount(self.labels[self.train], minlength=len(self.classes))
        sizes = [f"{name} ({count:,})" for name, count in zip(self.classes, counts, strict=True)]
        say(f"{counted(len(self.classes), 'class')}, with their training rows: {listing(sizes, 20)}.")
        untested = np.setdiff1d(np.arange(len(self.classes)), self.labels[self.test])
        if len(self.test) and len(untested):
            say(f"No test rows for: {listing(self.classes[label] for label in untested)}. Is each a real class?")


def split_by_class(
    keys: np.ndarray,
    labels: np.ndarray,
    classes: list[str],
    given: np.ndarray,
    unusable: dict[int, str],
    settings: DataSettings,
    seed: int,
    part_keys: np.ndarray | None = None,
) -> ClassSplit:
    """Split rows whose inputs are identical exactly when their `keys` are equal.

    `given` is the Side on which the user put each row. A side that the user did not give is drawn from training,
    and there rows with equal `part_keys` stay together too.
    """
    skipped, side = dict(unusable), given.copy()
    used = np.ones(len(keys), bool)
    used[list(skipped)] = False

    def skip(rows: np.ndarray, reason: str) -> None:
        rows = np.flatnonzero(rows & used)
        skipped.update(dict.fromkeys(rows.tolist(), reason))
        used[rows] = False

    skip(labels == NO_LABEL, "no label")
    group = np.unique(keys, return_inverse=True)[1]
    pair = group * len(classes) + labels
    labels_in_group = np.bincount(np.unique(pair[used]) // max(len(classes), 1), minlength=len(keys))
    conflicts = np.flatnonzero(used & (labels_in_group[group] > 1))

    for held in (Side.test, Side.validation):
        require((used & (given == held)).any() or held not in given, f"The {held.name} set has no usable rows.")
        skip((side < held) & np.isin(group, group[used & (side == held)]), f"also in the {held.name} set")
    # A test set of the user's is scored whole, repeats included, so that its score can be compared with others'.
    candidates = np.flatnonzero(used & (side != Side.test))
    repeats = side != Side.test
    repeats[candidates[np.unique(pair[candidates], return_index=True)[1]]] = False
    skip(repeats, "repeat of an earlier row")

    pool = np.flatnonzero(used & (side == Side.train))
    trained = np.unique(labels[pool])
    require(
        len(pool) or not skipped,
        f"No rows are left to train on. Skipped: {listing(dict.fromkeys(skipped.values()), 4)}.",
    )
    require(
        len(trained) > 1,
        f"The training rows have a single class ({listing(classes[label] for label in trained)}), and a classifier "
        "needs at least two. Add another class, or name the label column with data.label.",
    )
    unknown = used & ~np.isin(labels, trained)
    require(
        settings.on_bad == OnBad.skip or not unknown.any(),
        f"Test or validation rows have a class that no training row has: "
        f"{listing(classes[label] for label in np.unique(labels[unknown]))}. "
        "Correct the labels, or leave those rows out with data.on_bad=skip.",
    )
    skip(unknown, "class not in the training rows")

    test_fraction = 0 if Side.test in given else settings.test_fraction
    validation_fraction = 0 if Side.validation in given else settings.validation_fraction
    together = group[pool] if part_keys is None else _join_groups(group[pool], part_keys[pool])
    side[pool] = _draw_sides(together, labels[pool], test_fraction, validation_fraction, seed)
    train, validation, test = (np.flatnonzero(used & (side == part)) for part in Side)
    require(
        len(test) or (test_fraction == 0 and Side.test not in given),
        "No rows are left to test on. Each class needs at least two different rows. Is data.label the right column?",
    )
    akin = int(np.isin(part_keys[test], part_keys[train]).sum()) if Side.test in given and part_keys is not None else 0
    conflicts = conflicts[np.argsort(group[conflicts], kind="stable")]
    names, numbers = [classes[label] for label in trained], np.searchsorted(trained, labels)
    return ClassSplit(train, validation, test, skipped, names, numbers, conflicts.tolist(), akin)


def _join_groups(group: np.ndarray, part_keys: np.ndarray) -> np.ndarray:
    """Join the groups that share a part. A part in over 2% of the rows is boilerplate, and joins nothing."""
    _, first, part, counts = np.unique(part_keys, return_index=True, return_inverse=True, return_counts=True)
    twin = np.where(counts[part] <= max(5, 0.02 * len(group)), group[first[part]], group)
    links = coo_array((np.ones(len(group)), (group, twin)), shape=(group.max() + 1,) * 2)
    return connected_components(links, directed=False)[1][group]


def _draw_sides(group: np.ndarray, labels: np.ndarray, test: float, validation: float, seed: int) -> np.ndarray:
    """Each row's side. Groups move whole, and each class keeps a row in training."""
    rng = np.random.default_rng(seed)
    rarest_first = np.argsort(np.bincount(labels)[labels], kind="stable")
    groups, first = np.unique(group[rarest_first], return_index=True)
    group_label = labels[rarest_first][first]  # a group with several labels counts for its rarest
    side = np.full(groups.max() + 1, Side.train)
    for label in np.unique(group_label):
        members = rng.permutation(groups[group_label == label])
        spare = len(members) - 1
        tested = min(max(round(test * len(members)), test > 0), spare)
        validated = min(round(validation * len(members)), spare - tested)
        side[members[:tested]] = Side.test
        side[members[tested : tested + validated]] = Side.validation
    for label in np.setdiff1d(labels, labels[side[group] == Side.train]):
        side[group[labels == label][0]] = Side.train
    return side[group]
