"""Comparing and printing scores."""

from typing import Any, NamedTuple

Scores = dict[str, float | None]  # by metric; None where one is undefined

ERROR_METRICS = ("rmse", "mae")  # in the target's units, so lower is better


def higher_is_better(metric: str, score: float) -> float:
    """The score, negated if it is an error."""
    return -score if metric in ERROR_METRICS else score


def format_score(metric: str, score: float | None) -> str:
    return "undefined" if score is None else format(score, ".6g" if metric in ERROR_METRICS else "z.4f")


class Validation(NamedTuple):
    metric: str
    score: float
    loss: float

    def beats(self, history: list[dict[str, Any]], by_loss: bool) -> bool:
        """Whether it is better than every earlier epoch: by its score with the loss for ties, or by the loss alone."""

        def rank(score: float, loss: float) -> tuple[float, float]:
            return 0 if by_loss else higher_is_better(self.metric, score), -loss

        earlier = (rank(past[f"validation_{self.metric}"], past["validation_loss"]) for past in history)
        return all(rank(self.score, self.loss) > past for past in earlier)
