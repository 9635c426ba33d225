"""Tables that name two images in each row: their targets, which a column may divide, and their reference images."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...console import listing, say
from ...errors import require
from ..examples import Examples
from ..file_finder import FileFinder
from ..file_inputs import Files
from ..listing import Listing, NoTargets, Query
from ..relations import first_equal
from ..settings import Task, listed_names
from ..table.sentinels import Sentinels
from ..targets import group_column, target_columns
from .spec import ArrayStore


@dataclass
class PairLists(Files):
    """In a table of six columns without a header, the target is the third divided by the sixth."""

    count: int = 2
    divisor: str | None = None  # as the first table calls it, and empty for none; None until that has been read

    def choose_targets(self, found: Listing, query: Query) -> None:
        if not query.task:
            return
        if query.task != Task.regression:
            require(not self.data.divisor, "data.divisor divides a number, so it goes with data.target.")
            super().choose_targets(found, query)
            return
        table = found.table
        width = 7 if group_column(table, query) == 6 else 6
        has_six = not (table.has_header or self.data.target) and len(table.names) == width and found.inputs == [0, 1]
        if self.divisor is None:
            named = self.data.divisor or ("6" if has_six else "")
            self.divisor = named and table.label(table.column(named, "data.divisor"))
        if self.divisor:
            column = table.find(self.divisor)
            if column is None:
                raise NoTargets(f"{table.path} lacks the training list's divisor, {self.divisor}.")
            found.numbers = [column]
        is_ratio = has_six and self.divisor
        found.targets = [2] if is_ratio else target_columns(table, query, found.inputs + found.numbers)


def divide_targets(examples: Examples) -> None:
    """Divide each target by its row's divisor, if there is a column of those."""
    first = examples.listings[0]
    if not first.numbers:
        return
    name = first.table.label(first.numbers[0])
    Sentinels.parse(examples.query.settings.missing).require_no_others([name], examples.numbers)
    divisors = examples.numbers[:, 0]
    with np.errstate(all="ignore"):
        ratios = np.transpose(examples.targets) / divisors  # type: ignore[arg-type]
    for row in np.flatnonzero((divisors == 0) | np.atleast_2d(np.isinf(ratios)).any(axis=0)).tolist():
        examples.add_error(row, "zero divisor", f"the divisor, {name}, is {divisors[row]:g}.")
        ratios[..., row] = np.nan
    examples.targets = ratios.T
    names = examples.target_name
    examples.target_name = f"{names} / {name}" if isinstance(names, str) else [f"{each} / {name}" for each in names]
    say(f"With the divisor, target = {listing(np.ravel(examples.target_name))}.")


def root_of(examples: Examples, files: Files) -> Path:
    """Where the first table's paths start."""
    return files.root or examples.listings[0].table.path.parent


def find_references(store: ArrayStore, examples: Examples, files: Files) -> list[int]:
    """The images that data.reference names, and their near-copies.

    A near-copy does not count if it is paired with another, as the frames of a clip are with its first.
    """
    finder = FileFinder(examples.listings[0].table.path, root_of(examples, files), files.extensions)
    places = {path: place for place, path in enumerate(store.paths)}
    named = []
    for name in listed_names(files.data.reference):
        path = finder.path_of(name) if finder.is_file_name(name) else None
        place = places.get(path if path in places else finder.search(name))
        require(
            place is not None or not examples.query.is_training_set,
            f"data.reference names {name}, which no pair uses. Spell it as the list does.",
        )
        named += [] if place is None else [place]
    if not (named and files.data.near_copies):
        return named
    pairs = store.items_of(np.arange(len(examples)))
    alike = store.near_copies()
    is_like = np.isin(alike, alike[named])
    is_like[pairs[is_like[pairs].all(axis=1)]] = False
    return [*named, *np.flatnonzero(is_like).tolist()]


def reference_advice(store: ArrayStore, examples: Examples, names: list[str]) -> str:
    """Sentences about an image that most pairs use, if there is one, since it leaves no way to split them."""
    same = first_equal(store.keys)
    counts = np.bincount(same[store.items_of(np.arange(len(examples)))].ravel(), minlength=len(same))
    counts[same[[*store.references, *store.arrays.errors]]] = 0
    if counts.max() <= max(len(examples) / 2, 2):
        return ""
    name = names[counts.argmax()]
    return f" Most pairs use {name}. If it is a fixed reference, allow it in every set with data.reference={name}."
