"""Every source first becomes a Listing: a table, with an input for each row."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import UserError
from .draws import Subset
from .row_errors import RowErrors
from .settings import LABELLING, TASK_SETTINGS, TableSettings, Task, listed_names
from .table.delimited import Row
from .table.tables import Table


class NoTargets(UserError):
    """A source has no labels or targets, as a test set may not."""


@dataclass
class TableLayout:
    """How the training table looked, so that later tables are read by the same columns. It is saved in model.json."""

    inputs: list[str]  # as in Table.names, so positions from 1 if there was no header
    targets: list[str]
    has_header: bool = True
    width: int = 0
    separator: str = ""
    decimal: str = "."


@dataclass(frozen=True)
class Query:
    """What is wanted from a source."""

    settings: TableSettings
    task: Task | None  # None in `predict`, which reads no targets
    is_training_set: bool = False  # only it decides the columns, and must have all that the settings name
    trained: TableLayout | None = None  # for any other set, if the training set was a table
    classes: Sequence[str] = ()  # those of the model, if there is one
    keep: str = ""  # the columns to carry into the predictions

    @property
    def target_setting(self) -> str:
        """The setting under `data` that names what to predict."""
        return TASK_SETTINGS[self.task or Task.classification]

    def setting(self, name: str) -> str | None:
        """A setting under `data` that names columns. A recipe need not have it."""
        return getattr(self.settings, name, None)

    def known_names(self, *settings: str) -> set[str]:
        """The columns that are asked for, by these settings too. They mark a header."""
        named = [self.keep, *map(self.setting, (*LABELLING, *settings))]
        names = {name for each in filter(None, named) for name in (each, *listed_names(each))}
        return names | ({*self.trained.inputs, *self.trained.targets} if self.trained else set())


@dataclass(kw_only=True)
class Listing:
    """One table of examples, and what its columns hold."""

    table: Table
    items: Callable[[], Iterable[tuple[Any, ...]]]  # reads each row's input afresh: a text's parts, or files or arrays
    inputs: list[int] = field(default_factory=list)  # the columns that hold the input, or name it
    targets: list[int] = field(default_factory=list)
    label: str = ""  # the class of every row, where the file's name gives it
    names: Sequence[str] | None = None  # None: the rows are numbered from 1
    has_columns: bool = True  # False if the table is not the user's, and only holds the labels of folders or the like
    # More columns to read, into the fields of Examples that have these names.
    numbers: list[int] = field(default_factory=list)
    words: list[int] = field(default_factory=list)
    keys: list[int] = field(default_factory=list)
    missing: str | None = None  # a model's own data.missing, which holds beside the query's

    @classmethod
    def of(cls, path: Path, items: Sequence[Any], names: Sequence[str] | None, labels: Sequence[str] = ()) -> "Listing":
        """For a source without columns, such as class folders or a list from Python. Each item is a tuple."""
        cells = labels if len(labels) else [""] * len(items)
        table = Table(path, ["label"], True, lambda: (Row(line, [cell]) for line, cell in enumerate(cells, 1)), "")
        return cls(
            table=table, items=items.__iter__, targets=[0] if len(labels) else [], names=names, has_columns=False
        )


class Inputs:
    """A kind of input, such as texts or image files: which sources hold it, and where in them."""

    settings: Collection[str] = ()  # those under `data` that name its columns

    def sets(self, data: Path, test_data: Path | None) -> dict[Subset, Path]:
        """The file or folder of each set that the user gave, with the training set first."""
        raise NotImplementedError

    def listings(self, path: Path, root: Path, query: Query) -> list[Listing]:
        """The tables of one set. `root` is what the user named, which is `path` or the folder that holds it."""
        raise NotImplementedError

    def listed(self, items: Sequence[Any], query: Query) -> Listing:
        """A list from Python, for `predict`."""
        raise NotImplementedError

    def advice(self, errors: RowErrors) -> str:
        """What to add to the message about unusable rows."""
        return ""
