"""Why a prediction was made: hide each part of the input in turn, and see how far the prediction moves."""

import re
from collections.abc import Callable
from itertools import pairwise, product
from typing import Any

import numpy as np

from ..data.spec import Spec

Support = Callable[[list[Any]], np.ndarray]  # for each of some inputs, how strongly the model favours the prediction

GRID = 6  # an image has this many cells a side
MOST_PIECES = 48  # of a text
MOST_CHARACTERS = 200_000  # in all the copies of a text, so a very long one has fewer pieces
LONGEST_WORD = 30  # a longer run without a space, as in Chinese, is taken by its characters
WEAKEST = 0.25  # of the largest effect. Smaller ones are not marked


def text_marks(text: str, length: int, support: Support) -> list[tuple[str, float]]:
    """The first `length` characters in pieces, each with its effect from 0 to 1."""
    pattern = r"\S+\s*" if len(text) < LONGEST_WORD * (text.count(" ") + 0.3) else r"\S\s*"
    starts = [0, *(match.start() for match in re.finditer(pattern, text[:length]) if match.start())]
    pieces = min(MOST_PIECES, MOST_CHARACTERS // max(len(text), 1) + 1)
    spans = list(pairwise([*starts[:: -(-len(starts) // pieces)], min(len(text), length)]))
    if len(spans) < 2:
        return []
    effects = _effects(support([text, *((text[:start] + text[end:]).strip() or text for start, end in spans)]))
    return [(text[start:end], effect) for (start, end), effect in zip(spans, effects.tolist(), strict=True)]


def image_marks(image: np.ndarray, spec: Spec, support: Support) -> list[np.ndarray]:
    """For each of the input's pictures, (GRID, GRID) effects from 0 to 1. `image` is (channels, height, width)."""
    edges = [np.unique(np.linspace(0, side, GRID + 1).round().astype(int)) for side in image.shape[1:]]
    rows, columns = map(pairwise, edges)
    cells = [np.s_[:, top:bottom, left:right] for (top, bottom), (left, right) in product(rows, columns)]
    hidden = [image.copy() for _ in cells]
    background = np.median(image, axis=(1, 2), keepdims=True)
    for copy, cell in zip(hidden, cells, strict=True):
        copy[cell] = background
    heat = np.zeros_like(image)
    for cell, effect in zip(cells, _effects(support([image, *hidden])), strict=True):
        heat[cell] = 100 * effect
    if not heat.any():
        return []
    # The spec draws the effects as it does an input, so that they are turned and cropped as its pictures are.
    return [_cell_centres(picture[0].astype(float)) for picture in spec.pictures(heat)]


def _effects(support: np.ndarray) -> np.ndarray:
    """How far the support falls from the first input to each of the others, as a share of the largest fall."""
    falls = support[0] - support[1:]
    if not falls.max() > 1e-5 * np.abs(support).max():  # no more than rounding
        return np.zeros(len(falls))
    return np.where(falls >= WEAKEST * falls.max(), falls / falls.max(), 0)


def _cell_centres(picture: np.ndarray) -> np.ndarray:
    rows, columns = (((np.arange(GRID) + 0.5) * side / GRID).astype(int) for side in picture.shape)
    centres = picture[np.ix_(rows, columns)]
    return (centres - centres.min()) / (np.ptp(centres) or 1)
