"""What has changed in the recipes since each earlier format."""

from dataclasses import fields
from typing import Any

import numpy as np

from ..folder import RunFolder

# The fields that specs gained in format 4, each with the value by which earlier runs behaved.
ADDED_FIELDS: dict[str, Any] = {"most_windows": None, "has_ridge": False}

# The recipes whose loops have changed, each with the first format whose checkpoints today's loop can continue.
LOOP_SINCE: dict[str, int] = {"image_finetune": 4, "image_pair": 4, "text_finetune": 4}


def added_fields(folder: RunFolder, spec_class: Any) -> dict[str, Any]:
    """The fields of this spec that the run did not save. A user's copy of a recipe has gained none of its own."""
    if folder.format >= 4:
        return {}
    return {field.name: ADDED_FIELDS[field.name] for field in fields(spec_class) if field.name in ADDED_FIELDS}


def added_arrays(folder: RunFolder, spec: Any, saved: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The arrays of this spec that the run did not save. text_finetune's n-gram model had a row for every bucket."""
    if folder.format >= 4 or "ngrams.idf" not in saved or "ngrams.buckets" in saved:
        return {}
    return {"ngrams.buckets": np.arange(1, spec.buckets), "ngrams.share": np.array([spec.ngram_share])}


def starts_over(folder: RunFolder) -> bool:
    """Whether an unfinished run must begin again. Every loop changed after format 1."""
    return folder.format < LOOP_SINCE.get(folder.recipe, 2)
