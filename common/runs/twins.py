"""A copied recipe with two backends has its network and loop twice. If only one is edited, the other must not train."""

import ast
import hashlib
import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..config.settings import Backend, Device, Settings
from ..console import warn
from ..errors import require
from ..paths import PACKAGE
from ..recipe import Recipe
from ..training.backends import framework, why_unusable
from .model import TrainedModel

RECORD = "twins.json"  # in a copy's folder: a checksum of each backend's code, as `new` copied it


def code_checksums(folder: Path, backends: list[Backend]) -> dict[str, str]:
    """A checksum of each backend's files. Comments, docstrings and layout do not count."""

    def checksum(backend: Backend) -> str:
        trees = [ast.parse(path.read_bytes(), path) for path in sorted(folder.glob(f"*_{backend}.py"))]
        return hashlib.sha256(" ".join(word for tree in trees for word in _words(tree)).encode()).hexdigest()

    return {backend: checksum(backend) for backend in backends}


def _words(node: ast.AST) -> Iterator[str]:
    """Like ast.dump, but the same in every version of Python, and in a project whose package has another name."""
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):  # a docstring
        return
    yield f"{type(node).__name__}("
    for name, value in ast.iter_fields(node):
        for each in value if isinstance(value, list) else [value]:
            if isinstance(each, ast.AST):
                yield from (f"{name}.{word}" for word in _words(each))
            elif isinstance(node, ast.ImportFrom) and isinstance(each, str):
                yield each if node.level else each.removeprefix(f"{PACKAGE}.")
            elif each is not None:
                yield ascii(each)
    yield ")"


def present_backends(recipe: Recipe) -> list[Backend]:
    """The declared backends, less one whose model or loop has been deleted while its twin's is there."""
    found = {
        backend: {part for part in ("model", "train") if (recipe.folder / f"{part}_{backend}.py").exists()}
        for backend in recipe.backends
    }
    return [backend for backend, parts in found.items() if not any(parts < others for others in found.values())]


def edited_backends(recipe: Recipe) -> list[Backend]:
    backends = present_backends(recipe)
    if len(backends) < 2 or not (recipe.folder / RECORD).exists():
        return []
    then, now = json.loads((recipe.folder / RECORD).read_bytes()), code_checksums(recipe.folder, backends)
    return [backend for backend in backends if now[backend] != then.get(backend)]


def usable_backends(recipe: Recipe, config: Settings) -> list[Backend]:
    """The recipe's backends, less one that was left as it was copied while its twin was edited."""
    _require_present(recipe, config)
    backends, edited = present_backends(recipe), edited_backends(recipe)
    for stale in (backend for backend in backends if edited and backend not in edited):
        message = (
            f"The {edited[0]} code of {recipe.name} has been edited and its {stale} twin has not, so the two no longer "
            f"match, and {stale} is not used. Edit the twin too, or take it out of `backends` in __init__.py. "
            f"If they do match, delete {recipe.folder / RECORD}."
        )
        require(config.backend != stale, message)
        warn(message)
    return edited or backends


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
    expected = own.predictor.outputs(model.spec.probe_inputs(probe))
    try:
        return TrainedModel(model.recipe, model.spec, model.task, weights, config).gives(expected, probe)
    except Exception:  # the weights' names or shapes differ, or the twin is half edited and does not run
        return False


def backends_to_predict_with(recipe: Recipe, config: Settings, trained_with: Backend) -> list[Backend]:
    """The one that trained comes first, since its twin may have been edited apart. The probe would notice that."""
    converted = [backend for backend in recipe.predicts_with if backend not in recipe.backends]
    if config.backend not in converted:
        _require_present(recipe, config)
    return sorted(present_backends(recipe) + converted, key=lambda backend: backend != trained_with)


def _require_present(recipe: Recipe, config: Settings) -> None:
    require(
        config.backend in (Backend.auto, *recipe.backends),
        f"{recipe.name} has no {config.backend} backend. It has: {', '.join(recipe.backends)}.",
    )
    require(
        config.backend in (Backend.auto, *present_backends(recipe)),
        f"The {config.backend} files of {recipe.name} have been deleted. "
        f"Take {config.backend} out of `backends` in {recipe.folder / '__init__.py'}.",
    )
