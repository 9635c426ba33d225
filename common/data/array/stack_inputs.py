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
from ..folders import SUBSET_NAMES
from ..listing import Listing, Query
from .stack_labels import labels_of, words
from .stacks import STACK_EXTENSIONS, Stack, shapes_in


@dataclass
class FilesOrStacks(Files):
    """One image for each row, in a file of its own or in a stack."""

    bands: int | None = None  # the model's, if it also reads a .npy file as one image
    has_listed: bool = False  # data.catalogue belongs to the first set alone

    def lists_in(self, folder: Path) -> list[Path]:
        """Stacks such as x_train.npy and x_test.npy. Several files with `train` in their names are single images."""
        inside = [] if any(map(Path.is_dir, entries(folder))) else entries(folder)
        files = [file for file in inside if extension(file) in STACK_EXTENSIONS and _subsets(stem(file))]
        stacks = [file for file in files if any(len(shape) > 2 for shape in shapes_in(file).values())]
        is_split = sum(_subsets(stem(file)) == {Subset.train} for file in stacks) == 1
        return stacks if is_split else super().lists_in(folder)

    def listings(self, path: Path, root: Path, query: Query) -> list[Listing]:
        catalogue = None if self.has_listed else query.setting("catalogue")
        self.has_listed = True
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
        stack = Stack(path, query.setting("image"), trained)
        say(f"{path} is a stack of {counted(len(stack), 'image')}.")

        def items() -> Iterator[tuple[Any]]:
            for number, image in enumerate(stack, 1):
                yield (self.as_array(image, f"{path}, image {number}") if self.as_array else image,)

        if not query.task:
            return replace(Listing.of(path, range(len(stack)), names=None), items=items)
        held_out = [each for each, shape in stack.shapes.items() if len(shape) > 2 and _subsets(each) - {Subset.train}]
        if query.is_training_set and held_out and stack.name not in held_out:  # as Keras keeps x_test beside x_train
            warn(
                f"Not read, in {path}: {listing(held_out)}. To be scored on such an array after training, give this "
                f"file to evaluate, with data.image={held_out[0]} and the name of its labels."
            )
        labels = labels_of(stack, query, catalogue)
        # An empty last column stands for the images, so that the model remembers which array they were.
        table = replace(
            labels,
            names=[*labels.names, path.name if len(stack.shapes) == 1 else stack.name],
            rows=lambda: (row if row.error else row._replace(cells=[*row.cells, ""]) for row in labels.rows()),
        )
        found = Listing(table=table, items=items, inputs=[len(table.names) - 1])
        self.choose_targets(found, query)
        return found


def _subsets(name: str) -> set[Subset]:
    return {SUBSET_NAMES[word] for word in words(name) if word in SUBSET_NAMES}
