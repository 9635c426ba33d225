"""The two ways to hold rows out: whole groups at random, or the latest rows."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import IntEnum

import numpy as np

from ..errors import require
from .relations import NO_LINK, Relations, components, mixed, touching

LEFT_OUT = -1  # in place of a Subset, for a row that is linked to one in a later set
ABOUT = 1.5  # a set within this factor of its asked size has about that size
MANY_BOUND = 0.1  # if near-copies bind this share of the rows, they change what the score means
MOST_LEFT_OUT = 0.25  # of the rows, before data.split=auto gives up the order of dates


class Subset(IntEnum):
    train = 0
    validation = 1
    test = 2


@dataclass(frozen=True)
class Pool:
    """The rows from which sets are drawn, numbered from 0, and the shares of them to hold out."""

    relations: Relations
    strata: np.ndarray  # each row's class; all 0 if there are none
    test: float
    validation: float
    seed: int

    def __len__(self) -> int:
        return len(self.strata)


@dataclass
class Draw:
    """Each array has an entry for every row of the pool."""

    sets: np.ndarray  # a Subset, or LEFT_OUT
    notes: list[str] = field(default_factory=list)  # what to say of it
    times: np.ndarray | None = None  # the order in which it cut the rows, if it did
    groups: np.ndarray | None = None  # what it kept whole, if it was random


def draw_at_random(pool: Pool) -> Draw:
    """Hold out linked rows together, and near-copies too, as far as that leaves sets like those drawn without them."""
    linked = components(pool.relations.links)
    plain = hold_out_groups(pool, linked)
    for loosened, groups in enumerate(tightest_first(pool.relations)):
        sets = plain if groups.max() == linked.max() else hold_out_groups(pool, groups)
        if not _is_like(sets, plain, pool.strata):
            continue
        bound = np.count_nonzero(np.bincount(groups)[groups] > np.bincount(linked)[linked])
        notes = []
        if loosened:
            notes.append("Some groups of near-copies are too large to keep in one set, so they are split like others.")
        elif bound > MANY_BOUND * len(pool) and pool.test:
            notes.append(
                "Near-copies stay in one set, so the score is for inputs unlike any that the model saw. If such "
                "inputs recur in use, data.near_copies=false tests on them too."
            )
        return Draw(sets, notes, groups=groups)
    raise AssertionError("The loosest groups are the linked ones.")


def tightest_first(relations: Relations) -> Iterator[np.ndarray]:
    """Groups of rows to keep together. Each time the largest sets of near-copies are let go, and at last exact ones."""
    links = relations.links
    exact = relations.exact[:, None]
    copies = relations.copies
    sizes = np.where(copies == NO_LINK, 0, np.bincount(copies.ravel() + 1)[copies + 1])
    largest = sizes.max(initial=0)
    while largest > 1:
        yield components(links, exact, np.where(sizes <= largest, copies, NO_LINK))
        largest = sizes[sizes <= largest // 2].max(initial=0)
    yield components(links, exact)
    yield components(links)


def _is_like(sets: np.ndarray, plain: np.ndarray, strata: np.ndarray) -> bool:
    """Whether each set has about as many rows as in the plain draw, and each class of which that has several."""
    for subset in Subset:
        found, wanted = (np.bincount(strata[each == subset], minlength=strata.max() + 1) for each in (sets, plain))
        is_about = wanted.sum() / ABOUT <= found.sum() <= wanted.sum() * ABOUT + 2
        if not is_about or (found[wanted > 1] == 0).any():
            return False
    return True


def in_drawn_order(pool: Pool, groups: np.ndarray) -> list[np.ndarray]:
    """The groups of each class, in the order of a seeded hash. One with several classes counts for its rarest.

    A group's hash is that of one of its rows, so finding a group, or adding rows, moves few others.
    """
    tickets = np.full(groups.max() + 1, np.iinfo(np.uint64).max)
    np.minimum.at(tickets, groups, pool.relations.tickets)
    rarest_first = np.lexsort([pool.strata, np.bincount(pool.strata)[pool.strata]])
    numbers, first = np.unique(groups[rarest_first], return_index=True)
    strata = pool.strata[rarest_first[first]]
    order = np.lexsort([mixed(tickets[numbers], pool.seed), strata])
    return np.split(numbers[order], np.flatnonzero(np.diff(strata[order])) + 1)


def hold_out_groups(pool: Pool, groups: np.ndarray) -> np.ndarray:
    """Each row's set. Groups move whole, and each class keeps a row in training and, if it can, gets a test row."""
    sizes = np.bincount(groups)
    sets = np.full(len(sizes), Subset.train)
    for members in in_drawn_order(pool, groups):
        rows = sizes[members].sum()
        spare = members[:-1]  # the last group stays in training
        tested = _nearest_to(sizes[spare], round(pool.test * rows))
        if pool.test and len(spare) and not tested.any():
            tested[sizes[spare].argmin()] = True
        rest = spare[~tested][::-1]  # from the other end, so that the two sets do not shift each other
        sets[spare[tested]] = Subset.test
        sets[rest[_nearest_to(sizes[rest], round(pool.validation * rows))]] = Subset.validation
    if round(pool.validation * len(pool)) and Subset.validation not in sets and not pool.strata.any():
        trained = members[sets[members] == Subset.train]  # there is one class
        if len(trained) > 1:
            sets[trained[sizes[trained].argmin()]] = Subset.validation
    for stratum in np.setdiff1d(pool.strata, pool.strata[sets[groups] == Subset.train]):
        sets[groups[pool.strata == stratum][0]] = Subset.train
    return sets[groups]


