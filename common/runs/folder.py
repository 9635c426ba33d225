"""Making a run folder and opening one. docs/run-folder.md describes its files."""

import hashlib
import json
import os
import secrets
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import yaml

from ..data.files import fingerprint, replacing
from ..errors import UserError, require

FORMAT = 2
CHECKPOINT = "checkpoint.safetensors"


def as_json(value: Any) -> str:
    return json.dumps(value, indent=2, allow_nan=False) + "\n"


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text)


def checksum(path: Path) -> str:
    """Of a JSON or YAML file's values, so that other line ends or indents make no difference. Else of the bytes."""
    if path.suffix not in (".json", ".yaml"):
        return fingerprint([("", path)])
    try:
        values = (json.loads if path.suffix == ".json" else yaml.safe_load)(path.read_bytes())
    except (ValueError, yaml.YAMLError) as error:
        raise UserError(f"{path} is damaged ({error}). Restore it, or train again.") from None
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()


def require_unused(out: Path) -> None:
    require(
        not out.exists() or (out.is_dir() and not any(out.iterdir())),
        f"{out} already holds something. Name a new or empty folder.",
    )


def create_folder(recipe: str, out: Path | None, fill: Callable[[Path], None], suffix: str = "") -> Path:
    """Make the run's folder. It appears with what `fill` writes in it, so a run that has a folder can be resumed."""
    if out and out.exists():  # perhaps a mount point, which cannot be renamed over
        require_unused(out)
        (out / ".claimed").touch(exist_ok=False)  # of two runs, only one can do this
        fill(out)
        (out / ".claimed").unlink()
        return out
    first_choice = out or Path("runs", recipe, time.strftime("%Y-%m-%d_%H-%M-%S") + suffix)
    staging = first_choice.with_name(f".new-{secrets.token_hex(4)}")
    staging.mkdir(parents=True)
    try:
        fill(staging)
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
        self.format: int = self.info["format"]
        require(
            self.format <= FORMAT,
            f"{self.path} has format {self.format}, and this trainbook reads up to {FORMAT}. Update it.",
        )

    @property
    def is_finished(self) -> bool:
        return (self.path / "metrics.json").exists()

    def read(self, name: str) -> Any:
        try:
            return json.loads((self.path / name).read_bytes())
        except ValueError as error:
            raise UserError(f"{self.path / name} is damaged ({error}). Restore it, or train again.") from None

    def unchanged(self, name: str) -> Path:
        """The file's path, once it is known to be as the run wrote it. Format 1 kept no checksums."""
        path, recorded = self.path / name, self.info.get("checksums", {}).get(name)
        require(
            recorded is None or recorded == checksum(path),
            f"{path} has changed since {'training' if self.is_finished else 'the run began'}, so it has been edited or "
            "damaged, and the results would be wrong. Restore it, or start a new run.",
        )
        return path

    def config_text(self) -> str:
        return self.unchanged("config.yaml").read_text(encoding="utf-8")

    def record_checksums(self, *names: str) -> None:
        self.info["checksums"] = self.info.get("checksums", {}) | {name: checksum(self.path / name) for name in names}
        write_text(self.path / "run.json", as_json(self.info))
