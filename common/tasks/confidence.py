"""The columns that `min_confidence` and `top` ask for. An exported folder runs this file, so it needs only NumPy."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def with_confidence(
    columns: dict[str, Any], classes: Sequence[str], min_confidence: float | None, top: int | None
) -> dict[str, Any]:
    """A classifier's columns, with unsure predictions left empty, and the `top` classes in place of them all."""
    by_class = {name: columns[name] for name in (f"p_{each}" for each in classes)}
    probabilities = np.column_stack(list(by_class.values()))
    answers = {"prediction": columns["prediction"]}
    if min_confidence is not None:
        confidence = probabilities.max(axis=1)
        answers["prediction"] = [
            name if sure >= min_confidence else None
            for name, sure in zip(columns["prediction"], confidence, strict=True)
        ]
        answers["confidence"] = confidence
    if top is None:
        return answers | by_class
    for place, labels in enumerate(likeliest(probabilities, top).T, 1):
        answers[f"top_{place}"] = [classes[label] for label in labels]
        answers[f"top_{place}_probability"] = probabilities[np.arange(len(labels)), labels]
    return answers


def likeliest(probabilities: np.ndarray, top: int) -> np.ndarray:
    """(rows, top) of class numbers, the most probable first."""
    return np.argsort(-probabilities, axis=1, kind="stable")[:, :top]