def _nearest_to(sizes: np.ndarray, wanted: float) -> np.ndarray:
    """Which groups of these sizes to take: in order, each one that brings the count of rows nearer to `wanted`."""
    chosen = np.zeros(len(sizes), bool)
    for place, size in enumerate(sizes.tolist()):
        if wanted <= 0.5:
            break
        if size < 2 * wanted:
            chosen[place] = True
            wanted -= size
    return chosen


def draw_latest(pool: Pool, reason: str, is_required: bool) -> Draw | None:
    """Hold out the latest rows, or the last if there are no dates. `reason` starts what is said of it.

    Unless the order is required, this gives None where it would cost too many rows.
    """
    times = np.arange(len(pool)) if pool.relations.times is None else pool.relations.times
    if not (pool.test or pool.validation):  # folds follow the draw, so see whether a test set could be cut off
        trial = Draw(times, times=times) if is_required else draw_latest(replace(pool, test=0.2), reason, is_required)
        return trial and Draw(np.full(len(pool), Subset.train), times=trial.times)
    sets = hold_out_latest(pool, times)
    held = Subset.test if pool.test else Subset.validation
    counts = np.bincount(pool.strata)

    def has_classes(subset: Subset, fewest_rows: int) -> bool:
        return bool(np.isin(np.flatnonzero(counts >= fewest_rows), pool.strata[sets == subset]).all())

    note = f"{reason}, so the {held.name} rows are the latest."
    if is_required:
        require(
            has_classes(Subset.train, 1),
            "With data.split=ordered, a class or the whole table has no rows left to train on. The rows may be sorted "
            "by class, or their groups may span the whole period. Use data.split=auto.",
        )
        return Draw(sets, [note], times)
    if not (has_classes(Subset.train, 1) and has_classes(held, 2)):
        times = _within_classes(times, pool.strata)
        sets = hold_out_latest(pool, times)
        note = (
            f"{reason}, but the latest would leave a class out, so the {held.name} rows are the latest of each class."
        )
    if np.mean(sets == LEFT_OUT) > MOST_LEFT_OUT or not has_classes(Subset.train, 1):
        return None
    return Draw(sets, [f"{note} data.split=shuffled draws them at random."], times)


def hold_out_latest(pool: Pool, times: np.ndarray) -> np.ndarray:
    """Each row's set: test rows last, and validation rows before them. An earlier row linked to those is LEFT_OUT."""
    latest_first = np.argsort(times, kind="stable")[::-1]
    tested = max(round(pool.test * len(pool)), 1) if pool.test else 0
    sets = np.full(len(pool), Subset.train)
    sets[latest_first[: tested + round(pool.validation * len(pool))]] = Subset.validation
    sets[latest_first[:tested]] = Subset.test
    return without_linked_rows(sets, pool.relations.links)


def without_linked_rows(sets: np.ndarray, links: np.ndarray) -> np.ndarray:
    """The sets, with each row LEFT_OUT that is linked to one in a later set."""
    sets = sets.copy()
    for held in (Subset.test, Subset.validation):
        sets[(sets < held) & touching(links, links[sets == held])] = LEFT_OUT
    return sets


def _within_classes(times: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Times that run from 0 to 1 in each class."""
    shares = np.zeros(len(times))
    for stratum in np.unique(strata):
        rows = np.flatnonzero(strata == stratum)
        shares[rows[np.argsort(times[rows], kind="stable")]] = np.linspace(0, 1, len(rows))
    return shares
