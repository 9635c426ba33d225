"""Training, validation and test rows with no copy or near-copy on two sides."""

from collections import Counter
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ..console import counted, listing
from ..errors import require
from .copies import count_copies, join
from .labels import NO_LABEL
from .settings import DataSettings, OnBad, Order

NEAR_COPY = "near-copy of"  # how the reason starts, for a row that is skipped as one
MOST_OF_A_CLASS, FEWEST_ALIKE = 0.8, 20  # near-copies are let apart only if they exceed this share and this count
MOST_LOST = 0.25  # of the rows, to keep groups on one side, before data.split=auto gives up the order of dates
LEFT_OUT = -1  # in place of a Subset


class Subset(IntEnum):
    train = 0
    validation = 1
    test = 2


class Arrangement(NamedTuple):
    """What a table's other columns say about its rows. Each array has a number for every row."""

    groups: np.ndarray | None = None  # equal where data.group is; a row without a value has a number of its own
    times: np.ndarray | None = None  # the rank by date, if the table is in date order
    date_column: str = ""


NO_ARRANGEMENT = Arrangement()


@dataclass
class Split:
    """Row numbers. Every row that was read is in exactly one of the four."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray
    skipped: dict[int, str] = field(default_factory=dict)  # row -> why
    copies: int = 0  # rows that were kept on one side with a copy or near-copy
    notes: list[str] = field(default_factory=list)  # what to say about how it was drawn
    groups: np.ndarray | None = field(default=None, kw_only=True)  # for every row; equal where rows must stay together
    times: np.ndarray | None = field(default=None, kw_only=True)  # for every row, if the latest were held out: its rank

    def counts(self) -> dict[str, int]:
        return {part: len(getattr(self, part)) for part in ("train", "validation", "test", "skipped")}

    def skipped_by_reason(self) -> list[tuple[str, int]]:
        return Counter(reason.partition(":")[0] for reason in self.skipped.values()).most_common()

    def held_back(self) -> list[int]:
        """The rows that are usable, and are skipped only because held-out rows have near-copies of them."""
        return [row for row, reason in self.skipped.items() if reason.startswith(NEAR_COPY)]

    def remarks(self) -> list[str]:
        """For the terminal and the report."""
        copies = f"{self.copies:,} rows are copies or near-copies of others, and each such group stays on one side."
        return [copies, *self.notes] if self.copies else self.notes

    def describe(self) -> list[str]:
        counts = ", ".join(f"{count:,} {subset}" for subset, count in self.counts().items())
        skipped = [f"  {count:,} skipped: {reason}" for reason, count in self.skipped_by_reason()]
        return [f"Rows: {counts}.", *skipped, *self.remarks()]


@dataclass
class ClassSplit(Split):
    classes: list[str] = field(default_factory=list)
    labels: np.ndarray = field(default_factory=lambda: np.empty(0, int))  # of every row; valid unless it is skipped
    conflicts: list[int] = field(default_factory=list)  # rows whose input also occurs with another label

    def describe(self) -> list[str]:
        counts = np.bincount(self.labels[self.train], minlength=len(self.classes))
        sizes = [f"{name} ({count:,})" for name, count in zip(self.classes, counts, strict=True)]
        classes = f"{counted(len(self.classes), 'class')}, with their training rows: {listing(sizes, 20)}."
        untested = [self.classes[label] for label in np.setdiff1d(np.arange(len(counts)), self.labels[self.test])]
        if len(self.test) and untested:
            classes += f"\nNo test rows for: {listing(untested)}. Is each a real class?"
        return [*super().describe(), classes]


def split_by_class(
    keys: np.ndarray,
    labels: np.ndarray,
    classes: list[str],
    given: np.ndarray,
    unusable: dict[int, str],
    settings: DataSettings,
    seed: int,
    copies: np.ndarray | None = None,
    arrangement: Arrangement = NO_ARRANGEMENT,
) -> ClassSplit:
    """Split rows class by class. Equal `keys` mark identical inputs, and equal `copies` near-copies.

    `given` is the Subset on which the user put each row. A side that the user did not give is drawn from training.
    """
    skipped, side = dict(unusable), given.astype(np.int8)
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

    together, alike = _kept_together(group, group if copies is None else copies, labels, used)

    for held in (each for each in (Subset.test, Subset.validation) if each in given):
        held_labels = np.unique(labels[used & (given == held)])
        require(
            np.isin(held_labels, labels[given == Subset.train]).any(),
            f"The {held.name} set has no real labels: no usable row has a class that training has (it has "
            f"{listing((classes[label] for label in held_labels), 4) or 'none'}). If its labels are withheld, train "
            "without it, and then give it to predict.",
        )
        for same, reason in ((group, "also in"), (together, f"{NEAR_COPY} a row in")):
            skip((side < held) & np.isin(same, same[used & (side == held)]), f"{reason} the {held.name} set")
        if (own := arrangement.groups) is not None:
            skip((side < held) & np.isin(own, own[used & (side == held)]), f"shares a group with the {held.name} set")
    # A test set of the user's is scored whole, repeats included, so that its score can be compared with others'.
    candidates = np.flatnonzero(used & (side != Subset.test))
    repeats = side != Subset.test
    repeats[candidates[np.unique(pair[candidates], return_index=True)[1]]] = False
    skip(repeats, "repeat of an earlier row")

    pool = np.flatnonzero(used & (side == Subset.train))
    trained = np.unique(labels[pool])
    require(
        len(pool) or not skipped,
        f"No rows are left to train on. Skipped: {listing(dict.fromkeys(skipped.values()), 4)}.",
    )
    require(
        len(trained) > 1,
        f"The training rows have a single class ({listing(classes[label] for label in trained)}), and a classifier "
        "needs at least two. Add another class or, in a table, name the label column with data.label.",
    )
    unknown = used & ~np.isin(labels, trained)
    require(
        settings.on_bad == OnBad.skip or not unknown.any(),
        f"Test or validation rows have a class that no training row has: "
        f"{listing(classes[label] for label in np.unique(labels[unknown]))}. "
        "Correct the labels, or leave those rows out with data.on_bad=skip.",
    )
    skip(unknown, "class not in the training rows")

    test_fraction = 0 if Subset.test in given else settings.test_fraction
    validation_fraction = 0 if Subset.validation in given else settings.validation_fraction
    copied = count_copies(together[pool])
    if arrangement.groups is not None:  # a repeat is not used, so it must not link its group to another
        together = join(together, np.where(used, arrangement.groups, -1 - np.arange(len(used))))
    fractions = test_fraction, validation_fraction
    latest, times, notes = _hold_out_latest(pool, together, labels, arrangement, settings, fractions)
    side[pool] = draw_sides(together[pool], labels[pool], *fractions, seed) if latest is None else latest
    skip(side == LEFT_OUT, _straddling(arrangement))
    train, validation, test = (np.flatnonzero(used & (side == part)) for part in Subset)
    require(
        len(test) or (test_fraction == 0 and Subset.test not in given),
        "No rows are left to test on. Each class needs at least two rows that are not near-copies, nor in one group of "
        "data.group. Is data.label the right column?",
    )
    conflicts = conflicts[np.argsort(group[conflicts], kind="stable")]
    names, numbers = [classes[label] for label in trained], np.searchsorted(trained, labels)
    split = ClassSplit(train, validation, test, skipped, copied, notes, names, numbers, conflicts.tolist())
    split.groups, split.times = together, times
    if alike:
        split.notes.append(
            f"Most rows of these classes are near-copies of one another, and so are on every side: "
            f"{listing(classes[label] for label in alike)}. If they come from one clip or template, the score says "
            "nothing about others."
        )
    return split


def split_groups(
    groupings: list[np.ndarray],
    given: np.ndarray,
    unusable: dict[int, str],
    settings: DataSettings,
    seed: int,
    arrangement: Arrangement = NO_ARRANGEMENT,
) -> Split:
    """Split rows that have no classes. Those that are equal in any of the `groupings` stay on one side."""
    copies = join(*groupings) if groupings else np.arange(len(given))
    groups = copies if arrangement.groups is None else join(copies, arrangement.groups)
    usable, skipped = np.setdiff1d(np.arange(len(given)), list(unusable)), dict(unusable)
    rows = {subset: usable[given[usable] == subset] for subset in Subset}
    fractions = {Subset.test: settings.test_fraction, Subset.validation: settings.validation_fraction}
    for held_out in (each for each in fractions if each in given):
        require(len(rows[held_out]), f"The {held_out.name} set has no row with a target.")
        for subset in (each for each in Subset if each < held_out):
            is_copy = np.isin(groups[rows[subset]], groups[rows[held_out]])
            skipped |= dict.fromkeys(
                rows[subset][is_copy].tolist(), _straddling(arrangement, f"the {held_out.name} set")
            )
            rows[subset] = rows[subset][~is_copy]
    pool, rng = rows[Subset.train], np.random.default_rng(seed)
    drawn = {each: fractions[each] for each in fractions if fractions[each] and each not in given and len(pool)}
    shares = drawn.get(Subset.test, 0), drawn.get(Subset.validation, 0)
    latest, times, notes = _hold_out_latest(pool, groups, np.zeros(len(given), int), arrangement, settings, shares)
    if latest is not None:
        rows |= {subset: pool[latest == subset] for subset in (Subset.train, *drawn)}
        skipped |= dict.fromkeys(pool[latest == LEFT_OUT].tolist(), _straddling(arrangement))
    for held_out in drawn if latest is None else ():
        left = rows[Subset.train]
        chosen = (
            hold_out_groups(groups[left], fractions[held_out] * len(pool) / max(len(left), 1), rng)
            if len(left)
            else left
        )
        rows[Subset.train], rows[held_out] = np.delete(left, chosen), left[chosen]
    require(len(rows[Subset.train]) > 1, "Too few rows are left to train on, once near-copies are kept on one side.")
    return Split(
        rows[Subset.train],
        rows[Subset.validation],
        rows[Subset.test],
        skipped,
        count_copies(copies[pool]),
        notes,
        groups=groups,
        times=times,
    )


def _straddling(arrangement: Arrangement, held_out: str = "a later, held-out set") -> str:
    return f"{NEAR_COPY}{'' if arrangement.groups is None else ', or in one group with,'} a row in {held_out}"


def _hold_out_latest(
    pool: np.ndarray,
    groups: np.ndarray,
    labels: np.ndarray,
    arrangement: Arrangement,
    settings: DataSettings,
    fractions: tuple[float, float],
) -> tuple[np.ndarray | None, np.ndarray | None, list[str]]:
    """The side of each row in the pool, every row's time, and what to say. Two Nones call for a random draw."""
    order, times = getattr(settings, "split", Order.shuffled), arrangement.times
    if order == Order.shuffled or (order == Order.auto and times is None) or not len(pool):
        return None, None, []
    why = "data.split=ordered" if times is None else f"The rows are in date order, by {arrangement.date_column}"
    times = np.arange(len(labels)) if times is None else times
    held = Subset.test if fractions[0] else Subset.validation
    classes, counts = np.unique(labels[pool], return_counts=True)

    def has_all(wanted: np.ndarray, sides: np.ndarray, subset: Subset) -> bool:
        return bool(np.isin(wanted, labels[pool][sides == subset]).all())

    sides, note = latest_sides(groups[pool], times[pool], *fractions), f"{why}, so the {held.name} rows are the latest."
    if not any(fractions):
        return sides, times, []
    if order == Order.ordered:
        require(
            has_all(classes, sides, Subset.train),
            "With data.split=ordered, a class or the whole table has no rows left to train on. The rows may be sorted "
            "by class, or their groups may span the whole period. Use data.split=auto.",
        )
        return sides, times, [note]
    if not (has_all(classes, sides, Subset.train) and has_all(classes[counts > 1], sides, held)):
        times = _within_classes(times, labels, pool)
        sides = latest_sides(groups[pool], times[pool], *fractions)
        note = f"{why}, but the latest would leave a class out, so the {held.name} rows are the latest of each class."
    if np.mean(sides == LEFT_OUT) > MOST_LOST or not has_all(classes, sides, Subset.train):
        return None, None, [f"{why}, but groups or near-copies span the period, so the split is drawn at random."]
    return sides, times, [f"{note} data.split=shuffled draws them at random."]


