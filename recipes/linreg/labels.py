"""The targets of a table that a finished run is scored on. Unlike training, this decides nothing from the table."""

from pathlib import Path

from trainbook.common.console import say
from trainbook.common.data.dataset import Labelled
from trainbook.common.data.table.sentinels import Sentinels
from trainbook.common.errors import require

from .cells import Cells
from .config import Config
from .design import Design
from .layout import find_columns, open_like
from .roles import Roles


def read_labels(source: Path, design: Design, config: Config) -> Labelled:
    settings, layout, count = config.data, design.layout, len(design.numbers)
    # A position was one in the training table, so there the name counts.
    target = layout.target if not settings.target or settings.target.isdecimal() else settings.target
    table = open_like(source, design.columns, layout, settings)
    *features, target_column = find_columns(table, [*design.columns, target])
    say(f"{table.path} ({table.layout}): target = {table.label(target_column)}.")

    group = table.find(settings.group, by_position=False) if settings.group else None
    require(group is not None or not settings.group, f"{source} has no column named as data.group={settings.group}.")
    roles = Roles(target_column, features[:count], features[count:], group=[] if group is None else [group])
    sentinels = Sentinels.parse(design.missing)
    sentinels.add(Sentinels.parse(settings.missing))
    cells = Cells.read(table, roles, settings, sentinels, layout.decimal)
    sentinels.require_no_others([target], cells.targets[:, None])
    names = [str(row) for row in range(1, len(cells.targets) + 1)]
    groupings = [cells.clusters(settings.exact_categories)]
    return Labelled(names, cells.targets, target, cells.unusable(settings.incomplete), groupings)
