"""What share of rows a classifier answers at each confidence, and how often it is then right."""

from typing import Any, NamedTuple

import numpy as np

from ..console import counted
from ..tasks.comparison import Comparison
from ..tasks.confidence import likeliest

LEVELS = (0.5, 0.7, 0.8, 0.9, 0.95, 0.99)
USUAL_LEVEL = 0.9


class Coverage(NamedTuple):
    scored: Comparison
    probabilities: np.ndarray  # of the scored rows
    unknown: np.ndarray  # the confidence for each row of no known class, which it is wrong to answer
    min_confidence: float | None
    top: int | None

    def at(self, level: float) -> dict[str, Any]:
        is_answered = self.probabilities.max(axis=1) >= level
        answered = self.scored.take(is_answered)
        entry = {
            "min_confidence": level,
            "answered": float(is_answered.mean()) if len(is_answered) else None,
            "accuracy": answered.scores["accuracy"],
            "interval": answered.intervals["accuracy"],
        }
        return entry | ({"unknown_answered": int(np.sum(self.unknown >= level))} if len(self.unknown) else {})

    def level(self) -> float:
        return USUAL_LEVEL if self.min_confidence is None else self.min_confidence

    def table(self) -> list[dict[str, Any]]:
        return [self.at(level) for level in sorted({*LEVELS, self.level()})]

    def top_accuracy(self) -> float | None:
        if not (self.top and len(self.scored)):
            return None
        return float((likeliest(self.probabilities, self.top) == self.scored.truth[:, None]).any(axis=1).mean())

    def describe(self, noun: str) -> str:
        """`noun` is what to call the scored rows."""
        entry = self.at(self.level())
        rows = counted(len(self.scored), noun)
        text = f"Above a confidence of {self.level():g}, it answers {entry['answered']:.0%} of {rows}"
        if interval := entry["interval"]:
            text += f" and is right on {entry['accuracy']:.1%} of those ({interval[0]:.1%} to {interval[1]:.1%})"
        if self.top:
            text += f". Its top {self.top} classes hold the true one for {self.top_accuracy():.1%} of the rows"
        return f"{text}."


def describe_coverage(by_noun: dict[str, Coverage]) -> list[str]:
    lines = [each.describe(noun) for noun, each in by_noun.items() if len(each.scored)]
    if (whole := by_noun.get("row")) and len(whole.unknown):
        answered = whole.at(whole.level())["unknown_answered"]
        rows = counted(len(whole.unknown), "row")
        lines.append(f"Above {whole.level():g}, it wrongly answers {answered:,} of {rows} of no known class.")
    return lines


def coverage_metrics(by_noun: dict[str, Coverage]) -> dict[str, Any]:
    """Their fields of metrics.json."""
    if not (whole := by_noun.get("row")):
        return {}
    new = by_noun.get("new row", whole)
    metrics: dict[str, Any] = {"coverage": whole.table(), "coverage_new": new.table()}
    if whole.top:
        metrics |= {"top_accuracy": whole.top_accuracy(), "top_accuracy_new": new.top_accuracy()}
    return metrics | ({"unknown_rows": len(whole.unknown)} if len(whole.unknown) else {})
