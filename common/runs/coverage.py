"""What share of rows a classifier answers at each confidence, and how often it is then right."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..console import counted
from ..tasks.comparison import Comparison
from ..tasks.confidence import likeliest

LEVELS = (0.5, 0.7, 0.8, 0.9, 0.95, 0.99)
USUAL_LEVEL = 0.9


class Coverage(NamedTuple):
    table: list[dict[str, Any]]  # with an entry for each level
    top_accuracy: float | None
    text: str


def cover(scored: Comparison, noun: str, unknown: np.ndarray, level: float | None, top: int | None) -> Coverage:
    """`noun` names the rows. `unknown` is the confidence for each row of no known class, which is wrong to answer."""
    level = USUAL_LEVEL if level is None else level
    table = {each: _entry(scored, unknown, each) for each in sorted({*LEVELS, level})}
    entry = table[level]
    top_accuracy = None
    text = ""
    if len(scored):
        text = f"Above a confidence of {level:g}, it answers {entry['answered']:.0%} of {counted(len(scored), noun)}"
        if interval := entry["interval"]:
            text += f" and is right on {entry['accuracy']:.1%} of those ({interval[0]:.1%} to {interval[1]:.1%})"
        if top:
            top_accuracy = (likeliest(scored.decoded, top) == scored.truth[:, None]).any(axis=1).mean()
            text += f". Its top {top} classes hold the true one for {top_accuracy:.1%} of the rows"
        text += ". "
    if len(unknown) and noun == "row":
        rows = counted(len(unknown), "row")
        text += f"Above {level:g}, it wrongly answers {entry['unknown_answered']:,} of {rows} of no known class."
    return Coverage(list(table.values()), top_accuracy, text.strip())


def _entry(scored: Comparison, unknown: np.ndarray, level: float) -> dict[str, Any]:
    is_answered = scored.decoded.max(axis=1) >= level
    # The outputs may be large. The baselines stay, since their errors also tell how rows depend on each other in time.
    baselines = {key: each._replace(outputs=None) for key, each in scored.baselines.items()}
    answered = replace(scored, model=scored.model._replace(outputs=None), baselines=baselines).take(is_answered)
    entry = {
        "min_confidence": level,
        "answered": is_answered.mean() if len(scored) else None,
        "accuracy": answered.scores["accuracy"],
        "interval": answered.intervals["accuracy"],
    }
    return entry | ({"unknown_answered": int(np.sum(unknown >= level))} if len(unknown) else {})
