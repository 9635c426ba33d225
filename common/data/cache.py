"""The one cache of encoded data, in the user's cache folder. Any of it can be deleted between runs."""

import hashlib
import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ..errors import UserError, require, writing_to
from .files import fingerprint

KEEP_UNUSED_DAYS = 30
NAME_LENGTH = 32  # of an entry, in hexadecimal digits
CHECKSUM = "checksum"  # of an entry's other files, which are checked against it at every use


def cache_folder() -> Path:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "trainbook"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # private: it holds the user's data
    except OSError as error:
        raise UserError(f"Cannot make {folder}: {error.strerror}. Point XDG_CACHE_HOME at a writable folder.") from None
    return folder


def cached(key: object, build: Callable[[Path], object], code: Path | None = None) -> Path:
    """The folder that `build` fills for `key`, whose repr must hold all that the result depends on.

    People edit recipes, so the source in the folder `code` and in this layer is part of the key.
    """
    from filelock import FileLock  # late, since predicting caches nothing

    folders = filter(None, (code, Path(__file__).parent))
    sources = [path.read_bytes() for folder in folders for path in sorted(folder.rglob("*.py"))]
    entry = cache_folder() / hashlib.sha256(repr((key, sources)).encode()).hexdigest()[:NAME_LENGTH]
    with FileLock(entry.with_suffix(".lock")):
        if not _is_whole(entry):
            _drop_unused(entry.parent)
            shutil.rmtree(entry, ignore_errors=True)
            entry.mkdir()
            try:
                with writing_to(entry):
                    build(entry)
                    (entry / CHECKSUM).write_text(_checksum(entry))
            except BaseException:
                shutil.rmtree(entry, ignore_errors=True)
                raise
        os.utime(entry)
    return entry


class MapsPixels:
    """For a class whose `pixels` is a cached memory map. A loader's worker maps the file again, and gets no copy."""

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "pixels"}


def require_room(entry: Path, needed: int) -> None:
    free = shutil.disk_usage(entry).free
    require(
        needed < free,
        f"The prepared images need {needed / 1e9:,.1f} GB, and {entry.parent} has {free / 1e9:,.1f} GB free. "
        "Lower data.size, or point XDG_CACHE_HOME at a larger disk.",
    )


def _checksum(entry: Path) -> str:
    return fingerprint((path.name, path) for path in sorted(entry.iterdir()) if path.name != CHECKSUM)


def _is_whole(entry: Path) -> bool:
    try:
        return (entry / CHECKSUM).read_bytes() == _checksum(entry).encode()
    except OSError:
        return False


def _drop_unused(folder: Path) -> None:
    from filelock import FileLock, Timeout

    for entry in folder.glob("[0-9a-f]" * NAME_LENGTH):  # not by their lock files, which Windows does not keep
        with suppress(OSError, Timeout):
            if time.time() - entry.stat().st_mtime > KEEP_UNUSED_DAYS * 86_400:
                with FileLock(entry.with_suffix(".lock"), timeout=0):
                    shutil.rmtree(entry)