def _within_classes(times: np.ndarray, labels: np.ndarray, pool: np.ndarray) -> np.ndarray:
    """Times that run from 0 to 1 in each class."""
    shares = np.zeros(len(times))
    for label in np.unique(labels[pool]):
        rows = pool[labels[pool] == label]
        shares[rows[np.argsort(times[rows], kind="stable")]] = np.linspace(0, 1, len(rows))
    return shares


def latest_sides(groups: np.ndarray, times: np.ndarray, test: float, validation: float) -> np.ndarray:
    """Each row's side: test rows last, and validation rows before them. A group's earlier sides are LEFT_OUT."""
    latest_first, sides = np.argsort(times, kind="stable")[::-1], np.full(len(times), Subset.train)
    tested = max(round(test * len(times)), 1) if test else 0
    sides[latest_first[: tested + round(validation * len(times))]] = Subset.validation
    sides[latest_first[:tested]] = Subset.test
    for held in (Subset.test, Subset.validation):
        sides[(sides < held) & np.isin(groups, groups[sides == held])] = LEFT_OUT
    return sides


def _kept_together(
    identical: np.ndarray, copies: np.ndarray, labels: np.ndarray, used: np.ndarray
) -> tuple[np.ndarray, list[int]]:
    """Each row's group, and the classes whose near-copies are let apart.

    Where one group is most of a class, as with a fixed camera or a log message, that is what the class looks like, and
    keeping it on one side would leave nothing to train or to test on.
    """
    copies = join(identical, copies)
    rows = np.flatnonzero(used)[np.unique(identical[used], return_index=True)[1]]
    classes = max(labels.max(), 0) + 1
    pairs, sizes = np.unique(copies[rows] * classes + labels[rows], return_counts=True)
    groups, of_class = np.divmod(pairs, classes)
    is_most = sizes > np.maximum(MOST_OF_A_CLASS * np.bincount(labels[rows])[of_class], FEWEST_ALIKE)
    if is_most.any():
        copies = join(identical, np.where(np.isin(copies, groups[is_most]), -1 - identical, copies))
    return copies, sorted(of_class[is_most].tolist())


