"""The rows that a run learns from or is scored on: the examples, their decoded inputs, and how they are related."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from .cache import cached
from .copies import CopySearch, join
from .examples import Examples
from .relations import NO_LINK, Relations, first_equal


class Lazy(Sequence[Any]):
    """A sequence whose items are made when they are asked for."""

    def __init__(self, item: Callable[[int], Any], length: int) -> None:
        self.item = item
        self.rows = range(length)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, row: Any) -> Any:
        return self.item(self.rows[row])


@dataclass(kw_only=True)
class Store:
    """The examples' inputs, decoded. An item is a text, an image or a table's row, and a pair has two.

    `keys` and `search` must not depend on a setting of the model, or a sweep would change the split.
    """

    inputs: Any  # inputs[row] is in the form that `Spec.encode` takes
    keys: np.ndarray  # for each item: equal exactly where the items are. Hashes of the content, if rows share items
    search: CopySearch  # among the items
    fingerprint: str = ""  # of the files that the examples name, so that `resume` notices a change
    entry: Path | None = None  # its folder in the cache, if it has one
    items: np.ndarray | None = None  # (rows, items in a row), if rows share items; otherwise row and item are one
    references: list[int] = field(default_factory=list)  # the items that any number of rows may share
    unusable: dict[int, str] = field(default_factory=dict)  # rows to skip that are no error, such as an empty text
    captions: Sequence[str] | None = None  # what the report says under a row, where its name is not enough
    keeps_repeats: bool = False  # whether a repeated input with one class is more evidence, as a table's row is
    split_advice: str = ""  # what to add to the error, if the rows cannot be split

    def __getstate__(self) -> dict[str, Any]:
        """A loader's worker searches for no copies, and the search holds a thumbnail of every image."""
        return vars(self) | {"search": None}

    def items_of(self, rows: np.ndarray) -> np.ndarray:
        """(rows, items in a row)."""
        return rows[:, None] if self.items is None else self.items[rows]

    def near_copies(self) -> np.ndarray:
        """A number for each item, which its near-copies share. Finding them takes seconds in a large set."""
        if not self.entry:
            return self.search.copies()
        entry = cached(("copies", self.entry.name), lambda to: np.save(to / "groups.npy", self.search.copies()))
        return np.load(entry / "groups.npy")


@dataclass(kw_only=True)
class Rows:
    """Every row that was read, usable or not."""

    examples: Examples
    store: Any  # a Store, or the recipe's subclass of it
    unusable: dict[int, str]  # row -> why
    relations: Relations

    def __post_init__(self) -> None:
        self.inputs = self.store.inputs
        self.names = self.examples.names
        self.given = self.examples.given
        self.targets: Any = self.examples.targets
        self.target_name = self.examples.target_name

    @property
    def fingerprint(self) -> str:
        return self.examples.fingerprint + self.store.fingerprint


def find_relations(examples: Examples, store: Store, unusable: dict[int, str]) -> Relations:
    """The links are each row's images, if rows can share them, and then its group. An unusable row has none."""
    items = store.items_of(np.arange(len(examples)))
    same = first_equal(store.keys)
    alike = join(same, store.near_copies()) if examples.query.settings.near_copies else same
    is_reference = np.isin(same, same[store.references])[items]
    copies = np.where(is_reference, NO_LINK, alike[items])
    shared = np.where(is_reference, NO_LINK, same[items])[:, : 0 if store.items is None else None]
    groups = np.full(len(examples), NO_LINK) if examples.groups is None else examples.groups
    links = np.column_stack([shared, np.where(groups == NO_LINK, NO_LINK, groups + len(same))])
    exact = same[items[:, 0]] if items.shape[1] == 1 else np.unique(same[items], axis=0, return_inverse=True)[1].ravel()
    for numbers in (links, copies, exact):
        numbers[list(unusable)] = NO_LINK
    return Relations(
        tickets=examples.tickets,
        links=links,
        exact=exact,
        copies=copies,
        times=examples.times if examples.date_column else None,
    )
