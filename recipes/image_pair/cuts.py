"""The split of pairs, seen as a graph: each image is a node, and each pair is an edge. No image may be in two sets."""

from functools import partial

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import reverse_cuthill_mckee

from trainbook.common.data.draws import Draw, Pool
from trainbook.common.data.linked_draws import Cut, draw_linked


def draw_pairs(pool: Pool) -> Draw:
    """Hold out whole connected sets of pairs if that can be done, and otherwise cut through the graph."""
    images = renumbered(pool.relations.shared_inputs())
    # Frames are in the order of their names. If the pairs do not join neighbouring names, the list gives the order.
    order = images.min(axis=1) if usual_step(images) else np.arange(len(images))
    cut = partial(cut_between_images, images, np.random.default_rng(pool.seed))
    return draw_linked(pool, scenes=stretches(images), order=order, cut=cut)


def stretches(images: np.ndarray) -> np.ndarray:
    """A number for each pair. Frames (1, 6), (2, 7) and (3, 8) share one, as a stretch of one video."""
    first = images.min(axis=1)
    last = images.max(axis=1)
    near = np.flatnonzero(last - first <= 4 * usual_step(images))
    near = near[np.argsort(first[near], kind="stable")]
    starts_anew = first[near[1:]] >= np.maximum.accumulate(last[near])[:-1]
    numbers = len(images) + np.arange(len(images))
    numbers[near] = np.append(0, np.cumsum(starts_anew))
    return numbers


def cut_between_images(images: np.ndarray, rng: np.random.Generator, rows: np.ndarray, share: float) -> Cut:
    """Put the images in a line, and hold out the pairs beyond some point. Those that cross it are lost."""
    images = renumbered(images[rows])
    sequence = places_in_sequence(images)
    places = rng.permutation(images.max() + 1) if sequence is None else sequence
    first = places[images].min(axis=1)
    last = places[images].max(axis=1)
    points = np.arange(1, len(places) + 1)
    before = np.searchsorted(np.sort(last), points)
    beyond = len(rows) - np.searchsorted(np.sort(first), points)
    point = points[np.abs(beyond / np.maximum(before + beyond, 1) - share).argmin()]
    why = "since the pairs are too connected to hold out whole sets"
    if sequence is None:
        return Cut(first >= point, f"among images drawn at random, {why}")
    return Cut(first >= point, f"among the last images of a sequence, {why}", times=first)


def places_in_sequence(images: np.ndarray) -> np.ndarray | None:
    """Each image's place, if pairs join near neighbours by name or along a chain, as the frames of a video do.

    Neighbours look alike, so images drawn at random would test the network on what it has nearly seen.
    """
    count = images.max() + 1
    if usual_step(images):
        return np.arange(count)
    edges = images.T.astype(np.int32)
    graph = csr_array((np.ones(len(images)), tuple(edges)), shape=(count, count))
    places = np.argsort(reverse_cuthill_mckee(graph))  # an order in which the edges are short
    if places[images[0, 0]] > places[images[-1, 0]]:
        places = count - 1 - places  # the same way as the list runs
    return places if usual_step(places[images]) else None


def usual_step(places: np.ndarray) -> float:
    """How far apart a pair's images usually are, or 0 if that is no nearer than by chance (0.3 of their count)."""
    steps = np.ptp(places, axis=1)
    step = float(np.median(steps[steps > 0])) if steps.any() else 0
    return step if step <= max((places.max() + 1) / 8, 2) else 0


def renumbered(images: np.ndarray) -> np.ndarray:
    """From 0 and without gaps, in the same order."""
    return np.unique(images, return_inverse=True)[1].reshape(images.shape)
