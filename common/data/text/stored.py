"""Many texts, end to end as UTF-8 in one memory-mapped file."""

from array import array
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np


def code_points(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le"), "<u4")


class TextWriter:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = path.open("wb")
        self._offsets = array("q", [0])

    def append(self, text: str) -> None:
        self._offsets.append(self._offsets[-1] + self._file.write(text.encode(errors="backslashreplace")))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()
        np.save(self._path.with_suffix(".offsets.npy"), self._offsets)


class StoredTexts(Sequence[str]):
    def __init__(self, path: Path) -> None:
        self._path = path
        self._offsets = np.load(path.with_suffix(".offsets.npy")).data
        self._bytes = np.memmap(path, np.uint8, "r").data if self._offsets[-1] else memoryview(b"")

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, row: Any) -> str:
        return str(self._bytes[self._offsets[row] : self._offsets[row + 1]], "utf-8")

    def __reduce__(self) -> tuple[Any, ...]:
        # A loader's worker process maps the file again, instead of being sent a copy.
        return StoredTexts, (self._path,)
