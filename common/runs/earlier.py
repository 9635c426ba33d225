"""--init: starting from an earlier run's weights, with the preprocessing that they expect."""

import shutil
from dataclasses import dataclass, replace
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np

from ..config.compose import Inherited, from_yaml
from ..config.overrides import Schema
from ..config.settings import Settings
from ..console import listing, say
from ..data.dataset import Data
from ..data.draws import Subset
from ..data.labels import NO_LABEL
from ..data.relations import components
from ..data.rows import Rows
from ..data.settings import TASK_NOUNS, TASK_SETTINGS
from ..data.spec import Spec, as_tuple
from ..data.splits import Split
from ..errors import require
from ..recipe import Recipe
from ..tasks import Classification, FittedTask
from ..training.backends import framework
from ..training.checkpoint import Weights
from .folder import RunFolder
from .model import TrainedModel
from .model_file import read_model
from .trained_rows import FILE, digests_of, known_rows, read_digests

INIT = "init"  # a folder in the new run. Until that ends, it holds a copy of the earlier model, for `resume`
KEPT = ("model", "text", "data.size", "data.bits", "data.symmetries")  # settings and groups that a spec records
CHANGEABLE = ("model.windows",)  # among those, but no weight depends on them
CANNOT_TELL = "The run that this one starts from cannot tell which rows it learnt, so no row here counts as new."


def inherited_settings(recipe: Recipe, folder: RunFolder) -> Inherited:
    require(folder.recipe == recipe.name, f"{folder.path} is a run of {folder.recipe}, so {recipe.name} cannot use it.")
    require(recipe.standardise_target, f"{recipe.name} has one exact answer from any start, so it takes no --init.")
    config = from_yaml(recipe, folder.config_text(), [])
    names = [name for name in Schema(recipe.config).types if name in KEPT or name.partition(".")[0] in KEPT]
    fixed = {name: attrgetter(name)(config) for name in names} | read_model(recipe, folder)[0].reading_settings()
    defaults = {name: fixed.pop(name) for name in CHANGEABLE if name in fixed}
    return Inherited(fixed, defaults | {"data.split_seed": config.split_seed()})


