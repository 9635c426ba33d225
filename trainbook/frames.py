"""A DataFrame's cells are saved as they are, so that the readers get a path, and `resume` finds the rows again."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from shutil import copy

import numpy as np
from pandas import DataFrame

from .common.config.settings import Settings
from .common.console import hiding_folders
from .common.data.cache import cached
from .common.data.files import fingerprint
from .common.data.settings import TableSettings
from .common.data.table.tables import UNNAMED
from .common.data.table.typed import Typed
from .common.errors import require
from .common.paths import DATAFRAME_FILE


@contextmanager
def temporary_file(frame: DataFrame) -> Iterator[Path]:
    """The frame as a file that `open_table` reads back exactly."""
    with tempfile.TemporaryDirectory(prefix="trainbook-") as folder, hiding_folders(Path(folder)):
        Typed.of([_flattened(frame)].__iter__).save(Path(folder, DATAFRAME_FILE))
        yield Path(folder, DATAFRAME_FILE)


def cached_file(frame: DataFrame) -> Path:
    """The same file, in the cache."""
    with temporary_file(frame) as file:
        return cached(fingerprint([(file.name, file)]), lambda folder: copy(file, folder)) / file.name


def expect_frame(config: Settings, recipe: str) -> None:
    """Check that the recipe reads tables, and let the paths in a frame start from the working folder."""
    require(
        isinstance(config.data, TableSettings),
        f"{recipe} does not read tables, so it cannot take a DataFrame. Give it a path or a list.",
    )
    if hasattr(config.data, "root"):
        config.data.root = config.data.root or str(Path.cwd())


def empty_rows(frame: DataFrame) -> np.ndarray:
    """Which rows have no value at all. Row numbers that a CSV file brought along do not count."""
    named = [not UNNAMED.fullmatch(str(name)) for name in frame.columns]
    return frame.loc[:, named].isna().all(axis=1).to_numpy() & any(named)


def _flattened(frame: DataFrame) -> DataFrame:
    """The frame with one name for each column. An index counts as a column if it has a name or holds dates."""
    if frame.columns.nlevels > 1:
        frame = frame.set_axis([".".join(map(str, names)) for names in frame.columns], axis=1)
    counts = any(frame.index.names) or frame.index.dtype.kind == "M"
    return frame.reset_index(drop=not counts or any(name in frame.columns for name in frame.index.names))
