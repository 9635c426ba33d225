"""Making a run folder and opening one. docs/run-folder.md describes its files."""

import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from ..data.files import CLAIM, fingerprint, replacing
from ..errors import UserError, require, writing_to

FORMAT = 4
CHECKPOINT = "checkpoint.safetensors"
LOCK = ".lock"  # held by the process that trains the run
STAGING = ".new-files"  # where files that must appear together are written
READY = ".new-format"  # its name once all are whole, until they have been moved into the folder


def as_json(value: Any) -> str:
    return json.dumps(value, indent=2, allow_nan=False) + "\n"


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is damaged ({error}). Restore it, or train again.") from None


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


def is_unused(folder: Path) -> bool:
    """Whether it is absent, or empty but for what a process that was killed while making it left there."""
    if folder.is_dir():
        return all(path.name in (CLAIM, STAGING) for path in folder.iterdir())
    return not os.path.lexists(folder)


def require_unused(out: Path) -> None:
    require(is_unused(out), f"{out} already holds something. Name a new or empty folder.")


def create_folder(recipe: str, out: Path | None, fill: Callable[[Path], None], suffix: str = "") -> Path:
    """Make the run's folder, with what `fill` writes. After a kill, it is either still unused or can be resumed."""
    if out:
        while not _fill_if_unused(out, fill):
            require_unused(out)
        return out
    folder = first_choice = Path("runs", recipe, time.strftime("%Y-%m-%d_%H-%M-%S") + suffix)
    for staging in list(folder.parent.glob(f"*/{STAGING}")):  # no later run would choose these names
        with suppress(OSError):
            _wait_and_settle(staging.parent)  # `tidy` would take the lock of a run that is about to train
            staging.parent.rmdir()  # only if it is empty
    numbers = count(2)
    while not _fill_if_unused(folder, fill):
        folder = first_choice.with_name(f"{first_choice.name}_{next(numbers)}")
    return folder


@contextmanager
def files_together(folder: Path) -> Iterator[Path]:
    """A place for files that then move into the folder. After a kill, `tidy` leaves all of them there, or none.

    The folder itself is not renamed, since it may be a mount point.
    """
    with writing_to(folder), _claimed(folder):
        (folder / STAGING).mkdir()
        yield folder / STAGING
        (folder / STAGING).rename(folder / READY)


def tidy(folder: Path) -> None:
    """Clear up after a process that was killed while making this folder, or while training in it."""
    _wait_and_settle(folder)
    if (folder / "run.json").exists() and not (folder / "metrics.json").exists():
        with suppress(Timeout), FileLock(folder / LOCK, timeout=0):  # a live process keeps its files
            for partial in folder.rglob(".*.partial"):
                partial.unlink()


def _fill_if_unused(folder: Path, fill: Callable[[Path], None]) -> bool:
    if not is_unused(folder):
        return False
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with files_together(folder) as staging:
            if not is_unused(folder):  # another process came first
                return False
            fill(staging)
            require_unused(folder)  # a file of the user's may have appeared meanwhile
    except BaseException:
        if is_new:
            with suppress(OSError):
                folder.rmdir()
        raise
    return True


@contextmanager
def _claimed(folder: Path) -> Iterator[None]:
    """Wait for any other process that is adding files, and settle what a killed one left, and what this one leaves."""
    with FileLock(folder / CLAIM):
        try:
            _settle(folder)
            yield
        finally:
            _settle(folder)
            with suppress(OSError):
                (folder / CLAIM).unlink()  # after the release, this could remove the next holder's lock


def _wait_and_settle(folder: Path) -> None:
    if any((folder / name).exists() for name in (CLAIM, STAGING, READY)):
        with _claimed(folder):
            pass


def _settle(folder: Path) -> None:
    shutil.rmtree(folder / STAGING, ignore_errors=True)
    if (folder / READY).exists():
        # run.json comes last, since it marks a run.
        for path in sorted((folder / READY).iterdir(), key=lambda path: path.name == "run.json"):
            path.replace(folder / path.name)
        (folder / READY).rmdir()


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
        return read_json(self.path / name)

    def unchanged(self, name: str) -> Path:
        """The file's path, once it is known to be as the run wrote it. Format 1 kept no checksums."""
        path = self.path / name
        recorded = self.info.get("checksums", {}).get(name)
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
