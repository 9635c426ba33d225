"""Training, validation and test rows, where rows share images or groups and none of those may be on two sides."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee

from trainbook.common.console import counted, say
from trainbook.common.data.settings import Order, TargetSettings
from trainbook.common.data.splits import Split, Subset, hold_out_groups
from trainbook.common.errors import require

NO_LINK = -1
LEAST_KEPT = 0.25  # of the rows, when those that straddle a cut are skipped
STRADDLES = "straddles the split"


@dataclass
class Links:
    """Each row's images and group, as numbers from 0, or NO_LINK."""

    images: np.ndarray  # (rows, images in a row); numbered in the order of their names
    groups: np.ndarray  # (rows,)

    def touching(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Whether each of `rows` shares an image or a group with one of `others`."""
        images, groups = (
            np.isin(ids[rows], ids[others]) & (ids[rows] != NO_LINK) for ids in (self.images, self.groups)
        )
        return images.any(axis=1) | groups

    def components(self, rows: np.ndarray, by_images: bool = True) -> np.ndarray:
        """Equal for rows that are linked, directly or through other rows."""
        groups = np.where(self.groups[rows] == NO_LINK, NO_LINK, self.groups[rows] + self.images.max() + 1)
        ids = np.column_stack([groups, self.images[rows]] if by_images else [groups])
        places, columns = np.nonzero(ids != NO_LINK)
        graph = _graph(places, len(rows) + ids[places, columns], len(rows) + ids.max() + 1)
        return np.unique(connected_components(graph)[1][: len(rows)], return_inverse=True)[1]


def split_linked(
    links: Links, given: np.ndarray, unusable: dict[int, str], settings: TargetSettings, seed: int, advice: str
) -> Split:
    """`given` is the Subset on which the user put each row. One that the user did not give is drawn from training."""
    skipped, rng = dict(unusable), np.random.default_rng(seed)
    usable = np.setdiff1d(np.arange(len(given)), list(unusable))
    rows = {side: usable[given[usable] == side] for side in Subset}
    for held in (side for side in (Subset.test, Subset.validation) if side in given):
        require(len(rows[held]), f"The {held.name} set has no usable rows.")
        for side in (side for side in Subset if side < held):
            shared = links.touching(rows[side], rows[held])
            skipped |= dict.fromkeys(
                rows[side][shared].tolist(), f"shares an image or a group with the {held.name} set"
            )
            rows[side] = rows[side][~shared]
    require(
        len(rows[Subset.train]) > 1,
        f"Fewer than two rows are left to train on, and {len(skipped) - len(unusable):,} share an image or a group "
        f"with the held-out rows.{advice}",
    )

    test_fraction = 0 if Subset.test in given else settings.test_fraction
    validation_fraction = 0 if Subset.validation in given else settings.validation_fraction / (1 - test_fraction)
    for side, fraction in ((Subset.test, test_fraction), (Subset.validation, validation_fraction)):
        pool = rows[Subset.train]
        cuts = _cuts(links, pool, fraction, settings.split, rng) if fraction else iter(())
        if cut := next((cut for cut in cuts if _is_fair(len(cut[0]), len(cut[1]), len(pool), fraction)), None):
            rows[Subset.train], rows[side], how = cut
            skipped |= dict.fromkeys(np.setdiff1d(pool, np.concatenate(cut[:2])).tolist(), STRADDLES)
            say(f"The {side.name} rows are {how}.")
        elif fraction:
            require(
                side != Subset.test,
                f"Too few of the {len(pool):,} rows remain if a test set is to share no image or group with training. "
                f"Give a test set with --test-data (TEST= with make), or check data.group.{advice}",
            )
            say("Too few rows would remain beside a validation set, so there is none, and the last epoch is kept.")
    return Split(rows[Subset.train], rows[Subset.validation], rows[Subset.test], skipped)


def _is_fair(kept: int, held: int, total: int, fraction: float) -> bool:
    used = kept + held
    return kept > 1 and used >= LEAST_KEPT * total and fraction / 2 <= held / used <= fraction + 0.3


def _cuts(
    links: Links, rows: np.ndarray, fraction: float, order: Order, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray, str]]:
    """Ways to part the rows, best first: those that stay, those held out, and what the latter are."""
    if order == Order.ordered:
        before, last = np.split(rows, [len(rows) - max(round(fraction * len(rows)), 1)])
        yield before[~links.touching(before, last)], last, "the last of the list"
        return

    # A row with one image that links nothing goes where its other image goes.
    images = np.where(links.images[rows] == NO_LINK, links.images[rows].max(axis=1, keepdims=True), links.images[rows])
    images = np.unique(images, return_inverse=True)[1].reshape(images.shape)
    has_groups = (links.groups[rows] != NO_LINK).any()
    components = links.components(rows) if has_groups else _join_interleaved(links.components(rows), images)
    held = hold_out_groups(components, fraction, rng)
    yield (
        rows[~held],
        rows[held],
        f"{len(np.unique(components[held])):,} of {counted(components.max() + 1, 'unconnected set')} of pairs",
    )

    if has_groups:  # a cut between images would go through the user's groups
        held = hold_out_groups(links.components(rows, by_images=False), fraction, rng)
        yield (
            rows[~held & ~links.touching(rows, rows[held])],
            rows[held],
            "whole groups, which shared images had joined",
        )
        return

    in_order = _place_in_sequence(images)
    places = rng.permutation(images.max() + 1) if in_order is None else in_order
    first, last = places[images].min(axis=1), places[images].max(axis=1)
    cuts = np.arange(1, len(places) + 1)
    before, after = np.searchsorted(np.sort(last), cuts), len(rows) - np.searchsorted(np.sort(first), cuts)
    cut = cuts[np.abs(after / np.maximum(before + after, 1) - fraction).argmin()]
    which = "images drawn at random" if in_order is None else "the last images of a sequence"
    yield (
        rows[last < cut],
        rows[first >= cut],
        f"among {which}, since the pairs are too connected to hold out whole sets",
    )


def _place_in_sequence(images: np.ndarray) -> np.ndarray | None:
    """Each image's place, if there is an order in which pairs are near neighbours, as the frames of a video are.

    Neighbours look alike, so images drawn at random would test the network on what it has nearly seen.
    """
    count = images.max() + 1
    images = images[images[:, 0] != images[:, -1]]
    by_links = np.argsort(reverse_cuthill_mckee(_graph(images[:, 0], images[:, -1], count), symmetric_mode=True))
    if len(images) and by_links[images[0, 0]] > by_links[images[-1, 0]]:
        by_links = count - 1 - by_links  # the same way as the list runs
    return next((places for places in (np.arange(count), by_links) if _usual_step(places[images], count)), None)


def _usual_step(places: np.ndarray, count: int) -> float:
    """How far apart a pair's images usually are, or 0 if that is no nearer than by chance (0.3 of the count)."""
    steps = np.ptp(places, axis=1)
    step = float(np.median(steps[steps > 0])) if steps.any() else 0
    return step if step <= max(count / 8, 2) else 0


def _join_interleaved(components: np.ndarray, images: np.ndarray) -> np.ndarray:
    """Frames (1, 6), (2, 7), (3, 8) share no image, yet they are one stretch of one video. So join what overlaps."""
    near = np.flatnonzero(np.ptp(images, axis=1) <= 4 * _usual_step(images, images.max() + 1))
    near = near[np.argsort(images[near].min(axis=1), kind="stable")]
    overlaps = images[near[1:]].min(axis=1) < np.maximum.accumulate(images[near].max(axis=1))[:-1]
    graph = _graph(components[near[1:][overlaps]], components[near[:-1][overlaps]], components.max() + 1)
    return connected_components(graph)[1][components]


def _graph(starts: np.ndarray, ends: np.ndarray, nodes: int) -> csr_array:
    both_ways = np.concatenate([starts, ends]).astype(np.int32), np.concatenate([ends, starts]).astype(np.int32)
    return coo_array((np.ones(2 * len(starts)), both_ways), shape=(nodes, nodes)).tocsr()
