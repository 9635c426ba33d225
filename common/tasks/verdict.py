"""Whether a model is better than its baselines, by more than the luck of the test rows."""

from typing import NamedTuple

from ..console import counted
from .comparison import Comparison
from .scores import higher_is_better, metric_name

VERBS = {"worse": "is worse than", "undecided": "cannot be told apart from", "equal": "equals", "better": "beats"}


class Verdict(NamedTuple):
    outcome: str | None  # "better", "worse" or "undecided"
    metric: str | None
    text: str
    is_warning: bool = False  # whether it speaks against using the model


def judge(comparison: Comparison) -> Verdict:
    metric = comparison.headline
    baselines = comparison.baselines
    noun = comparison.model.name
    outcomes = {key: comparison.outcome(key) for key in baselines}
    leads = {key: higher_is_better(metric, comparison.difference(key)) for key in baselines}

    # Random guesses beat a constant one by macro F1, and a lucky constant beats the training mean.
    has_learned = outcomes["trivial"] == "better" and comparison.beats_chance()
    if has_learned and set(outcomes.values()) == {"better"}:
        beaten = {1: "the trivial baseline", 2: "both baselines"}.get(len(baselines), "every baseline")
        return Verdict("better", metric, f"The {noun} beats {beaten}, by {metric_name(metric)}.")

    clauses = [
        f"{verb} {baselines[key].name}"
        for outcome, verb in VERBS.items()
        for key in baselines
        if outcomes[key] == outcome and (has_learned or (key != "trivial" and outcome != "better"))
    ]
    sentences = [f"By {metric_name(metric)}, the {noun} {_in_words(clauses)}."] if clauses else []
    if not has_learned:
        is_ahead = outcomes["trivial"] == "better" or (leads["trivial"] > 0 and _is_more_than_a_constant(comparison))
        doubt = _why_unproven(comparison) if is_ahead else "no better than the trivial baseline. Do not rely on it"
        sentences.insert(0, f"The {noun} is {doubt}.")
    elif {"equal", "worse"} <= set(outcomes.values()):
        sentences.append("So more training will not help: another kind of model suits this data better.")
    best = min(leads, key=lambda key: leads[key])
    is_worse = outcomes[best] == "worse"
    if is_worse and baselines[best].advice:
        sentences.append(baselines[best].advice)
    return Verdict("worse" if is_worse else "undecided", metric, " ".join(sentences), is_worse or not has_learned)


def _is_more_than_a_constant(comparison: Comparison) -> bool:
    """Whether a lead in the score means anything. Half of all useless rankings have one, and so has an overflow."""
    differs = (comparison.model.predictions != comparison.baselines["trivial"].predictions).any()
    return differs and comparison.scores[comparison.headline] is not None


def _why_unproven(comparison: Comparison) -> str:
    blocks = comparison.blocks
    evidence = counted(blocks.rows, "test row")
    if blocks.groups < blocks.rows:
        evidence += f" in {counted(blocks.groups, 'group')}"
    if comparison.task.beats_chance(comparison.truth, comparison.truth, blocks):
        return f"ahead of the trivial baseline, but on {evidence} that may be chance"
    return f"ahead of the trivial baseline, but the verdict's test needs more than {evidence}"


def _in_words(clauses: list[str]) -> str:
    return clauses[0] if len(clauses) == 1 else f"{', '.join(clauses[:-1])}, and {clauses[-1]}"
