"""Stacks as a source of examples, beside class folders and tables of files."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...console import counted, listing, say, warn
from ...errors import require
from ..draws import Subset
from ..file_inputs import Files
from ..files import entries, extension, stem
from ..folders import SUBSET_NAMES, sets_among
from ..listing import Listing, Query
from ..table.delimited import Row
from ..table.tables import Table
from .stack_labels import labels_of, words
from .stacks import STACK_EXTENSIONS, Stack, shapes_in


@dataclass
class FilesOrStacks(Files):
    """One image for each row, in a file of its own or in a stack."""

    bands: int | None = None  # the model's, if it also reads a .npy file as one image
    first_set: Path | None = None  # data.catalogue belongs to it alone

    def sets(self, data: Path, test_data: Path | None) -> dict[Subset, Path]:
        stacks = _stacks_named_as_sets(data)
        sets = sets_among(stacks, data, test_data) if stacks else super().sets(data, test_data)
        self.first_set = sets[Subset.train]
        return sets

    def listings(self, path: Path, root: Path, query: Query) -> list[Listing]:
        catalogue = query.setting("catalogue") if path == self.first_set else None
        if self._is_stack(path, query):
            return [self._stack_listing(path, query, catalogue)]
        require(
            not (catalogue and query.is_training_set),
            "data.catalogue belongs to a stack. Name a catalogue as the data.",
        )
        return super().listings(path, root, query)

    def _is_stack(self, path: Path, query: Query) -> bool:
        """A .npy file to predict may instead be one image. The model's number of bands tells which."""
        if not (path.is_file() and extension(path) in STACK_EXTENSIONS):
            return False
        if query.task or not self.bands or extension(path) != ".npy":
            return True
        sides = [side for side in shapes_in(path)[path.stem] if side > 1]
        if len(sides) == 3:
            has_bands_last = sides[2] < sides[0] == sides[1] or sides[2] <= 4
            return self.bands == 1 and not has_bands_last
        return len(sides) > 3

    def _stack_listing(self, path: Path, query: Query, catalogue: str | None) -> Listing:
        trained = query.trained.inputs[0] if query.trained and query.trained.inputs else None
        stack = Stack.open(path, query.setting("image"), trained)
        say(f"{path} is a stack of {counted(len(stack), 'image')}.")

        def items() -> Iterator[tuple[Any]]:
            for number, image in enumerate(stack, 1):
                yield (self.as_array(image, f"{path}, image {number}") if self.as_array else image,)

        if not query.task:
            return replace(Listing.of(path, range(len(stack)), names=None), items=items)
        if query.is_training_set:
            _warn_of_held_out_arrays(stack)
        table = _with_column(labels_of(stack, query, catalogue), path.name if len(stack.shapes) == 1 else stack.name)
        found = Listing(table=table, items=items, inputs=[len(table.names) - 1])
        self.choose_targets(found, query)
        return found


def _with_column(table: Table, name: str) -> Table:
    """The table with an empty last column that stands for the images, so that the model remembers their array."""

    def rows() -> Iterator[Row]:
        return (row if row.error else Row(row.line, [*row.cells, ""]) for row in table.rows())

    return replace(table, names=[*table.names, name], rows=rows)


def _subsets_named(name: str) -> set[Subset]:
    return {SUBSET_NAMES[word] for word in words(name) if word in SUBSET_NAMES}


def _stacks_named_as_sets(folder: Path) -> list[Path]:
    """Files such as x_train.npy and x_test.npy. Several with `train` in their names are single images."""
    if not folder.is_dir() or any(entry.is_dir() for entry in entries(folder)):
        return []
    files = [file for file in entries(folder) if extension(file) in STACK_EXTENSIONS and _subsets_named(stem(file))]
    stacks = [file for file in files if any(len(shape) > 2 for shape in shapes_in(file).values())]
    return stacks if sum(_subsets_named(stem(file)) == {Subset.train} for file in stacks) == 1 else []


def _warn_of_held_out_arrays(stack: Stack) -> None:
    """Say so if the file has a test set that is not read, as Keras keeps x_test beside x_train."""
    others = [name for name, shape in stack.shapes.items() if len(shape) > 2 and name != stack.name]
    if held_out := [name for name in others if _subsets_named(name) - {Subset.train}]:
        warn(
            f"Not read, in {stack.path}: {listing(held_out)}. To be scored on such an array after training, give this "
            f"file to evaluate, with data.image={held_out[0]} and the name of its labels."
        )
