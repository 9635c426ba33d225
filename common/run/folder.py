"""Making a run folder and opening one. docs/run-folder.md describes its files."""

import json
import os
import secrets
import shutil
import time
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from ..data.files import replacing
from ..errors import UserError, require
from .checkpoint import Arrays, load_arrays

FORMAT = 1


def as_json(value: Any) -> str:
    return json.dumps(value, indent=2, allow_nan=False) + "\n"


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text)


def require_unused(out: Path) -> None:
    require(
        not out.exists() or (out.is_dir() and not any(out.iterdir())),
        f"{out} already holds something. Name a new or empty folder.",
    )


def create_folder(recipe: str, out: Path | None, files: dict[str, str], suffix: str = "") -> Path:
    """Make the run's folder. It appears with `files` in it, so a run that has a folder can be resumed."""
    if out and out.exists():  # perhaps a mount point, which cannot be renamed over
        require_unused(out)
        for name, text in files.items():
            with (out / name).open("x", encoding="utf-8") as file:
                file.write(text)
        return out
    first_choice = out or Path("runs", recipe, time.strftime("%Y-%m-%d_%H-%M-%S") + suffix)
    staging = first_choice.with_name(f".new-{secrets.token_hex(4)}")
    staging.mkdir(parents=True)
    try:
        for name, text in files.items():
            write_text(staging / name, text)
        folder, numbers = first_choice, count(2)
        while True:
            try:
                return staging.rename(folder)  # of two runs, only one can do this
            except OSError:
                if out or not os.path.lexists(folder):
                    require_unused(folder)
                    raise
                folder = first_choice.with_name(f"{first_choice.name}_{next(numbers)}")
    finally:
        shutil.rmtree(staging, ignore_errors=True)


@dataclass
class RunFolder:
    """A run folder that exists."""

    path: Path

    def __post_init__(self) -> None:
        require(self.path.exists(), f"{self.path} does not exist.")
        require((self.path / "run.json").is_file(), f"{self.path} is not a run folder: it has no run.json.")
        self.info: dict[str, Any] = self.read("run.json")
        self.recipe: str = self.info["recipe"]
        require(
            self.info["format"] <= FORMAT,
            f"{self.path} has format {self.info['format']}, and this trainbook reads up to {FORMAT}. Update it.",
        )

    @property
    def is_finished(self) -> bool:
        return (self.path / "metrics.json").exists()

    def read(self, name: str) -> Any:
        try:
            return json.loads((self.path / name).read_bytes())
        except ValueError as error:
            raise UserError(f"{self.path / name} is damaged ({error}). Restore it, or train again.") from None

    def weights(self) -> Arrays:
        return load_arrays(self.path / "model.safetensors")[0]
