"""model.json: a recipe's spec and its task, side by side in one object."""

from dataclasses import asdict, fields
from typing import Any

import yaml

from ..data.rows import Rows
from ..data.spec import Spec, from_json
from ..errors import UserError
from ..recipe import Recipe
from ..tasks import FittedTask, task_saved_in
from . import legacy
from .folder import RunFolder
from .legacy.changes import added_fields
from .legacy.pairs import with_earlier_flow
from .legacy.pictures import resize_by_area
from .legacy.tables import take_marks_literally
from .legacy.votes import buckets_of, with_votes


def describe_model(spec: Any, task: FittedTask) -> dict[str, Any]:
    """model.json is fixed when a run begins, and what calibration sets is known only at its end."""
    return asdict(spec) | {name: value for name, value in asdict(task).items() if name not in task.calibrated_fields}


def saved_description(folder: RunFolder) -> dict[str, Any]:
    """A run's model.json, in the form that `describe_model` gives today."""
    saved = folder.read(folder.unchanged("model.json").name)
    return saved if folder.format > 2 else legacy.upgraded(saved, yaml.safe_load(folder.config_text()))


def recipe_of(recipe: Recipe, folder: RunFolder) -> Recipe:
    """The recipe, with any layer that this run's networks had and today's lack."""
    return with_votes(recipe, buckets_of(folder))


def earlier_layers(folder: RunFolder) -> dict[str, int]:
    """What run.json must keep for `recipe_of`, when a resumed run is written in today's format."""
    return {"buckets": buckets} if (buckets := buckets_of(folder)) else {}


def reading_like(recipe: Recipe, folder: RunFolder) -> Recipe:
    """The recipe, with the preprocessing that this run's weights expect, if today's is another."""
    return with_earlier_flow(recipe, saved_description(folder))


def restore_defaults(config: Any, folder: RunFolder) -> None:
    """For resuming: set what an earlier release did without a setting, where today's default is another."""
    if folder.format == 2:
        take_marks_literally(folder.read("model.json"), config)
    resize_by_area(folder.read("model.json"), config)


def began_with(folder: RunFolder, rows: Rows) -> bool:
    """Whether these rows were read from the very files that the run began with."""
    if folder.format > 2:
        return folder.info["fingerprint"] == rows.fingerprint
    return folder.info["fingerprint"] in legacy.fingerprints(folder.read("model.json"), rows)


def read_model(recipe: Recipe, folder: RunFolder) -> tuple[Spec, FittedTask]:
    saved = saved_description(folder)
    kind = task_saved_in(saved)
    spec_class = with_earlier_flow(recipe, saved).pipeline().spec
    of_task = {field.name: saved.pop(field.name) for field in fields(kind) if field.name in saved}
    try:
        return from_json(spec_class, added_fields(folder, spec_class) | saved), kind(**of_task)
    except TypeError as error:
        raise UserError(
            f"{folder.path / 'model.json'} does not fit the recipe's spec and task as they now are ({error}). "
            "Use the code that this run was trained with, or train again."
        ) from None
