"""Files that the user names for output. One is replaced only if trainbook wrote it and nobody has changed it since."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from ..data.cache import cache_folder
from ..data.files import fingerprint, replacing
from ..errors import UserError, require


@contextmanager
def replacing_own(path: Path, mode: str = "w") -> Iterator[IO[Any]]:
    """Like `replacing`, for a path that may hold a file of the user's."""
    require_replaceable(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path, mode) as file:
        yield file
        file.flush()
        require_replaceable(path)  # it may have appeared meanwhile
        with suppress(OSError, UserError):  # without a record, the file is merely safe from the next command
            record = _record(path, Path(file.name))
            record.parent.mkdir(exist_ok=True)
            record.touch()


def require_replaceable(path: Path) -> None:
    if path.exists():
        require(path.is_file(), f"{path} is not a file. Name a file to write.")
        require(
            not path.stat().st_size or _record(path, path).exists(),
            f"{path} exists and would be lost: it has been edited, or trainbook has no record of writing it. "
            "Delete it, or name another file.",
        )


def _record(path: Path, content: Path) -> Path:
    """An empty file in the cache, which exists if trainbook wrote this content to this path."""
    return cache_folder() / "written" / fingerprint([(str(path.resolve()), content)])
