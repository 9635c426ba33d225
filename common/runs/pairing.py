"""The paired test between two runs or evaluations, from their predictions.csv."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..console import counted
from ..data.relations import components
from ..data.splits import are_enough
from ..tasks import task_of_scores
from ..tasks.baselines import Baseline
from ..tasks.comparison import Comparison
from ..tasks.scores import metric_name
from ..tasks.verdict import VERBS, paired_outcome


def read_scored_rows(folder: Path) -> pd.DataFrame | None:
    """The rows as text, by their IDs and a count of their repeats. Formats 1 and 2 have no IDs, and give None."""
    table = pd.read_csv(
        folder / "predictions.csv", dtype=str, na_filter=False, usecols=lambda name: not name.startswith("p_")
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
    task, (truth, first, second) = task_of_scores(metrics, np.array(cells))
    groups = components(*(each[["group"]].to_numpy(int) for each in (own, other)))
    times = next((each["time_order"].to_numpy(float) for each in (own, other) if each["time_order"].all()), None)
    both = Comparison(task, truth, first, {"other": Baseline(name, 0, second)}, groups, times).take(is_new)
    metric = task.headline(both.truth)
    outcome = paired_outcome(task, both.truth, both.predictions, second[is_new], both.blocks)
    note = f"By {metric_name(metric)} on the {rows}, it {VERBS[outcome]} {name}. {both.blocks.describe()}"
    return found | {
        "verdict": "undecided" if outcome == "equal" else outcome,
        "verdict_by": metric,
        "difference": (both.scores[metric] or 0) - (both.baseline_scores["other"][metric] or 0),
        "note": note.strip(),
    }
