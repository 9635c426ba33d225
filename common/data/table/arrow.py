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
    with needing("parquet"):
        import pyarrow as pa
    import pandas as pd

    def frames() -> Iterator[pd.DataFrame]:
        start = 0
        for batch in _batches(path):
            # Arrow's own types, or integers with gaps would become floats.
            frame = batch.to_pandas(
                ignore_metadata=True,
                types_mapper=lambda kind: None if pa.types.is_dictionary(kind) else pd.ArrowDtype(kind),
            )
            notes = {key: (batch.schema.metadata or {}).get(key, "{}") for key in (b"pandas", b"huggingface")}
            for name, feature in json.loads(notes[b"huggingface"]).get("info", {}).get("features", {}).items():
                if name in frame and "ClassLabel" in str(feature):
                    named = pd.Series([_named(value, feature) for value in batch[name].to_pylist()], dtype=object)
                    frame[name] = named.astype("category") if "names" in feature else named
            yield _as_pandas_saved(frame, json.loads(notes[b"pandas"]), start)
            start += len(frame)

    return Typed.of(frames)


def _batches(path: Path) -> Iterator[Any]:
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
        yield from (batch.replace_schema_metadata(schema.metadata) for batch in batches)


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