def hold_out(sizes: np.ndarray, wanted: float) -> np.ndarray:
    """Which groups of these sizes to hold out: in order, each one that brings the count of rows nearer to `wanted`."""
    chosen = np.zeros(len(sizes), bool)
    for place, size in enumerate(sizes.tolist()):
        if wanted <= 0.5:
            break
        if size < 2 * wanted:
            chosen[place], wanted = True, wanted - size
    return chosen


def hold_out_groups(groups: np.ndarray, fraction: float, rng: np.random.Generator) -> np.ndarray:
    """A mask of about this fraction of the rows, in whole groups drawn at random. It has at least one group."""
    sizes = np.bincount(groups)
    order = rng.permutation(np.flatnonzero(sizes))
    chosen = order[hold_out(sizes[order], fraction * len(groups))]
    return np.isin(groups, chosen if len(chosen) else order[sizes[order].argmin()])


def draw_sides(group: np.ndarray, labels: np.ndarray, test: float, validation: float, seed: int) -> np.ndarray:
    """Each row's side. Groups move whole, and each class keeps a row in training."""
    rng = np.random.default_rng(seed)
    rarest_first = np.argsort(np.bincount(labels)[labels], kind="stable")
    groups, first = np.unique(group[rarest_first], return_index=True)
    group_label = labels[rarest_first][first]  # a group with several labels counts for its rarest
    side, sizes = np.full(groups.max() + 1, Subset.train), np.bincount(group)
    for label in np.unique(group_label):
        members = rng.permutation(groups[group_label == label])
        rows, spare = sizes[members].sum(), members[:-1]  # the last group stays in training
        tested = hold_out(sizes[spare], round(test * rows))
        if test and len(spare) and not tested.any():
            tested[sizes[spare].argmin()] = True
        rest = spare[~tested]
        side[spare[tested]] = Subset.test
        side[rest[hold_out(sizes[rest], round(validation * rows))]] = Subset.validation
    for label in np.setdiff1d(labels, labels[side[group] == Subset.train]):
        side[group[labels == label][0]] = Subset.train
    return side[group]
