"""The base spec of a recipe whose rows are a picture and some numbers from its table."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from ...console import listing
from ...errors import require
from ..examples import Examples
from ..file_inputs import Files
from ..listing import Listing, Query
from ..rows import Lazy
from ..spec import TrainingSet
from ..table.delimited import Row
from ..table.sentinels import Sentinels
from ..table.tables import Table
from ..targets import target_columns
from .decoding import EXTENSIONS
from .pictures import PictureSpec, as_pixels
from .spec import ArrayStore


@dataclass
class FilesWithNumbers(Files):
    columns: Sequence[str] = ()

    def listings(self, path: Path, root: Path, query: Query) -> list[Listing]:
        found = super().listings(path, root, query)
        require(found[0].numbers, f"This recipe also reads the columns {listing(self.columns)}, so name a table.")
        return found

    def choose_targets(self, found: Listing, query: Query) -> None:
        found.numbers = [found.table.column(name, "the recipe") for name in self.columns]
        found.targets = target_columns(found.table, query, found.inputs + found.numbers)

    def listed(self, items: Sequence[Any], query: Query) -> Listing:
        is_whole = all(isinstance(item, tuple | list) and len(item) == 1 + len(self.columns) for item in items)
        require(is_whole, f"Each item must be a tuple of an image and then {listing(self.columns)}.")
        rows = [Row(line, list(map(str, item[1:]))) for line, item in enumerate(items, 1)]
        found = super().listed([item[0] for item in items], query)
        names = list(self.columns)
        table = Table(found.table.path, names, True, rows.__iter__, layout="", numeric=frozenset(names))
        return replace(found, table=table, numbers=list(range(len(names))))


@dataclass(kw_only=True)
class PictureAndNumbersSpec(PictureSpec):
    """Each input is a tuple of the pixels and the numbers, as they are in the table."""

    number_means: list[float]  # of the training rows
    number_stds: list[float]

    number_columns: ClassVar[Sequence[str]] = ()

    def standardised(self, numbers: Sequence[np.ndarray]) -> np.ndarray:
        """(batch, columns), for `encode`."""
        return ((np.array(numbers) - self.number_means) / self.number_stds).astype(np.float32)

    @classmethod
    def measure(cls, data: TrainingSet) -> dict[str, Any]:
        """With --init, the weights expect the earlier run's scales."""
        numbers = data.rows.examples.numbers[data.split.train]
        means = data.earlier.number_means if data.earlier else numbers.mean(axis=0).tolist()
        stds = data.earlier.number_stds if data.earlier else [std or 1.0 for std in numbers.std(axis=0).tolist()]
        return super().measure(data) | {"number_means": means, "number_stds": stds}

    @classmethod
    def inputs(cls, config: Any, trained: Self | None) -> Files:
        return FilesWithNumbers(config.data, EXTENSIONS, as_array=as_pixels, columns=cls.number_columns)

    @classmethod
    def store(cls, examples: Examples, config: Any, trained: Self | None) -> ArrayStore:
        cls._check_numbers(examples)
        store = super().store(examples, config, trained)
        store.inputs = Lazy(partial(_joined, store.arrays, examples.numbers), len(examples))
        rows = zip(store.keys, examples.numbers, strict=True)  # a picture with other numbers is no repeat
        store.keys = np.array([hashlib.sha256(key + numbers.tobytes()).digest() for key, numbers in rows], "S16")
        return store

    def stream(self, examples: Examples, config: Any) -> Iterator[Any]:
        self._check_numbers(examples)
        rows = zip(super().stream(examples, config), examples.numbers, strict=True)
        return (None if pixels is None else (pixels, numbers) for pixels, numbers in rows)

    def pictures(self, value: Any) -> list[np.ndarray]:
        return super().pictures(value[0])

    def identity(self, value: Any) -> bytes:
        return b"".join(PictureSpec.identity(self, part) or b"" for part in value)

    def probe_inputs(self, probe: list[Any]) -> list[Any]:
        return [(pixels, self._probe_numbers(place)) for place, pixels in enumerate(super().probe_inputs(probe))]

    def raw_probe(self, folder: Path) -> list[Any]:
        return [[path, *self._probe_numbers(place).tolist()] for place, path in enumerate(super().raw_probe(folder))]

    def _probe_numbers(self, place: int) -> np.ndarray:
        return self.number_means + np.sin(place + np.arange(len(self.number_means))) * self.number_stds

    @classmethod
    def _check_numbers(cls, examples: Examples) -> None:
        Sentinels.parse(examples.query.settings.missing).require_no_others(list(cls.number_columns), examples.numbers)
        for row, column in np.argwhere(np.isnan(examples.numbers)).tolist():
            if row not in examples.errors:
                examples.add_error(row, "no number", f"{cls.number_columns[column]} is empty.")


def _joined(pictures: Any, numbers: np.ndarray, row: int) -> tuple[np.ndarray, np.ndarray]:
    return pictures[row], numbers[row]
