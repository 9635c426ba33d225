"""Parquet, Feather and Arrow files, through pyarrow, a batch of rows at a time."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import needing
from .typed import Typed

ROWS_AT_ONCE = 2000
UNNAMED_INDEX = "__index_level_"  # how pandas begins the name of one


def read_arrow(path: Path) -> Typed:
    """The file's columns, with the categories, index and class names that pandas or Hugging Face noted in it."""
    import pandas as pd

    schema = next(_batches(path)).schema
    features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})

    def frames() -> Iterator[pd.DataFrame]:
        start = 0
        for batch in _batches(path):
            frame = pd.concat(map(_series, batch.columns, map(features.get, schema.names)), axis=1)
            yield _as_pandas_saved(frame.set_axis(schema.names, axis=1), schema.pandas_metadata or {}, start)
            start += len(frame)

    typed = Typed.of(frames)
    typed.nested = [field.name.strip() for field in schema if field.type.num_fields]
    typed.numeric += [field.name.strip() for field in schema if str(field.type).startswith("decimal")]
    return typed


def _batches(path: Path) -> Iterator[Any]:
    with needing("parquet"):
        import pyarrow as pa
        from pyarrow import parquet

    with pa.OSFile(str(path)) as file:
        signature = file.read(4)
        file.seek(0)
        if signature == b"PAR1":
            reader = parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
            schema = reader.schema_arrow
            batches = reader.iter_batches(ROWS_AT_ONCE)
        elif signature == b"ARRO":
            reader = pa.ipc.open_file(file)
            schema = reader.schema
            batches = map(reader.get_batch, range(reader.num_record_batches))
        else:
            batches = pa.ipc.open_stream(file)
            schema = batches.schema
        yield schema.empty_table()  # a file without rows still has columns
        yield from batches


def _series(column: Any, feature: Any) -> Any:
    """A column in pandas. pyarrow's own conversion would make floats of integers that have gaps."""
    import pandas as pd
    from pyarrow import types

    has_classes = "ClassLabel" in str(feature)
    if types.is_primitive(column.type) and not has_classes:
        return pd.Series(column, dtype=pd.ArrowDtype(column.type))
    values = pd.Series([_named(value, feature if has_classes else None) for value in column.to_pylist()], dtype=object)
    if types.is_dictionary(column.type) or types.is_integer(column.type):
        return values.astype("category")
    return values


def _named(value: Any, feature: Any) -> Any:
    """A value with the name of each ClassLabel in place of its number. -1 stands for a label that is withheld."""
    if value is None or not isinstance(feature, dict | list):
        return value
    if isinstance(feature, list):
        return [_named(each, feature[0]) for each in value]
    if feature.get("_type") == "ClassLabel":
        return feature["names"][value] if value >= 0 else None
    if isinstance(value, list):
        return [_named(each, feature.get("feature", feature)) for each in value]
    if isinstance(value, dict):
        return {key: _named(each, feature.get("feature", feature).get(key)) for key, each in value.items()}
    return value


def _as_pandas_saved(frame: Any, notes: dict[str, Any], start: int) -> Any:
    """Restore categories, and put an index first if it has a name or holds dates. `start` counts the earlier rows."""
    for column in notes.get("columns", []):
        if column["pandas_type"] == "categorical" and column["field_name"] in frame:
            frame[column["field_name"]] = frame[column["field_name"]].astype("category")
    for index in reversed(notes.get("index_columns", [])):
        if isinstance(index, str) and index in frame:
            frame.insert(0, index, frame.pop(index))
        elif isinstance(index, dict) and index["name"] and index["name"] not in frame:  # a range is not stored
            frame.insert(0, index["name"], index["start"] + index["step"] * np.arange(start, start + len(frame)))
    unnamed = [name for name in frame if name.startswith(UNNAMED_INDEX)]
    frame = frame.drop(columns=[name for name in unnamed if frame[name].dtype.kind != "M"])
    return frame.rename(columns=dict.fromkeys(unnamed, "index"))
