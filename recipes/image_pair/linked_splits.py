"""Training, validation and test rows, with no image, near-copy of an image or group in two of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee

from trainbook.common.console import counted
from trainbook.common.data.copies import join
from trainbook.common.data.image.store import cached_copies
from trainbook.common.data.labels import NEVER_A_NAME, label_key
from trainbook.common.data.settings import Order, TargetSettings
from trainbook.common.data.splits import NO_ARRANGEMENT, Arrangement, Split, Subset, hold_out_groups
from trainbook.common.errors import require

from .config import Config
from .data import PairRows

NO_LINK = -1
LEAST_KEPT = 0.25  # of the rows, when those that straddle a cut are skipped
STRADDLES = "straddles the split"
BY_DATE = "the latest, since the list is in date order, by"
ALL_ALIKE = (
    "Most pairs are linked by near-copies, as in one slow clip or from a fixed camera, so the {} rows have near-copies "
    "in training. Their score says nothing about other scenes."
)

Cut = tuple[np.ndarray, np.ndarray, str]  # the rows that stay, those held out, and what the latter are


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


def split_pairs(rows: PairRows, config: Config) -> Split:
    pairs, (identical, alike) = rows.pairs, _links(rows)
    advice = _reference_advice(identical, rows.paths)
    split = split_linked(
        alike, identical, rows.given, rows.unusable, config.data, config.seed, advice, rows.arrangement
    )
    held_out = np.concatenate([split.validation, split.test])
    are_apart = not alike.touching(split.train, held_out).any()
    used = np.sort(np.concatenate([split.train, split.validation, split.test]))
    split.groups = _numbered_sets(alike if are_apart else identical, used)
    if are_apart:
        usable = np.setdiff1d(np.arange(len(pairs)), list(rows.unusable))
        split.copies = _count_copies(alike.images[usable], pairs[usable])
    elif (alike.groups == NO_LINK).all():  # one scene: folds must be cut in order, as it was
        split.times = np.arange(len(pairs)) if split.train.max() < held_out.min() else pairs.min(axis=1)
    if any(BY_DATE in note for note in split.notes):
        split.times = rows.arrangement.times
    return split


def linked_rows(rows: PairRows) -> np.ndarray:
    """For `evaluate`: equal where rows share an image, a near-copy or a group."""
    return _numbered_sets(_links(rows)[1], np.setdiff1d(np.arange(len(rows.pairs)), list(rows.unusable)))


def _numbered_sets(links: Links, used: np.ndarray) -> np.ndarray:
    numbers = np.arange(len(links.groups)) + len(links.groups)  # a row that is not used links nothing
    numbers[used] = _linked_sets(links, used)
    return numbers


def _links(rows: PairRows) -> tuple[Links, Links]:
    """By identical images, and by near-copies too. An image is known by its pixels, whatever its name."""
    keys, pairs = rows.store.keys, rows.pairs
    same, near = _first_equal(keys), _first_equal(join(keys, cached_copies(rows.store.thumbnails)))
    # A reference's near-copy is the reference too, unless both images of the pair look like it, as a clip's frames do.
    is_like = np.isin(near[pairs], near[rows.references])
    is_reference = np.isin(same[pairs], same[rows.references]) | (is_like & ~is_like.all(axis=1, keepdims=True))
    groups = _group_numbers(rows.groups)
    identical, alike = (Links(np.where(is_reference, NO_LINK, ids[pairs]), groups) for ids in (same, near))
    return identical, alike


def _first_equal(values: np.ndarray) -> np.ndarray:
    """For each value, the place of the first that equals it."""
    _, first, inverse = np.unique(values, return_index=True, return_inverse=True)
    return first[inverse]


def _group_numbers(groups: np.ndarray) -> np.ndarray:
    named = [name for name in dict.fromkeys(groups) if name and not NEVER_A_NAME.fullmatch(name)]
    numbers = {key: number for number, key in enumerate(dict.fromkeys(map(label_key, named)))}
    number_of = {name: numbers[label_key(name)] for name in named}
    return np.array([number_of.get(name, NO_LINK) for name in groups])


def _count_copies(images: np.ndarray, files: np.ndarray) -> int:
    """How many rows have an image of which another row has a copy or near-copy."""
    is_copied = images != NO_LINK
    for owners in (files, np.indices(images.shape)[0]):  # it must be in two files, and in two rows
        numbers, counts = np.unique(np.unique([images.ravel(), owners.ravel()], axis=1)[0], return_counts=True)
        is_copied &= np.isin(images, numbers[counts > 1])
    return int(is_copied.any(axis=1).sum())


def _reference_advice(links: Links, paths: np.ndarray) -> str:
    counts = np.bincount(links.images[links.images != NO_LINK], minlength=1)
    if counts.max() <= max(len(paths) / 2, 2):
        return ""
    path = paths[links.images == counts.argmax()][0]
    return f" Most pairs use {path}. If it is a fixed reference, allow it on every side with data.reference."


def split_linked(
    alike: Links,
    identical: Links,
    given: np.ndarray,
    unusable: dict[int, str],
    settings: TargetSettings,
    seed: int,
    advice: str,
    dates: Arrangement = NO_ARRANGEMENT,
) -> Split:
    """Near-copies are one image in `alike`. Where that leaves no fair split, only `identical` images are kept apart.

    `given` is the Subset in which the user put each row. One that the user did not give is drawn from training.
    """
    skipped, notes, rng = dict(unusable), [], np.random.default_rng(seed)
    usable = np.setdiff1d(np.arange(len(given)), list(unusable))
    rows = {subset: usable[given[usable] == subset] for subset in Subset}
    for held_out in (each for each in (Subset.test, Subset.validation) if each in given):
        require(len(rows[held_out]), f"The {held_out.name} set has no usable rows.")
        links, pool = alike, rows[Subset.train]
        others = pool[~identical.touching(pool, rows[held_out])]
        if np.count_nonzero(~alike.touching(others, rows[held_out])) < LEAST_KEPT * len(others):
            links = identical
            notes.append(ALL_ALIKE.format(held_out.name))
        for subset in (each for each in Subset if each < held_out):
            is_linked = links.touching(rows[subset], rows[held_out])
            reason = f"shares an image, a near-copy or a group with the {held_out.name} set"
            skipped |= dict.fromkeys(rows[subset][is_linked].tolist(), reason)
            rows[subset] = rows[subset][~is_linked]
    require(
        len(rows[Subset.train]) > 1,
        f"Fewer than two rows are left to train on, and {len(skipped) - len(unusable):,} share an image or a group "
        f"with the held-out rows.{advice}",
    )

    test_fraction = 0 if Subset.test in given else settings.test_fraction
    validation_fraction = 0 if Subset.validation in given else settings.validation_fraction / (1 - test_fraction)
    for subset, fraction in ((Subset.test, test_fraction), (Subset.validation, validation_fraction)):
        if not fraction:
            continue
        pool = rows[Subset.train]
        cuts = chain(_cuts_by_date(alike, pool, fraction, dates), _cuts(alike, pool, fraction, settings.split, rng))
        cut = _first_fair(cuts, len(pool), fraction)
        if not cut and not np.array_equal(alike.images[pool], identical.images[pool]):
            cuts = _cuts_of_one_scene(identical, pool, fraction, settings.split, rng)
            cut = _first_fair(chain(_cuts_by_date(identical, pool, fraction, dates), cuts), len(pool), fraction)
            if cut and alike.touching(cut[0], cut[1]).any():
                notes.append(ALL_ALIKE.format(subset.name))
        if cut:
            rows[Subset.train], rows[subset], how = cut
            skipped |= dict.fromkeys(np.setdiff1d(pool, np.concatenate(cut[:2])).tolist(), STRADDLES)
            notes.append(f"The {subset.name} rows are {how}.")
        else:
            require(
                subset != Subset.test,
                f"Too few of the {len(pool):,} rows remain if a test set is to share no image or group with training. "
                f"Give a test set with --test-data (TEST= with make), or check data.group.{advice}",
            )
            notes.append("Too few rows would remain beside a validation set, so the last epoch is kept without one.")
    return Split(rows[Subset.train], rows[Subset.validation], rows[Subset.test], skipped, notes=notes)


def _first_fair(cuts: Iterator[Cut], total: int, fraction: float) -> Cut | None:
    """The first cut that keeps enough of the rows, and holds out about this fraction of those."""
    for kept, held_out, how in cuts:
        used = len(kept) + len(held_out)
        if len(kept) > 1 and used >= LEAST_KEPT * total and fraction / 2 <= len(held_out) / used <= fraction + 0.3:
            return kept, held_out, how
    return None


def _cut_off_last(links: Links, rows: np.ndarray, fraction: float, how: str) -> Cut:
    before, last = np.split(rows, [len(rows) - max(round(fraction * len(rows)), 1)])
    return np.sort(before[~links.touching(before, last)]), np.sort(last), how


def _cuts_by_date(links: Links, rows: np.ndarray, fraction: float, dates: Arrangement) -> Iterator[Cut]:
    if dates.times is not None:
        yield _cut_off_last(links, rows[np.argsort(dates.times[rows])], fraction, f"{BY_DATE} {dates.date_column}")


def _cuts_of_one_scene(
    links: Links, rows: np.ndarray, fraction: float, order: Order, rng: np.random.Generator
) -> Iterator[Cut]:
    """In order if that can be done, since the frames that are most alike are neighbours."""
    if order != Order.ordered and (links.groups[rows] == NO_LINK).all():
        images = links.images[rows]
        if images.min() != NO_LINK and _usual_step(images, len(np.unique(images))):
            yield _cut_off_last(links, rows[np.argsort(images.min(axis=1))], fraction, "the last by file name")
        yield _cut_off_last(links, rows, fraction, "the last of the list")
    yield from _cuts(links, rows, fraction, order, rng)


def _cuts(links: Links, rows: np.ndarray, fraction: float, order: Order, rng: np.random.Generator) -> Iterator[Cut]:
    """Ways to part the rows, best first."""
    if order == Order.ordered:
        yield _cut_off_last(links, rows, fraction, "the last of the list")
        return

    components = _linked_sets(links, rows)
    chosen = hold_out_groups(components, fraction, rng)
    yield (
        rows[~chosen],
        rows[chosen],
        f"{len(np.unique(components[chosen])):,} of {counted(components.max() + 1, 'unconnected set')} of pairs",
    )

    if (links.groups[rows] != NO_LINK).any():  # a cut between images would go through the user's groups
        chosen = hold_out_groups(links.components(rows, by_images=False), fraction, rng)
        yield (
            rows[~chosen & ~links.touching(rows, rows[chosen])],
            rows[chosen],
            "whole groups, which shared images had joined",
        )
        return

    images = _linking_images(links, rows)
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


def _linked_sets(links: Links, rows: np.ndarray) -> np.ndarray:
    """Equal for rows that must stay together."""
    if (links.groups[rows] != NO_LINK).any():
        return links.components(rows)
    return _join_interleaved(links.components(rows), _linking_images(links, rows))


def _linking_images(links: Links, rows: np.ndarray) -> np.ndarray:
    """Numbered afresh. A row with one image that links nothing goes where its other image goes."""
    images = np.where(links.images[rows] == NO_LINK, links.images[rows].max(axis=1, keepdims=True), links.images[rows])
    return np.unique(images, return_inverse=True)[1].reshape(images.shape)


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
