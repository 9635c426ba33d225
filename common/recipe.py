"""What a recipe declares. Each recipe's __init__.py holds one `RECIPE = Recipe(...)`, and runs/ does the rest."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .config.settings import Backend, Settings
from .data.settings import TABLE_READING, TASK_NOUNS, TASK_SETTINGS, Task
from .errors import require
from .paths import ROOT

if TYPE_CHECKING:  # a declaration must load at once, so nothing here imports NumPy or a framework
    import numpy as np

    from .data.dataset import Data
    from .data.draws import Draw, Pool
    from .data.spec import Spec
    from .tasks.baselines import Baseline
    from .training.checkpoint import Weights

IMAGE_PACKAGES = ("opencv-python-headless", "imagecodecs", "simplejpeg", "tifffile")  # for `needs`


@dataclass(frozen=True)
class Pipeline:
    """A recipe's handling of data, which is the same for every backend."""

    spec: type[Spec]  # how it reads, and what it learns before training
    baseline: Callable[[Data], Baseline]  # the classical model to beat
    more_baselines: Mapping[str, Callable[[Data], Baseline]] = field(default_factory=dict)  # by key in metrics.json
    draw: Callable[[Pool], Draw] | None = None  # holds out rows that have no order in time, in place of a random draw
    explain: Callable[[Data, Weights], Explanation] | None = None  # more to report about the saved model


@dataclass
class Explanation:
    """What a recipe adds about its saved model."""

    lines: list[str] = field(default_factory=list)  # to print at the end of the run
    tables: dict[str, list[Any]] = field(default_factory=dict)  # CSV files by name, each a list of named tuples
    values: dict[str, Any] = field(default_factory=dict)  # for the recipe's report.html, which extends its task's page


@dataclass(frozen=True)
class Implementation:
    """A recipe's network and training loop in one framework."""

    build: Callable[[Any, int], Any]  # (spec, outputs): the network, for training, prediction and export alike
    fit: Callable[[Any, Data, Any], Weights]  # (network, data, run): the weights to keep
    save: Callable[[Any, Any, Path], None] | None = None  # (network, task, run folder): in the framework's format
    check: Callable[[Any, Data], None] | None = None  # (a spare network, data): may refuse a run from scratch early
    # (network, spec, inputs): a module that does the preprocessing inside the ONNX graph, and its input for these.
    onnx: Callable[[Any, Any, list[Any]], tuple[Any, np.ndarray]] | None = None


@dataclass(frozen=True)
class PublicSet:
    credit: str
    address: str
    files: Mapping[str, str | None]  # each with its checksum, where one is known
    first_lines: int | None = None  # train on only so much of each gzipped file


@dataclass(frozen=True)
class Recipe:
    """The pipeline and the backends are given as functions that import them, so that only what runs is loaded."""

    package: str  # the recipe's __name__, so that a copy is named by its folder
    config: type[Settings]
    task: Task  # its usual one, and the only one of its MXNet loop
    pipeline: Callable[[], Pipeline]
    backends: Mapping[Backend, Callable[[], Implementation]]  # backend=auto takes the first that can run
    other_tasks: Collection[Task] = ()  # those that data.label, data.target or data.multilabel may choose instead
    # (run folder, task): its network as a torch module with its weights, for a recipe that cannot train in torch.
    converted: Callable[[Path, Any], Any] | None = None
    needs: Sequence[str] = ()  # the packages that it uses beside those that every recipe does
    predict_settings: Sequence[str] = ()  # the settings that say how to read new input, beside those of any table
    public_sets: Mapping[str, PublicSet] = field(default_factory=dict)  # what --data can name
    distributed: bool = True  # whether the torch loop can run under torchrun
    refit: bool = False  # after scoring, train again on all rows but a test set of the user's, and save that
    standardise_target: bool = True  # for a regression

    def task_for(self, config: Settings) -> Task:
        """The task that the settings ask for, which must be one that the recipe offers."""
        task = config.data.task(self.task)
        offered = (self.task, *self.other_tasks)
        choices = " or ".join(f"{TASK_NOUNS[each]} (data.{TASK_SETTINGS[each]})" for each in offered)
        require(
            task in offered,
            f"data.{TASK_SETTINGS[task]} asks for {TASK_NOUNS[task]}, and {self.name} predicts {choices}.",
        )
        return task

    def trains_with(self, config: Settings) -> list[Backend]:
        """The backends that can train for the task of these settings."""
        task = self.task_for(config)
        backends = [each for each in self.backends if task == self.task or each != Backend.mxnet]
        self.require_backend(config.backend, self.backends)
        require(
            backends and config.backend in (Backend.auto, *backends),
            f"In MXNet, {self.name} learns only {TASK_NOUNS[self.task]}. For {TASK_NOUNS[task]}, use backend=torch.",
        )
        return backends

    def require_backend(self, asked: Backend, offered: Collection[Backend]) -> None:
        require(
            asked == Backend.auto or asked in offered,
            f"{self.name} has no {asked} backend. It has: {', '.join(offered)}.",
        )

    @property
    def name(self) -> str:
        return self.package.rpartition(".")[2]

    @property
    def reading_settings(self) -> list[str]:
        return list(dict.fromkeys([*TABLE_READING, *self.predict_settings]))

    @property
    def predicts_with(self) -> list[Backend]:
        return [*self.backends, Backend.torch] if self.converted else list(self.backends)

    @property
    def folder(self) -> Path:
        return ROOT / "recipes" / self.name
