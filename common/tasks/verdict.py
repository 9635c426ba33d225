"""Whether a model is better than its baselines, by more than the luck of the test rows."""

from functools import partial
from typing import NamedTuple

import numpy as np

from ..console import counted
from . import FittedTask
from .baselines import Baseline
from .resampling import Blocks, paired_test
from .scores import higher_is_better, metric_name

VERBS = {"worse": "is worse than", "undecided": "cannot be told apart from", "equal": "equals", "better": "beats"}


class Verdict(NamedTuple):
    outcome: str | None  # "better", "worse" or "undecided"
    metric: str | None
    text: str
    is_warning: bool = False  # whether it speaks against using the model


def judge(
    task: FittedTask,
    truth: np.ndarray,
    predictions: np.ndarray,
    baselines: dict[str, Baseline],
    blocks: Blocks,
    noun: str,
) -> Verdict:
    """Compare the predictions with each baseline's, one of which has the key `trivial`. `noun` names the model."""
    metric = task.headline(truth)

    def merit(predicted: np.ndarray) -> float:
        return float(_merit(task, metric, task.tally(truth, predicted, blocks).sum(axis=0)))

    outcomes = {key: paired_outcome(task, truth, predictions, baselines[key].predictions, blocks) for key in baselines}
    merits = {key: merit(baseline.predictions) for key, baseline in baselines.items()}

    # Random guesses beat a constant one by macro F1, and a lucky constant beats the training mean.
    has_learned = outcomes["trivial"] == "better" and task.beats_chance(truth, predictions, blocks)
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
        is_ahead = merit(predictions) > merits["trivial"]
        sentences.insert(0, _doubt(task, truth, blocks, noun, is_ahead))
    elif {"equal", "worse"} <= set(outcomes.values()):
        sentences.append("So more training will not help: another kind of model suits this data better.")
    best = max(merits, key=lambda key: merits[key])
    is_worse = outcomes[best] == "worse"
    if is_worse and baselines[best].advice:
        sentences.append(baselines[best].advice)
    return Verdict("worse" if is_worse else "undecided", metric, " ".join(sentences), is_worse or not has_learned)


def paired_outcome(task: FittedTask, truth: np.ndarray, first: np.ndarray, second: np.ndarray, blocks: Blocks) -> str:
    """How the first predictions fare against the second, as a key of VERBS."""
    if task.are_equal(truth, first, second):
        return "equal"
    merit = partial(_merit, task, task.headline(truth))
    return paired_test(merit, task.tally(truth, first, blocks), task.tally(truth, second, blocks))


def _merit(task: FittedTask, metric: str, tally: np.ndarray) -> np.ndarray:
    return higher_is_better(metric, task.tallied_scores(tally)[metric])


def _doubt(task: FittedTask, truth: np.ndarray, blocks: Blocks, noun: str, is_ahead: bool) -> str:
    """Why a model is not shown to have learned anything. `is_ahead` is whether its score is above the trivial one."""
    if not is_ahead:
        return f"The {noun} is no better than the trivial baseline. Do not rely on it."
    evidence = counted(blocks.rows, "test row")
    if blocks.groups < blocks.rows:
        evidence += f" in {counted(blocks.groups, 'group')}"
    if not task.beats_chance(truth, truth, blocks):
        return f"The {noun} is ahead of the trivial baseline, but the verdict's test needs more than {evidence}."
    return f"The {noun} is ahead of the trivial baseline, but on {evidence} that may be chance."


def _in_words(clauses: list[str]) -> str:
    return clauses[0] if len(clauses) == 1 else f"{', '.join(clauses[:-1])}, and {clauses[-1]}"
