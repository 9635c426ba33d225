"""Comparing and printing scores."""

from typing import Any, NamedTuple

import numpy as np

Scores = dict[str, float | None]  # by metric; None where one is undefined

ERROR_METRICS = ("rmse", "mae", "nrmse")  # lower is better
METRIC_NAMES = {
    "macro_f1": "macro F1",
    "micro_f1": "micro F1",
    "roc_auc": "ROC AUC",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
    "nrmse": "normalised RMSE",
}


def higher_is_better(metric: str, score: Any) -> Any:
    """The score, or an array of them, negated if it is an error."""
    return -score if metric.partition(":")[0] in ERROR_METRICS else score


def metric_name(metric: str) -> str:
    return METRIC_NAMES.get(metric, metric)


def format_score(metric: str, score: float | None, interval: tuple[float, float] | None = None) -> str:
    """To the second digit of the interval's margin, with from two to six digits. Without an interval, it has three."""
    if score is None:
        return "undefined"
    size = (
        abs(score) if metric.partition(":")[0] in ERROR_METRICS else max(abs(score) * 0.999, 0.1)
    )  # 1.000 and not 1.00
    if not 1e-6 < size < 1e12:
        return f"{score:.3g}"
    margin = np.clip((interval[1] - interval[0]) / 2, size / 1e4, size) if interval else size / 10
    places = 1 - int(np.floor(np.log10(margin)))
    return f"{round(score, places):z,.{max(places, 0)}f}"


def format_interval(metric: str, interval: tuple[float, float] | None) -> str:
    return " to ".join(format_score(metric, end, interval) for end in interval) if interval else "undefined"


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
