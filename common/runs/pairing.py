"""The paired test between two runs or evaluations, from their predictions.csv."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..console import counted
from ..data.relations import components
from ..data.splits import are_enough
from ..tasks import Classification, FittedTask, MultiLabel, Regression
from ..tasks.baselines import Baseline
from ..tasks.comparison import Comparison
from ..tasks.scores import metric_name
from ..tasks.verdict import VERBS


def read_scored_rows(folder: Path, metrics: list[str]) -> pd.DataFrame | None:
    """The rows as text, by their IDs and a count of their repeats. Formats 1 and 2 have no IDs, and give None."""
    table = pd.read_csv(
        folder / "predictions.csv",
        dtype=str,
        na_filter=False,
        usecols=lambda name: "roc_auc" in metrics or not name.startswith("p_"),
    )
    return table.set_index(["row_id", table.groupby("row_id").cumcount()]) if "row_id" in table else None


def pair(own: pd.DataFrame, other: pd.DataFrame, metrics: list[str], name: str) -> dict[str, Any] | None:
    """The columns of comparison.csv that judge a run against `other`, called `name`. None if their data differ."""
    shared = own.index.intersection(other.index)
    own = own.loc[shared]
    other = other.loc[shared]
    if not len(shared) or not own.filter(regex="^truth").equals(other.filter(regex="^truth")):
        return None
    is_new = ((own["new"] == "true") & (other["new"] == "true")).to_numpy()
    found = {"against": name, "shared_rows": len(shared), "shared_new_rows": int(is_new.sum())}
    rows = counted(len(shared), "shared test row")
    if not is_new.all():
        rows = f"{is_new.sum():,} new ones of the {rows}"
    if not are_enough(is_new):
        return found | {"verdict": "undecided", "note": f"The {rows} are too few to judge it against {name}."}

    cells = [own.filter(regex="^truth"), own.filter(regex="^prediction"), other.filter(regex="^prediction")]
    task, (truth, first, second) = _task_of_scores(metrics, np.array(cells))
    groups = components(*(each[["group"]].to_numpy(int) for each in (own, other)))
    times = next((each["time_order"].to_numpy(float) for each in (own, other) if each["time_order"].all()), None)
    model = Baseline("run", 0, first, _ranking(own, task))
    baseline = Baseline(name, 0, second, _ranking(other, task))
    both = Comparison(task, truth, model, {name: baseline}, groups, times).take(is_new)
    outcome = both.outcome(name)
    note = f"By {metric_name(both.headline)} on the {rows}, it {VERBS[outcome]} {name}. {both.blocks.describe()}"
    return found | {
        "verdict": "undecided" if outcome == "equal" else outcome,
        "verdict_by": both.headline,
        "difference": both.difference(name),
        "note": note.strip(),
    }


def _task_of_scores(metrics: list[str], cells: np.ndarray) -> tuple[FittedTask, np.ndarray]:
    """A task that gives these metrics, and the values of `cells`. They are (any, rows, targets), the truth first."""
    if not {Classification.overall, MultiLabel.overall} & {*metrics}:
        values = cells.astype(float)
        spreads = [each or 1.0 for each in values[0].std(axis=0)]
        return Regression(list(range(len(spreads))), target_std=spreads), values if len(spreads) > 1 else values[..., 0]
    names, numbers = np.unique(cells.astype(str), return_inverse=True)
    numbers = numbers.reshape(cells.shape[:2])
    names = np.char.lstrip(names, "'")  # which a spreadsheet needs before some labels
    if Classification.overall in metrics:
        return Classification(list(names)), numbers
    task = MultiLabel(sorted({label for cell in names for label in cell.split(";")} - {""}), [])
    return task, np.array(list(map(task.parse, names)))[numbers]


def _ranking(rows: pd.DataFrame, task: FittedTask) -> np.ndarray | None:
    """The probabilities of two classes, in the task's order, if the rows have them."""
    columns = [f"p_{name}" for name in task.classes]
    return rows[columns].to_numpy(float) if len(columns) == 2 and {*columns} <= {*rows} else None
