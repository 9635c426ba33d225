"""A model's test scores, beside those of the trivial and the classical baseline."""

import math
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from ..data.dataset import Data
from ..tasks.scores import Scores, higher_is_better
from .isolated import try_in_child
from .model import TrainedModel


@dataclass
class Results:
    data: Data
    outputs: np.ndarray  # the network's, for the test rows
    test: Scores
    trivial: dict[str, Any]  # a name and the scores
    classical: dict[str, Any] | None = None
    classical_error: str = ""
    folds: list[Scores] = field(default_factory=list)  # each fold's test scores, with data.folds

    def compared(self) -> dict[str, dict[str, Any]]:
        """The scores of the network and of each baseline, by the name to show."""
        baselines = {"classical": self.classical, "trivial": self.trivial}
        return {"network": self.test} | {f"{kind}: {each['name']}": each for kind, each in baselines.items() if each}

    def verdict(self) -> str:
        metric = self.data.task.headline
        if (score := self.test[metric]) is None:
            return "There are no test rows, so the network was not scored."
        own, trivial = higher_is_better(metric, score), higher_is_better(metric, self.trivial[metric])
        if own <= trivial:
            return "The network is no better than the trivial baseline. Do not rely on it."
        if not self.classical:
            return "The network beats the trivial baseline."
        classical = higher_is_better(metric, self.classical[metric])
        if math.isclose(own, classical, rel_tol=1e-6, abs_tol=1e-9 * abs(trivial)):
            return f"The network equals {self.classical['name']}, and beats the trivial baseline."
        if own < classical:
            return "The network is no better than the classical baseline on this data."
        return "The network beats both baselines."

    def notices(self) -> list[str]:
        """What to know before trusting the verdict."""
        failed = (
            f"The classical baseline could not be fitted, so the network was not compared with it: "
            f"{self.classical_error}. A lower baseline.max_rows may help."
        )
        return [failed] if self.classical_error else []


def score(model: TrainedModel, data: Data) -> Results:
    task, split = data.task, data.split
    truth, outputs = data.truth[split.test], model.predictor.outputs(data.rows.inputs[row] for row in split.test)
    trivial = task.scores(truth, np.full(len(truth), task.trivial(data.truth[split.train])))
    results = Results(
        data, outputs, task.scores(truth, task.predictions(outputs)), {"name": task.trivial_name, **trivial}
    )
    if data.config.baseline.classical and len(truth):
        baseline, results.classical_error = try_in_child(partial(model.recipe.pipeline().baseline, data))
        if baseline and not np.isfinite(baseline.predictions).all():
            results.classical_error = "its predictions are not finite"
        elif baseline:
            results.classical = {
                "name": baseline.name,
                "rows": baseline.rows,
                **task.scores(truth, baseline.predictions),
            }
    return results
