"""A copied recipe with two backends has its network and loop twice. If only one is edited, the other must not train."""

import ast
import hashlib
import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..config.settings import Backend, Device, Settings
from ..console import warn
from ..errors import UserError, require
from ..recipe import Recipe
from ..training.backends import framework, why_unusable
from .model import TrainedModel

RECORD = "twins.json"  # in a copy's folder: a checksum of each backend's code, as `new` copied it


def code_checksums(folder: Path, backends: list[Backend]) -> dict[str, str]:
    """Comments and layout do not count."""

    def checksum(backend: Backend) -> str:
        code = [ast.unparse(ast.parse(path.read_bytes(), path)) for path in sorted(folder.glob(f"*_{backend}.py"))]
        return hashlib.sha256("".join(code).encode()).hexdigest()

    return {backend: checksum(backend) for backend in backends}


def edited_backends(recipe: Recipe) -> list[Backend]:
    if len(recipe.backends) < 2 or not (recipe.folder / RECORD).exists():
        return []
    then, now = json.loads((recipe.folder / RECORD).read_bytes()), code_checksums(recipe.folder, list(recipe.backends))
    return [backend for backend in recipe.backends if now[backend] != then.get(backend)]


def usable_backends(recipe: Recipe, config: Settings) -> list[Backend]:
    """The recipe's backends, less one that was left as it was copied while its twin was edited."""
    _require_declared(recipe, config)
    edited = edited_backends(recipe)
    for stale in (backend for backend in recipe.backends if edited and backend not in edited):
        message = (
            f"The {edited[0]} code of {recipe.name} has been edited and its {stale} twin has not, so the two no longer "
            f"match, and {stale} is not used. Edit the twin too, or take it out of `backends` in __init__.py. "
            f"If they do match, delete {recipe.folder / RECORD}."
        )
        require(config.backend != stale, message)
        warn(message)
    return edited or list(recipe.backends)


def require_matching_twin(model: TrainedModel, backend_was_named: bool) -> None:
    """Once both backends have been edited, only running them can tell whether they are still one network."""
    recipe, own = model.recipe, model.config.backend
    for twin in (each for each in edited_backends(recipe) if each != own and not why_unusable(each, Device.cpu)):
        if not _are_one_network(model, twin):
            message = (
                f"The {own} and {twin} networks of {recipe.name} no longer match, so neither reads the other's runs."
            )
            require(backend_was_named, f"{message} Choose one with backend=, or take the other out of __init__.py.")
            warn(message)


def _are_one_network(model: TrainedModel, twin: Backend) -> bool:
    rng = np.random.default_rng(0)  # some weights start at zero, which would hide a difference
    first = framework(model.config.backend).get_weights(model.network)
    weights = {name: array + rng.uniform(-0.05, 0.05, array.shape).astype(array.dtype) for name, array in first.items()}
    config, probe = replace(model.config, backend=twin, device=Device.cpu), model.spec.probe()
    own = TrainedModel(model.recipe, model.spec, model.task, weights, model.config)
    try:
        other = TrainedModel(model.recipe, model.spec, model.task, weights, config)
    except UserError:  # the weights' names or shapes differ
        return False
    return other.gives(own.predictor.outputs(model.spec.probe_inputs(probe)), probe)


def backends_to_predict_with(recipe: Recipe, config: Settings, trained_with: Backend) -> list[Backend]:
    """The one that trained comes first, since its twin may have been edited apart. The probe would notice that."""
    _require_declared(recipe, config)
    return sorted(recipe.backends, key=lambda backend: backend != trained_with)


def _require_declared(recipe: Recipe, config: Settings) -> None:
    require(
        config.backend in (Backend.auto, *recipe.backends),
        f"{recipe.name} has no {config.backend} backend. It has: {', '.join(recipe.backends)}.",
    )
