"""Earlier runs on pairs of images."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

from ...data.draws import Subset
from ...data.files import fingerprint
from ...data.listing import TableLayout
from ...data.rows import Rows
from ...recipe import Recipe


def is_its(saved: dict[str, Any]) -> bool:
    return "reach" in saved and "pixel_mean" in saved


def upgraded(saved: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """Only the names of the two columns of images were saved. `portable_flow` stays only where it is false."""
    saved = dict(saved)
    saved["columns"] = asdict(TableLayout(inputs=saved["columns"], targets=[])) if saved["columns"] else None
    if not saved.pop("portable_flow", False) and saved["name"] == "flow":
        saved["portable_flow"] = False
    return saved


def fingerprints(rows: Rows) -> Iterator[str]:
    """The tables were hashed under their sets' names, and FITS or .npy files under their numbers."""
    examples = rows.examples
    starts = zip(examples.names.starts, examples.listings, strict=False)
    tables = fingerprint((Subset(examples.given[start]).name, each.table.path) for start, each in starts)
    yield tables + rows.store.fingerprint
    paths = enumerate(rows.store.paths)
    yield tables + fingerprint((f"{place} {path.suffix}", path) for place, path in paths if path.is_file())


def with_earlier_flow(recipe: Recipe, saved: dict[str, Any]) -> Recipe:
    """The recipe, with the optical flow of before 0.2.0 if the weights that `saved` describes have learnt from that.

    A run that starts from them keeps that flow, so its model.json has the same mark.
    """
    if saved.get("portable_flow", True):
        return recipe
    from ._flow import spec_with_earlier_flow

    pipeline: Any = recipe.pipeline()
    pipeline = replace(pipeline, spec=spec_with_earlier_flow(pipeline.spec))
    return replace(recipe, pipeline=lambda: pipeline)
