"""The draw for rows that share inputs, as pairs share images. It may have to leave out rows that link two sets."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..errors import require
from .draws import Draw, Pool, Subset, draw_at_random, hold_out_groups, without_linked_rows
from .relations import NO_LINK, components, touching

LEAST_KEPT = 0.25  # of the rows, once those that share an input with a held-out one are left out
MOST_EXTRA = 0.3  # a cut may hold out from half of the asked share to this much more


class Cut(NamedTuple):
    """A way to hold out some rows. Each array has an entry for every one of them."""

    is_held: np.ndarray
    description: str  # of the held-out rows
    times: np.ndarray | None = None  # these two are as in Draw
    groups: np.ndarray | None = None


def draw_linked(pool: Pool, scenes: np.ndarray, order: np.ndarray, cut: Callable[[np.ndarray, float], Cut]) -> Draw:
    """Hold out the test rows and then the validation rows, each by the first cut that gives about the asked share.

    Args:
        scenes: a number for each row. Unless the user gave groups, rows that share one stay together if they can.
        order: what makes a row one of the last.
        cut: the last resort, which divides linked rows. It takes the numbers of some rows and the share to hold out.
    """
    links = pool.relations.links
    has_groups = (links[:, -1] != NO_LINK).any()
    bound = links if has_groups else np.column_stack([links, scenes + links.max() + 1])
    linked = components(bound)
    whole = draw_at_random(replace(pool, relations=replace(pool.relations, links=bound)))
    assert whole.groups is not None
    holds_copies = whole.groups.max() == components(bound, pool.relations.copies).max()

    def cuts(rows: np.ndarray, subset: Subset, share: float) -> Iterator[Cut]:
        """Those that cost no row come first."""
        at_random = "whole sets of linked rows, drawn at random"
        if holds_copies or has_groups:
            yield Cut(whole.sets[rows] == subset, at_random, groups=whole.groups)
        else:
            yield _last_sets(linked[rows], order[rows], share)
        yield Cut(hold_out_groups(pool, linked)[rows] == subset, at_random, groups=linked)
        if has_groups:  # a cut between images would go through them
            sets = hold_out_groups(pool, components(links[:, -1:]))
            yield Cut(sets[rows] == subset, "whole groups, which shared images had joined")
        else:
            yield cut(rows, share)

    sets = np.full(len(pool), Subset.train)
    made = {}
    notes = []
    for subset, share in ((Subset.test, pool.test), (Subset.validation, pool.validation / (1 - pool.test))):
        rows = np.flatnonzero(sets == Subset.train)
        if not share:
            continue
        if fair := next((each for each in cuts(rows, subset, share) if _is_fair(each, links[rows], share)), None):
            sets[rows[fair.is_held]] = subset
            sets = without_linked_rows(sets, links)
            made[subset] = fair
            notes.append(f"The {subset.name} rows are {fair.description}.")
            continue
        require(
            subset != Subset.test,
            f"Too few of the {len(rows):,} rows remain if a test set is to share no image or group with training. "
            "Give a test set with --test-data (TEST= with make), or check data.group.",
        )
        notes.append("Too few rows would remain beside a validation set, so the last epoch is kept without one.")
    if not made:
        return replace(whole, sets=sets, notes=notes)
    first = made[max(made)]  # it was made of all the rows, and folds follow it
    return Draw(sets, notes + (whole.notes if first.groups is whole.groups else []), first.times, first.groups)


def _last_sets(linked: np.ndarray, order: np.ndarray, share: float) -> Cut:
    """The last rows, with all that are linked to them."""
    ends = np.zeros(linked.max() + 1, order.dtype)
    np.maximum.at(ends, linked, order)
    times = ends[linked]
    first_held = np.sort(times)[-max(round(share * len(times)), 1)]
    why = "near-copies join too many to stay in one set, as in one slow clip or from a fixed camera"
    return Cut(times >= first_held, f"the last ones, since {why}", times=times)


def _is_fair(cut: Cut, links: np.ndarray, share: float) -> bool:
    """Whether a cut keeps enough of the rows, and holds out about this share of those."""
    kept = np.count_nonzero(~cut.is_held & ~touching(links, links[cut.is_held]))
    held = np.count_nonzero(cut.is_held)
    used = kept + held
    return kept > 1 and used >= LEAST_KEPT * len(links) and share / 2 <= held / used <= share + MOST_EXTRA
