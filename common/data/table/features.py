"""The kind of input in which an example is a row of a table, and its features are the row's cells."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ...console import listing
from ...errors import require
from ..draws import Subset
from ..folders import given_subsets
from ..listing import Inputs, Listing, Query
from ..row_errors import RowErrors
from ..settings import FeatureSettings, Task, listed_names
from ..targets import TARGET_NAMES, target_columns
from .delimited import Row
from .matching import find_columns, labels, require_columns, table_of, with_names
from .roles import Roles, assign_roles, is_identifier
from .tables import TABLE_EXTENSIONS, Table, open_table, tables_in

COLUMN_SETTINGS = ("features", "drop", "categorical", "numeric", "weights", "literal")


@dataclass(kw_only=True)
class Features(Inputs):
    """One table for each set. The training table decides the roles, and any other table is matched with them."""

    roles: Roles = field(default_factory=Roles)  # a trained model's, or else those of the training table, once listed
    missing: str | None = None  # a trained model's data.missing
    logged: str | None = None  # for training: the columns whose logarithm is taken, as model.log lists them
    keeps_constants: bool = False  # for training: a constant number is a feature, since it serves as the intercept
    is_trained: bool = False

    def sets(self, data: Path, test_data: Path | None) -> dict[Subset, Path]:
        given = given_subsets(data, test_data, TABLE_EXTENSIONS, folders=False)
        return {subset: _only_table(path) for subset, path in given.items()}

    def listings(self, path: Path, root: Path, query: Query) -> list[Listing]:
        path = _only_table(path)
        if query.is_training_set:
            return [self._training_listing(path, query)]
        trained = query.trained
        assert trained
        wanted = self._wanted(query)
        targets = labels(trained, trained.targets)
        table = open_table(
            path,
            query.settings,
            known_names={*query.known_names(), *wanted, *targets},
            header_in_doubt=None if trained.has_header else False,
        )
        table = with_names(table, wanted, trained, query.settings)
        if not trained.has_header and (query.setting(query.target_setting) or "").isdecimal():  # in the training table
            query = replace(query, settings=replace(query.settings, target=None, label=None))
        query = replace(query, trained=replace(trained, targets=targets, has_header=True))
        return [self._listing(table, _target(table, query), query)]

    def listed(self, items: Sequence[Any], query: Query) -> Listing:
        assert query.trained
        return self._listing(table_of(items, self.roles.features, query.trained), [], query)

    def advice(self, errors: RowErrors) -> str:
        if self.is_trained:
            return ""
        return " For a column, there are data.categorical and data.drop; for a word that means missing, data.missing."

    def _training_listing(self, path: Path, query: Query) -> Listing:
        assert isinstance(query.settings, FeatureSettings)
        known_names = {*TARGET_NAMES, *query.known_names(*COLUMN_SETTINGS), *listed_names(self.logged)}
        table = open_table(path, query.settings, known_names)
        targets = _target(table, query)
        self.roles = assign_roles(table, table.labels(targets), query.settings, self.logged)
        return self._listing(table, targets, query)

    def _wanted(self, query: Query) -> list[str]:
        """The features, and the weights unless the table is only scored."""
        has_weights = self.roles.weights and (query.is_training_set or not query.task)
        return [*self.roles.features, str(self.roles.weights)] if has_weights else self.roles.features

    def _listing(self, table: Table, targets: list[int], query: Query) -> Listing:
        roles = self.roles
        if self.is_trained:
            require_columns(table, self._wanted(query))
        found = find_columns(table, self._wanted(query))
        numbers = [*roles.numeric, roles.weights] if roles.weights else roles.numeric
        inputs = sorted(found[name] for name in roles.features if name in found)
        # Copies are sought in all but the identifiers, so that the choice of features cannot change the split.
        compared = [c for c in table.others() if c in targets or not is_identifier(table.label(c))]
        # A test table need not have its weights, nor a column that training goes on to leave out. An empty column is
        # read in the place of such a one, and `store_features` refuses the table if it is needed.
        empty = len(table.names)
        if not found.keys() >= {*numbers, *roles.categorical}:
            table = _with_empty_column(table)
        return Listing(
            table=table,
            items=lambda: (tuple(row.cells[column] for column in inputs if row.cells) for row in table.rows()),
            inputs=inputs,
            targets=targets,
            numbers=[found.get(name, empty) for name in numbers],
            words=[found.get(name, empty) for name in roles.categorical],
            keys=compared if query.task else [],
            missing=self.missing,
        )


def _target(table: Table, query: Query) -> list[int]:
    """The target's column, or those of a class in 0 and 1, or none in `predict`."""
    targets = target_columns(table, query, inputs=[])
    require(
        len(targets) < 2 or query.task == Task.classification,
        "This recipe predicts one column, and data.target names several. Train one for each.",
    )
    return targets


def _with_empty_column(table: Table) -> Table:
    def rows() -> Iterator[Row]:
        return (row._replace(cells=[*row.cells, ""]) if row.cells else row for row in table.rows())

    return replace(table, names=[*table.names, ""], rows=rows)


def _only_table(path: Path) -> Path:
    """A folder may stand for the only table in it."""
    if not path.is_dir():
        return path
    tables = tables_in(path)
    tables = [table for table in tables if table.suffix.lower() != ".txt"] or tables  # beside a table, that is a note
    found = listing(table.name for table in tables) or "none"
    require(len(tables) == 1, f"{path} is a folder. Name one table file (it holds {found}).")
    return tables[0]
