"""A DataFrame goes through the same reader as a file, so that the two cannot give different results."""

import hashlib
from pathlib import Path

from pandas import DataFrame

from .common.config.settings import Settings
from .common.data.cache import cached
from .common.data.settings import TableSettings
from .common.errors import UserError
from .common.paths import DATAFRAME_FILE


def write_csv(frame: DataFrame, folder: Path) -> Path:
    (folder / DATAFRAME_FILE).write_bytes(_as_csv(frame))
    return folder / DATAFRAME_FILE


def cached_csv(frame: DataFrame) -> Path:
    """In the cache, where `resume` can find it again."""
    content = _as_csv(frame)
    return (
        cached(hashlib.sha256(content).digest(), lambda folder: (folder / DATAFRAME_FILE).write_bytes(content))
        / DATAFRAME_FILE
    )


def read_as_written(config: Settings, recipe: str) -> None:
    """Set what the reader would otherwise work out from the file. Paths are relative to the working folder."""
    data = config.data
    if not isinstance(data, TableSettings):
        raise UserError(f"{recipe} does not read tables, so it cannot take a DataFrame. Give it a path or a list.")
    data.encoding, data.separator, data.header, data.title_rows, data.quotes = "utf-8-sig", "comma", True, 0, True
    data.decimal = data.decimal or "point"
    if hasattr(data, "root"):
        data.root = data.root or str(Path.cwd())


def _as_csv(frame: DataFrame) -> bytes:
    """An index counts as a column if it has a name or holds dates. Row numbers go first, so that no row is empty."""
    if frame.columns.nlevels > 1:
        frame = frame.set_axis([".".join(map(str, names)) for names in frame.columns], axis=1)
    counts = any(frame.index.names) or frame.index.dtype.kind == "M"
    frame = frame.reset_index(drop=not counts or any(name in frame.columns for name in frame.index.names))
    return frame.reset_index(drop=True).to_csv().encode(errors="replace")
