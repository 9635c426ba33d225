"""A network with its weights, its preprocessing and its task: all that predicting takes."""

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..config.settings import Settings
from ..data.dataset import Data
from ..data.rows import Rows
from ..data.spec import Spec
from ..errors import require
from ..progress import with_progress
from ..recipe import Recipe
from ..tasks import FittedTask
from ..training.backends import framework
from ..training.checkpoint import Weights, load_arrays, save_arrays
from ..training.inference import Predictor
from .folder import RunFolder, as_json, write_text
from .legacy.changes import added_arrays
from .model_file import read_model, recipe_of
from .prediction import predict

# How far the probe's outputs may move, as a share of the largest. Backends and devices differ by far less.
PROBE_TOLERANCE = {np.dtype(np.float32): 1e-3, np.dtype(np.float64): 1e-10}
CALIBRATION_ROWS = 10_000


def build_network(recipe: Recipe, spec: Spec, task: FittedTask, config: Settings) -> Any:
    build = recipe.backends[config.backend]().build
    return framework(config.backend).on_device(partial(build, spec, task.outputs), config.device)


@dataclass
class TrainedModel:
    recipe: Recipe
    spec: Spec
    task: FittedTask
    weights: Weights  # if empty, the network keeps those that it is built with
    config: Settings  # only its backend, device and batch size count
    network: Any = None  # by default, the recipe builds it

    def __post_init__(self) -> None:
        backend = framework(self.config.backend)
        if self.network is None:
            with backend.keeping_random_state():
                self.network = build_network(self.recipe, self.spec, self.task, self.config)
        if self.weights:
            backend.set_weights(self.network, self.weights)
        forward = partial(backend.infer, self.network)
        self.predictor = Predictor(forward, self.spec, self.task.outputs, self.config.train.batch_size)

    @classmethod
    def open(cls, recipe: Recipe, folder: RunFolder, config: Settings) -> "TrainedModel":
        saved, metadata = load_arrays(folder.unchanged("model.safetensors"))
        spec, task = read_model(recipe, folder)
        recipe = recipe_of(recipe, folder)
        task = replace(task, **{name: json.loads(metadata[name]) for name in task.calibrated_fields if metadata})
        spec.load_arrays(saved | added_arrays(folder, spec, saved))
        weights = {name: array for name, array in saved.items() if name not in spec.arrays()}
        if recipe.converted and config.backend not in recipe.backends:
            build = partial(recipe.converted, folder.path, task)
            network = framework(config.backend).on_device(build, config.device)
            model = cls(recipe, spec, task, {}, config, network)
        else:
            model = cls(recipe, spec, task, weights, config)
        model.replay_probe(folder)
        return model

    def save(self, folder: Path) -> None:
        metadata = {name: json.dumps(getattr(self.task, name)) for name in self.task.calibrated_fields}
        save_arrays(folder / "model.safetensors", self.weights | self.spec.arrays(), metadata or None)
        RunFolder(folder).record_checksums("model.safetensors")
        self.save_probe(folder)

    def outputs(self, rows: Rows, chosen: Collection[int]) -> np.ndarray:
        """The network's, for the rows with these numbers."""
        return self.predictor.outputs(rows.inputs[row] for row in with_progress(chosen, len(chosen), "predicting"))

    def calibrate(self, data: Data) -> None:
        """Fit a temperature or thresholds to the validation rows, if there are any."""
        rows = np.random.default_rng(0).permutation(data.split.validation)[:CALIBRATION_ROWS]
        if self.task.calibrated_fields and len(rows) and not self.spec.has_learnt_validation_rows():
            self.task = self.task.calibrated(self.outputs(data.rows, rows), data.truth[rows])

    def predict(self, source: Path | Sequence[Any], config: Any, keep: str = "") -> Iterator[dict[str, Any]]:
        """The output's columns, for some rows at a time. In a row that cannot be predicted, they hold None or NaN."""
        return predict(self.predictor, self.task, source, config, keep, with_progress)

    def save_probe(self, folder: Path) -> None:
        """People edit recipes. A run keeps generated inputs and their outputs, to notice such an edit later."""
        probe = self.spec.probe()
        outputs = self.predictor.outputs(self.spec.probe_inputs(probe))
        write_text(folder / "probe.json", as_json({"input": probe, "output": outputs.tolist()}))

    def replay_probe(self, folder: RunFolder) -> None:
        probe = folder.read("probe.json")
        then = np.array(probe["output"])
        if folder.format == 1 and (scale := getattr(self.task, "target_std", None)):
            then = then[:-1, None] / scale  # they were in the target's units, and followed by a scale
        require(
            self.gives(then, probe["input"]),
            f"The recipe no longer gives the answer that {folder.path / 'probe.json'} recorded, so its predictions "
            "would be wrong. Its network or preprocessing has been edited, or the run's files have. "
            "Use the code that this run was trained with, or train again.",
        )

    def gives(self, expected: np.ndarray, probe: Any) -> bool:
        """Whether the outputs for this probe are the expected ones, but for rounding."""
        found = self.predictor.outputs(self.spec.probe_inputs(probe))
        scale = np.abs(expected).max()
        if not self.recipe.standardise_target:  # large weights that cancel set the rounding
            scale = max(scale, *(np.abs(array).max() for array in self.weights.values()))
        elif not self.task.classes:  # every output may be near the mean, which is 0
            scale = max(scale, 1)
        return found.shape == expected.shape and np.abs(found - expected).max() <= PROBE_TOLERANCE[found.dtype] * scale
