"""What a run is asked to do."""

from dataclasses import dataclass
from pathlib import Path

from ..config.settings import Settings
from ..recipe import Recipe
from ..training.processes import Processes
from .earlier import EarlierRun
from .folder import RunFolder


@dataclass
class Job:
    recipe: Recipe
    config: Settings  # as given; the data's `config` has the settings that were resolved from it
    data: Path
    test_data: Path | None = None
    out: Path | None = None
    sample: str = ""  # what to call the data, if it is the recipe's sample
    resumed: RunFolder | None = None
    processes: Processes = Processes()
    init: RunFolder | None = None  # the run to start from or, on resuming, the copy of it

    def __post_init__(self) -> None:
        self.folder = self.resumed.path if self.resumed else None  # a new run has none until its data is known good
        self.earlier: EarlierRun | None = None  # `init`, opened once the backend is chosen
