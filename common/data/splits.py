"""The one split into training, validation and test rows. docs/splits.md gives its rules."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from ..console import listing
from ..errors import require
from .draws import LEFT_OUT, Draw, Pool, Subset, draw_at_random, draw_latest, without_linked_rows
from .relations import NO_LINK, Relations, first_equal, touching
from .settings import Order, TableSettings

ENOUGH_NEW_ROWS = 30  # to judge by, where most rows are not new
LEAST_NEW_SHARE = 0.25  # of the validation rows. If fewer are new, inputs recur by nature, and choices must suit those


@dataclass
class Split:
    """Row numbers. Every row that was read is in one of `train`, `validation`, `familiar`, `test` and `skipped`."""

    train: np.ndarray
    validation: np.ndarray  # the validation rows that make choices, such as the epoch
    test: np.ndarray
    skipped: dict[int, str]  # row -> why
    relations: Relations
    known: np.ndarray  # for every row: whether the run that this one starts from may have learnt a copy of it
    # Validation rows that make no choice, since training has copies of them.
    familiar: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    left_out: list[int] = field(default_factory=list)  # skipped rows that are usable, but linked to held-out ones
    notes: list[str] = field(default_factory=list)  # what to say about how it was drawn
    times: np.ndarray | None = None  # for every row, if the latest were held out: its place in that order
    groups: np.ndarray | None = None  # for every row, if they were drawn at random: what was kept whole

    @property
    def all_validation(self) -> np.ndarray:
        return np.union1d(self.validation, self.familiar)

    @property
    def used(self) -> np.ndarray:
        return np.sort(np.concatenate([self.train, self.all_validation, self.test]))

    def counts(self) -> dict[str, int]:
        return {
            "train": len(self.train),
            "validation": len(self.all_validation),
            "test": len(self.test),
            "skipped": len(self.skipped),
        }

    def copied_rows(self) -> np.ndarray:
        """The rows that are used, and of which another such row has a copy or near-copy."""
        used = self.used
        relations = self.relations.take(used)
        has_copy = self.relations.copy_among(used, used) != NO_LINK
        if relations.copies.shape[1] == 1:
            return used[has_copy]
        # That two pairs share an image makes neither a copy.
        different = np.unique(np.column_stack([relations.copies.ravel(), relations.links[:, :-1].ravel()]), axis=0)
        numbers, counts = np.unique(different[:, 0], return_counts=True)
        is_repeated = np.bincount(relations.exact)[relations.exact] > 1
        return used[has_copy & (touching(relations.copies, numbers[counts > 1]) | is_repeated)]

    def is_new(self, rows: np.ndarray, learnt: np.ndarray) -> np.ndarray:
        """For each of `rows`, whether a model that learnt from the rows `learnt` has seen nothing like it."""
        return (self.relations.copy_among(rows, learnt) == NO_LINK) & ~self.known[rows]

    def choosing_by_new_rows(self) -> "Split":
        """With only the new validation rows in `validation`, if there are enough of them."""
        rows = self.all_validation
        is_new = self.is_new(rows, self.train)
        if not are_enough(is_new) or is_new.sum() < LEAST_NEW_SHARE * len(rows):
            is_new[:] = True
        return replace(self, validation=rows[is_new], familiar=rows[~is_new])

    def skipped_by_reason(self) -> list[tuple[str, int]]:
        return Counter(reason.partition(":")[0] for reason in self.skipped.values()).most_common()

    def remarks(self) -> list[str]:
        """For the terminal and the report."""
        remarks = list(self.notes)
        if copies := len(self.copied_rows()):
            remarks.insert(0, f"{copies:,} rows are copies or near-copies of others. A run lists them in copies.csv.")
        if len(self.familiar):
            remarks.append(f"Choices such as the epoch go by the {len(self.validation):,} new validation rows.")
        return remarks

    def describe(self) -> list[str]:
        counts = ", ".join(f"{count:,} {subset}" for subset, count in self.counts().items())
        skipped = [f"  {count:,} skipped: {reason}" for reason, count in self.skipped_by_reason()]
        return [f"Rows: {counts}.", *skipped, *self.remarks()]


def are_enough(is_new: np.ndarray) -> bool:
    """Whether the new ones among these rows can stand for them."""
    return bool(is_new.sum() >= min(ENOUGH_NEW_ROWS, len(is_new) / 2))


def split_rows(
    relations: Relations,
    strata: np.ndarray | None,
    given: np.ndarray,
    unusable: dict[int, str],
    settings: TableSettings,
    seed: int,
    date_column: str = "",
    draw: Callable[[Pool], Draw] = draw_at_random,
    label_sets: np.ndarray | None = None,
    keeps_repeats: bool = False,
) -> Split:
    """Split the usable rows. A set that the user did not give is drawn from the training rows.

    Args:
        strata: each row's class, if there are classes. A repeat with one class is used once, unless `keeps_repeats`.
        given: the Subset in which the user put each row.
        draw: what holds rows out where they have no order in time.
        label_sets: equal for rows with the same labels, if a row's stratum does not tell them all.
    """
    skipped = dict(unusable)
    sets = given.astype(np.int64)
    sets[list(skipped)] = LEFT_OUT
    for held in (Subset.test, Subset.validation):
        require(held in sets or held not in given, f"The {held.name} set has no usable row.")
    if strata is not None and not keeps_repeats:
        repeats = _repeats(relations, strata if label_sets is None else label_sets, sets)
        skipped |= dict.fromkeys(repeats.tolist(), "repeat of an earlier row")
        sets[repeats] = LEFT_OUT
    usable = np.flatnonzero(sets != LEFT_OUT)
    sets[usable] = without_linked_rows(sets[usable], relations.links[usable])

    rows = np.flatnonzero(sets == Subset.train)
    _require_training_rows(len(rows), skipped, linked=np.count_nonzero(sets[usable] == LEFT_OUT))
    can_spare_rows = len(rows) > 2 or strata is not None
    pool = Pool(
        relations=relations.take(rows),
        strata=np.zeros(len(rows), np.int64) if strata is None else strata[rows],
        test=settings.test_fraction if Subset.test not in given and can_spare_rows else 0,
        validation=settings.validation_fraction if Subset.validation not in given and can_spare_rows else 0,
        seed=seed,
    )
    drawn = _draw(pool, settings, date_column, draw)
    sets[rows] = drawn.sets
    left_out = usable[sets[usable] == LEFT_OUT].tolist()
    _require_training_rows(np.count_nonzero(sets == Subset.train), skipped, linked=len(left_out))
    require(
        Subset.test in sets or not pool.test,
        "No rows are left to test on. That takes two different rows of a class, which data.group does not put in one "
        "group. Check data.group and data.label, or give a test set with --test-data (TEST= with make).",
    )
    shared = "a group or an image" if relations.copies.shape[1] > 1 else "a group"
    return Split(
        train=np.flatnonzero(sets == Subset.train),
        validation=np.flatnonzero(sets == Subset.validation),
        test=np.flatnonzero(sets == Subset.test),
        skipped=skipped | dict.fromkeys(left_out, f"shares {shared} with a held-out row"),
        relations=relations,
        known=np.zeros(len(sets), bool),
        left_out=left_out,
        notes=drawn.notes,
        times=_for_every_row(drawn.times, rows, len(sets)),
        groups=_for_every_row(drawn.groups, rows, len(sets)),
    )


def _draw(pool: Pool, settings: TableSettings, date_column: str, otherwise: Callable[[Pool], Draw]) -> Draw:
    is_dated = pool.relations.times is not None
    if settings.split == Order.shuffled or (settings.split == Order.auto and not is_dated):
        return otherwise(pool)
    reason = f"The rows are in date order, by {date_column}" if is_dated else "data.split=ordered"
    if drawn := draw_latest(pool, reason, is_required=settings.split == Order.ordered):
        return drawn
    drawn = otherwise(pool)
    return replace(drawn, notes=[f"{reason}, but groups span the period, so the dates are not used.", *drawn.notes])


def _repeats(relations: Relations, strata: np.ndarray, sets: np.ndarray) -> np.ndarray:
    """The rows that repeat an earlier one's input and class. A set of the user's stays whole."""
    rows = np.flatnonzero(sets == Subset.train)
    if relations.times is not None:
        rows = rows[np.argsort(relations.times[rows], kind="stable")]
    rows = rows[relations.exact[rows] != NO_LINK]
    input_and_class = relations.exact[rows] * (strata.max() + 1) + strata[rows]
    return np.sort(rows[first_equal(input_and_class) != np.arange(len(rows))])


def _require_training_rows(count: int, skipped: dict[int, str], linked: int) -> None:
    reasons = f" Skipped: {listing(dict.fromkeys(skipped.values()), 4)}." if skipped else ""
    if linked:
        reasons += f" {linked:,} share a group or an image with held-out rows: see data.group and --test-data."
    require(count > 1, f"Too few rows are left to train on.{reasons}")


def _for_every_row(values: np.ndarray | None, rows: np.ndarray, count: int) -> np.ndarray | None:
    if values is None:
        return None
    spread = np.zeros(count, values.dtype)
    spread[rows] = values
    return spread
