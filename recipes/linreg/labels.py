"""The targets of a table that a finished run is scored on. Unlike training, this decides nothing from the table."""

from pathlib import Path

import numpy as np

from trainbook.common.console import say
from trainbook.common.data.dataset import Labelled
from trainbook.common.data.row_errors import stop_or_skip
from trainbook.common.data.table.columns import read_columns
from trainbook.common.data.table.sentinels import Sentinels

from .config import Config
from .data import cluster_numbers, rows_to_skip
from .design import Design, Features
from .layout import find_columns, open_like


def read_labels(source: Path, design: Design, config: Config) -> Labelled:
    settings, layout, count = config.data, design.layout, len(design.numbers)
    table = open_like(source, design.columns, layout, settings)
    features, target = find_columns(table, design.columns), table.find(settings.target or "", by_position=False)
    if target is None:
        (target,) = find_columns(table, [layout.target])
    group = table.find(settings.group, by_position=False) if settings.group else None
    say(f"{table.path} ({table.layout}): target = {table.label(target)}.")

    sentinels = Sentinels.parse(design.missing)
    sentinels.add(Sentinels.parse(settings.missing))
    worded = features[count:] + ([] if group is None else [group])
    columns = read_columns(table, [target, *features[:count]], worded, settings, sentinels, layout.decimal)
    targets, unusable = columns.numbers[:, 0], stop_or_skip(columns.errors, settings)
    sentinels.require_no_others([table.label(target)], columns.numbers[:, :1])
    inputs = Features(columns.numbers[:, 1:], columns.words[:, : len(features) - count], np.ones(len(targets)))
    groupings = [] if group is None else [cluster_numbers(columns.words[:, -1], settings.exact_categories)]
    names = [str(row) for row in range(1, len(targets) + 1)]
    unusable = rows_to_skip(inputs, targets, settings.incomplete) | unusable
    return Labelled(names, targets, table.label(target), unusable, groupings)