@dataclass
class EarlierRun:
    folder: RunFolder
    spec: Spec
    task: FittedTask
    weights: Weights

    @classmethod
    def open(cls, recipe: Recipe, folder: RunFolder, config: Settings) -> "EarlierRun":
        model = TrainedModel.open(recipe, folder, config)  # which notices if the network has been edited since
        then = model.task.kind
        now = recipe.task_for(config)
        require(
            then == now,
            f"{folder.path} predicts {TASK_NOUNS[then]}, and these settings ask for {TASK_NOUNS[now]}. "
            f"See data.{TASK_SETTINGS[then]}.",
        )
        return cls(folder, model.spec, model.task, model.weights)

    def copy_to(self, run: Path) -> None:
        (run / INIT).mkdir()
        files = {"run.json", "config.yaml", "model.json", "model.safetensors", "probe.json"}
        files.update(self.folder.info.get("checksums", {}))
        for name in files | ({FILE} if read_digests(self.folder) else set()):
            shutil.copyfile(self.folder.path / name, run / INIT / name)

    def continued(self, spec: Spec, task: FittedTask, example: Any) -> tuple[Spec, FittedTask]:
        """The spec and the task to train with, given those that the new rows would have had, and one of the rows."""
        spec = spec.continued_from(self.spec)
        examples = example, spec.probe_inputs(spec.probe())[0]
        found, expected = (as_tuple(spec.encode([each]))[0].shape[1:] for each in examples)
        require(
            isinstance(example, str) or found == expected,  # texts differ in length
            f"The earlier run's network takes inputs of shape {expected}, and these have {found}.",
        )
        return spec, task.continued_from(self.task)

    def first_weights(self, recipe: Recipe, data: Data, fresh: Weights) -> Weights:
        """A known class takes its weights to its new place, and a new class keeps those in `fresh`."""
        task = data.task
        weights = {name: self.weights[name] for name in fresh}  # a run of format 1 or 2 may have one more layer
        if task.classes == self.task.classes:
            return weights
        # The arrays with a class axis are those that grow when the network has one more class.
        build = recipe.backends[data.config.backend]().build
        wider = framework(data.config.backend).get_weights(build(data.spec, task.outputs + 1))
        places = self._known_classes(task)
        for name, array in fresh.items():
            if axes := np.flatnonzero(np.not_equal(array.shape, wider[name].shape)).tolist():
                require(
                    len(axes) == 1 and array.shape[axes[0]] == task.outputs,
                    f"--init cannot tell which part of {name} belongs to which class, so the classes must be the same.",
                )
                weights[name] = array.copy()
                new, old = (np.moveaxis(each, axes[0], 0) for each in (weights[name], self.weights[name]))
                new[list(places)] = old[list(places.values())]
        return weights

    def describe(self, task: FittedTask) -> None:
        say(f"Starting from the weights of {self.folder.path}, with its preprocessing in place of the new data's.")
        if task.classes:
            places = self._known_classes(task)
            new = [name for place, name in enumerate(task.classes) if place not in places]
            gone = [name for place, name in enumerate(self.task.classes) if place not in places.values()]
            say(f"New classes: {listing(new) or 'none'}. No longer predicted: {listing(gone) or 'none'}.")

    def without_known_rows(self, rows: Rows, truth: np.ndarray, split: Split, config: Settings) -> Split:
        """The split, with exact repeats of the earlier run's rows moved to training, and its near-copies marked."""
        if saved := read_digests(self.folder):
            split = self._without_repeats(rows, truth, split, saved, has_folds=bool(config.data.folds))
        _, known = known_rows(self.folder, rows, self.spec, self.task, truth)
        if known is None:
            return replace(split, known=np.ones_like(split.known), notes=[*split.notes, CANNOT_TELL])
        return replace(split, known=known)

    def _without_repeats(
        self, rows: Rows, truth: np.ndarray, split: Split, saved: dict[str, np.ndarray], has_folds: bool
    ) -> Split:
        """Rows that the earlier run has seen would score too well, so they go to training with those linked to them."""

        def repeated(among: np.ndarray, digests: np.ndarray) -> np.ndarray:
            is_repeat = np.isin(digests_of(self.spec, self.task, rows.inputs, truth, among), digests)
            groups = components(rows.relations.links[among])
            return among[np.isin(groups, groups[is_repeat])]

        seen = np.append(saved["trained"], saved["validated"])
        test = repeated(split.test, seen)
        validation = repeated(split.validation, saved["trained"])
        require(
            not len(test) or (len(test) < len(split.test) and Subset.test not in rows.given),
            f"{self.folder.path} learnt from {len(test):,} of the rows that this run would test on, or from others in "
            "their groups, so the scores would be too good. Give a test set of new rows.",
        )
        require(
            not (has_folds and len(repeated(split.used[rows.given[split.used] == Subset.train], seen))),
            f"{self.folder.path} learnt from rows that the folds would test on. Leave out data.folds.",
        )
        if not len(test) + len(validation):
            return split
        note = (
            f"The earlier run has seen {len(test):,} test and {len(validation):,} validation rows, or others in their "
            "groups, so those are trained on instead."
        )
        return replace(
            split,
            train=np.sort(np.concatenate([split.train, validation, test])),
            validation=np.setdiff1d(split.validation, validation),
            test=np.setdiff1d(split.test, test),
            notes=[*split.notes, note],
        )

    def _known_classes(self, task: FittedTask) -> dict[int, int]:
        """From a class's number now to its number in the earlier run."""
        numbers = Classification(list(self.task.classes)).numbers_of(list(task.classes))
        return {now: then for now, then in enumerate(numbers) if then != NO_LABEL}
