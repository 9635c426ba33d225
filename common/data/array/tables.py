"""Arrays and FITS tables as a Table, so that their labels and numbers are read by the same rules as a CSV file's."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ...errors import UserError, require
from ..table.delimited import Row
from ..table.tables import Table
from .errors import BadArray
from .files import naming_damage
from .fits import open_fits

ROWS_AT_ONCE = 1000


def array_table(path: Path, arrays: dict[str, np.ndarray], layout: str) -> Table:
    """The arrays have one length. Each gives a column, or one for each of its fields or its own columns."""
    columns = {name: column for each, array in arrays.items() for name, column in _columns(each, array).items()}
    length = min(map(len, columns.values()), default=0)
    require(length, f"{path} has no rows.")

    def rows() -> Iterator[Row]:
        for start in range(0, length, ROWS_AT_ONCE):
            cells = zip(*(_as_text(column[start : start + ROWS_AT_ONCE]) for column in columns.values()), strict=True)
            yield from (Row(line, list(each)) for line, each in enumerate(cells, start + 1))

    return Table(path, list(columns), True, rows, layout)


def fits_table(path: Path) -> Table | None:
    """The file's table, if it has one and no image."""
    try:
        with naming_damage(path), open_fits(path) as units:
            tables = [unit for unit in units if hasattr(unit, "columns") and not unit.is_image]
            if not tables or any(unit.is_image and len(unit.shape) > 1 for unit in units):
                return None
            arrays = {}
            for column in tables[0].columns:
                values = np.asarray(tables[0].data[column.name])
                if values.ndim == 1:
                    is_null = values == column.null if values.dtype.kind in "iu" else False
                    arrays[column.name] = np.ma.masked_where(is_null, values)
    except BadArray as error:
        raise UserError(str(error)) from None
    return array_table(path, arrays, "FITS table")


def _columns(name: str, array: np.ndarray) -> dict[str, np.ndarray]:
    if array.dtype.names:
        return {field: array[field] for field in array.dtype.names if array[field].ndim == 1}
    if array.ndim == 1 or array.shape[1] == 1:
        return {name: array.ravel()}
    if array.dtype.kind in "buif" and np.isin(array, (0, 1)).all() and (array.sum(axis=1) == 1).all():
        return {name: array.argmax(axis=1)}  # one-hot classes
    return {f"{name}_{place}": column for place, column in enumerate(array.T)}


def _as_text(values: np.ndarray) -> list[str]:
    cells = (each.decode(errors="replace") if isinstance(each, bytes) else str(each) for each in np.ma.getdata(values))
    return ["" if is_null else cell.strip() for cell, is_null in zip(cells, np.ma.getmaskarray(values), strict=True)]
