"""What a task reads from the rows' labels or targets."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np


class Truth(NamedTuple):
    """Each array has an entry for every row, which means nothing if the row is unusable."""

    values: np.ndarray  # class numbers, targets in the user's units, or (rows, labels) of booleans
    strata: np.ndarray | None  # what a split keeps in proportion
    unusable: dict[int, str]  # row -> why, with the rows that could not be read
    classes: Sequence[str] = ()
    label_sets: np.ndarray | None = None  # with several labels: equal where rows have the same ones
    unknown: Mapping[int, str] = {}  # row -> its class, which the model lacks
