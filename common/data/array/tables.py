"""Arrays as a Table, so that their labels and numbers are read by the same rules as a CSV file's."""

from pathlib import Path

import numpy as np

from ..table.tables import Table, typed_table
from ..table.typed import Typed


def array_table(path: Path, arrays: dict[str, np.ndarray]) -> Table:
    """The arrays have one length. Each gives a column, or one for each of its fields or its own columns."""
    columns = {name: column for each, array in arrays.items() for name, column in _columns(each, array).items()}
    return typed_table(path, Typed.of_arrays(columns), "arrays")


def _columns(name: str, array: np.ndarray) -> dict[str, np.ndarray]:
    if array.dtype.names:
        return {field: array[field] for field in array.dtype.names}
    if array.ndim == 1 or 1 in array.shape:  # a MATLAB column has the shape (1, n)
        return {name: array.ravel()}
    if array.dtype.kind in "buif" and np.isin(array, (0, 1)).all() and (array.sum(axis=1) == 1).all():
        return {name: array.argmax(axis=1)}  # one-hot classes
    return {f"{name}_{place}": column for place, column in enumerate(array.T)}
