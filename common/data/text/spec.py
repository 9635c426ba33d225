"""The base of a text recipe's Spec."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from ...errors import UserError
from ..examples import Examples
from ..files import replacing
from ..rows import Rows
from ..spec import Spec
from .cleaning import clean
from .store import TextStore, read_text, store_texts
from .texts import Texts


@dataclass(kw_only=True)
class TextSpec(Spec):
    """Reads texts from any source, and gives each to `encode` as one string that has been through `clean`."""

    @classmethod
    def inputs(cls, config: Any, trained: Self | None) -> Texts:
        return Texts()

    @classmethod
    def store(cls, examples: Examples, config: Any, trained: Self | None) -> TextStore:
        return store_texts(examples)

    def stream(self, examples: Examples, config: Any) -> Iterator[str | None]:
        for row, item in enumerate(examples.items()):
            try:
                text = read_text(item, config.data.encoding)
            except UserError as error:
                examples.add_error(row, "unreadable", str(error))
                text = ""
            yield text or None

    def example(self, rows: Rows, chosen: np.ndarray, folder: Path, is_sample: bool) -> Path:
        with replacing(folder / "examples.txt") as file:
            file.writelines(f"{rows.inputs[row]}\n" for row in chosen)
        return folder / "examples.txt"

    def probe(self) -> list[list[str]]:
        """Titles and bodies that meet each step: the join, case, spacing, an odd character and a long text."""
        return [["It", "is"], ["Not bad", "for  the price \u2603 " * 65], ["", "My order is LATE."]]

    def probe_inputs(self, probe: list[list[str]]) -> list[str]:
        return list(map(clean, probe))
