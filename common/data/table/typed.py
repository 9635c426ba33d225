"""A DataFrame's values as cells. Every format that states its columns' types is read as DataFrames, and ends here."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from pandas import DataFrame, Series

CELLS_AT_ONCE = 100_000


@dataclass
class Typed:
    """The contents of a source that names its columns and states their types, so that no layout is guessed."""

    names: list[str]
    categorical: list[str]
    numeric: list[str]
    nested: list[str]  # the columns that may hold lists or objects
    rows: Callable[[], Iterator[Sequence[Any]]]  # of values as the JSON reader gives them: text, list, dict or None

    @classmethod
    def of(cls, frames: Callable[[], Iterator["DataFrame"]]) -> "Typed":
        """`frames` reads the source afresh, in one or more parts with the same columns."""

        def rows() -> Iterator[Sequence[Any]]:
            for frame in frames():
                step = CELLS_AT_ONCE // (frame.shape[1] + 1) + 1
                for start in range(0, len(frame), step):
                    part = frame.iloc[start : start + step]
                    yield from zip(*(_values(column) for _, column in part.items()), strict=True)

        types = [(str(name).strip(), dtype) for name, dtype in next(frames()).dtypes.items()]
        return cls(
            names=[name for name, _ in types],
            categorical=[name for name, dtype in types if dtype.name == "category"],
            numeric=[name for name, dtype in types if dtype.kind in "iuf"],
            nested=[name for name, dtype in types if dtype.name == "object"],
            rows=rows,
        )

    @classmethod
    def of_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Typed":
        """A column for each array of one axis. Masked values are missing."""
        import pandas as pd

        def column(array: np.ndarray) -> "Series":
            values = np.asarray(array).astype(array.dtype.newbyteorder("="))  # FITS is big-endian
            series = pd.Series(values).convert_dtypes() if values.dtype.kind in "biu" else pd.Series(values)
            return series.mask(np.ma.getmaskarray(array))

        frame = pd.DataFrame({name: column(array) for name, array in arrays.items() if array.ndim == 1})
        return cls.of([frame].__iter__)

    def save(self, path: Path) -> None:
        """Write a line of JSON about the columns, and then one for each row."""
        with path.open("w", encoding="ascii") as file:
            print(json.dumps([self.names, self.categorical, self.numeric, self.nested]), file=file)
            file.writelines(json.dumps(row) + "\n" for row in self.rows())

    @classmethod
    def load(cls, path: Path) -> "Typed":
        """Read exactly what `save` wrote."""

        def rows() -> Iterator[Sequence[Any]]:
            with path.open(encoding="ascii") as file:
                next(file)
                yield from map(json.loads, file)

        with path.open(encoding="ascii") as file:
            names, categorical, numeric, nested = json.loads(file.readline())
        return cls(names, categorical, numeric, nested, rows)


def _values(column: "Series") -> list[Any]:
    if column.dtype.kind == "f":  # at its own precision, or 0.1 would gain digits
        numbers = column.to_numpy(f"f{getattr(column.dtype, 'itemsize', 8)}", na_value=np.nan)
        return [None if text == "nan" else text for text in map(str, numbers)]
    values = zip(column.astype(object), column.isna(), strict=True)
    return [None if is_gap else _value(value) for value, is_gap in values]


def _value(value: Any) -> Any:
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, dict):
        return {str(key): _inner_value(each) for key, each in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return list(map(_inner_value, value))
    return str(value).removesuffix(" 00:00:00") if isinstance(value, datetime) else str(value)


def _inner_value(value: Any) -> Any:
    if isinstance(value, bool | np.bool_):
        return bool(value)
    return None if value is None or (isinstance(value, float) and np.isnan(value)) else _value(value)
