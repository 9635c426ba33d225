"""A table's features as arrays, with the checks that need all of their values."""

from dataclasses import dataclass, field

import numpy as np

from ...console import listing, quietly, say, warn
from ...errors import require
from ..copies import alone_where
from ..draws import Subset
from ..examples import Examples
from ..labels import NO_LABEL, Labels
from ..relations import NO_LINK
from ..rows import Store
from ..settings import FeatureSettings, Incomplete, Order
from .encoding import FeatureRows
from .features import Features
from .matching import labels, require_columns
from .roles import Roles, leave_out_useless
from .sentinels import Sentinels
from .tables import plain

MISSING_MARKS = {"NA", "#NA", "None"}  # missing to pandas, though each could be a real value. level_key knows the rest
ROWS_TO_FIND_LEAKS = 5000


@dataclass(kw_only=True)
class TableStore(Store):
    roles: Roles
    clusters: np.ndarray  # equal where data.group is. A row without a group has one of its own
    series: str  # what orders the training table in time, however it is split: a column, "the file", or nothing
    times: np.ndarray  # each row's place in that order
    notices: list[str] = field(default_factory=list)  # about the target, and the features that give it away


def feature_rows(examples: Examples, kind: Features) -> tuple[FeatureRows, dict[str, list[str]]]:
    """Every row's features, and for each category the marks that were read as empty cells.

    A value that has no logarithm, or a negative weight, makes its row unusable.
    """
    roles = kind.roles
    rows = FeatureRows(
        numbers=examples.numbers[:, : len(roles.numeric)],
        words=examples.words,
        weights=examples.numbers[:, -1] if roles.weights else np.ones(len(examples)),
    )
    columns = dict(zip(roles.numeric, rows.numbers.T, strict=True))
    if not kind.is_trained:
        rows.weights[examples.given == Subset.test] = 1  # scores are not weighted
        columns[str(examples.target_name)] = np.asarray(examples.targets)
    checks = [(name, columns[name] <= 0, "not positive, for model.log") for name in roles.logged]
    for name, is_wrong, problem in [*checks, (roles.weights, rows.weights < 0, "a negative weight")]:
        for row in np.flatnonzero(is_wrong).tolist():
            examples.add_error(row, problem, f"{name!r} is {problem}.")
    rows.numbers[list(examples.errors)] = np.nan
    marks = {}
    for name, cells in zip(roles.categorical, rows.words.T, strict=True):
        if name not in roles.literal and (present := sorted(MISSING_MARKS.intersection(cells))):
            marks[name] = present
            cells[np.isin(cells, present)] = ""
    return rows, marks


def store_features(examples: Examples, settings: FeatureSettings) -> TableStore:
    from .copies import TableSearch  # late, since pandas is slow to import

    kind = examples.kind
    assert isinstance(kind, Features)
    rows, marks = feature_rows(examples, kind)
    notices = [] if kind.is_trained else _review(examples, kind, rows, marks, settings)
    unusable = {}
    if settings.incomplete == Incomplete.drop:
        unusable = dict.fromkeys(np.flatnonzero(rows.missing_cells().any(axis=1)).tolist(), "incomplete")
    unusable |= dict.fromkeys(np.flatnonzero(~(rows.weights > 0)).tolist(), "no weight")

    keys = dict(examples.keys)
    trained = examples.query.trained
    if trained and len(trained.targets) == len(examples.listings[0].targets) == 1:
        # A run's memory has the target under the name that it had in training.
        keys[plain(labels(trained, trained.targets)[0])] = keys.pop(plain(str(examples.target_name)))
    search = TableSearch(np.column_stack(list(keys.values())), list(keys))
    examples.keys.clear()  # the search has its own copy
    groups = np.full(len(rows), NO_LINK) if examples.groups is None else examples.groups
    return TableStore(
        inputs=rows,
        keys=search.exact_copies(),
        search=search,
        unusable=unusable,
        roles=kind.roles,
        clusters=alone_where(groups == NO_LINK, groups),
        series=examples.date_column or ("the file" if settings.split == Order.ordered else ""),
        times=examples.times if examples.date_column else np.arange(len(rows)),
        keeps_repeats=True,
        notices=notices,
    )


def _review(
    examples: Examples, kind: Features, rows: FeatureRows, marks: dict[str, list[str]], settings: FeatureSettings
) -> list[str]:
    """Settle the features by the training table's values, and give the notices about them and the target."""
    roles = kind.roles
    target = str(examples.target_name)
    targets = _as_numbers(examples.targets)
    training, *others = examples.listings
    is_usable = (examples.given == Subset.train) & ~np.isnan(targets)
    is_usable[list(examples.stop_or_skip())] = False
    usable = np.flatnonzero(is_usable)
    require(
        len(usable) > 1 and np.ptp(targets[usable]) > 0,
        f"{training.table.path}: the target, {target!r}, has fewer than two different values, "
        "so there is nothing to fit.",
    )
    leave_out_useless(roles, rows, usable, settings, kind.keeps_constants)
    for other in others:
        require_columns(other.table, roles.features)
    for name in filter(marks.__contains__, roles.categorical):
        say(f"Taken as missing in {name}: {listing(marks[name])}. For real values, set data.literal={name}.")
    Sentinels.parse(settings.missing).require_no_others(roles.numeric, rows.numbers)

    from .leakage import leakage_notices  # late, since pandas is slow to import

    some = np.random.default_rng(0).choice(usable, min(len(usable), ROWS_TO_FIND_LEAKS), replace=False)
    notices = leakage_notices(target, targets[some], roles, rows[some])
    if not settings.label and np.isin(targets[usable], [0, 1]).all():
        notices.append(
            f"{target} is always 0 or 1, and a line can predict less than 0 or more than 1. For probabilities and "
            f"odds ratios, set data.label={target} in place of data.target."
        )
    for notice in notices:
        warn(notice)
    return notices


def _as_numbers(targets: Labels | np.ndarray | None) -> np.ndarray:
    """Each row's target, or the number of its class. It is NaN for none."""
    if not isinstance(targets, Labels):
        return np.asarray(targets)
    with quietly():  # the task reports the spellings that it merges
        classes = targets.numbered()[1]
    return np.where(classes == NO_LABEL, np.nan, classes)
