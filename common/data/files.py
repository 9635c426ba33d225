"""Finding, reading and writing files."""

import gzip
import hashlib
import os
import secrets
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import IO, Any

from ..errors import UserError

MAX_LINE = 10_000_000  # characters, in a line, a table cell or a .txt file
LITTER = {"__macosx", "thumbs.db", "desktop.ini"}
CLAIM = ".claimed"  # the lock in a run folder that is being made


def extension(path: Path) -> str:
    """`.csv` for `a.csv`, `A.CSV` and `a.csv.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def stem(path: Path) -> str:
    """`a` for `a.csv` and `a.csv.gz`."""
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


def entries(folder: Path) -> list[Path]:
    """A folder's contents, in the same order on every system, less what systems, editors and runs leave behind."""
    with os.scandir(folder) as found:
        visible = [each for each in found if not each.name.startswith((".", "~$")) and each.name.lower() not in LITTER]
    names = [each.name for each in visible if not (each.is_dir() and holds_only_runs(Path(each.path)))]
    return [folder / name for name in sorted(names)]


def holds_only_runs(folder: Path, depth: int = 3) -> bool:
    """Whether this is a run folder, a sweep's, or a folder of nothing else, such as `runs`."""
    if all((folder / name).is_file() for name in ("run.json", "model.json")):
        return True
    if any((folder / name).is_file() for name in ("sweep.csv", CLAIM)):
        return True
    found = False
    with os.scandir(folder) as inside:
        for each in (each for each in inside if not each.name.startswith(".") and each.name != "smoke.xml"):
            if not (depth and each.is_dir() and holds_only_runs(Path(each.path), depth - 1)):
                return False
            found = True
    return found


def files_under(folder: Path) -> list[Path]:
    return [file for entry in entries(folder) for file in (files_under(entry) if entry.is_dir() else [entry])]


def lines(path: Path, encoding: str) -> Iterator[str]:
    """The lines of a text file, gzipped or not. Every kind of line end arrives as a newline."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=encoding) as file:
            for number, line in enumerate(iter(partial(file.readline, MAX_LINE + 1), ""), 1):
                if len(line) > MAX_LINE:
                    raise UserError(f"{path}, line {number}: longer than the limit of {MAX_LINE:,} characters.")
                yield line
    except UnicodeError:
        raise UserError(
            f"{path} is not {encoding.removesuffix('-sig')} text. Save it as UTF-8, or name its encoding, "
            "as in data.encoding=cp1252 or data.encoding=utf-16."
        ) from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(f"{path} is not a whole gzip file ({error}). Copy or download it again.") from None


def fingerprint(named_files: Iterable[tuple[str, Path]]) -> str:
    """A hash of the files' contents and of the names that they are known by. Dates and locations do not count."""

    def entry(name: str, path: Path) -> bytes:
        with path.open("rb") as file:
            return os.fsencode(name) + b"\0" + hashlib.file_digest(file, "sha256").digest()

    with ThreadPool(4) as pool:  # hashing is much of a start that finds all else in the cache
        return hashlib.sha256(b"".join(pool.starmap(entry, named_files))).hexdigest()


@contextmanager
def replacing(path: Path, mode: str = "w") -> Iterator[IO[Any]]:
    """Write a file that appears whole or not at all, whether the process is killed or the disk fills."""
    unfinished = path.with_name(f".{secrets.token_hex(4)}.partial")  # its own, since two processes may write one path
    as_text: dict[str, Any] = {"encoding": "utf-8", "errors": "backslashreplace", "newline": ""}
    try:
        with unfinished.open(mode, **({} if "b" in mode else as_text)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
    except OSError as error:
        error.filename = str(path) if error.filename in (None, str(unfinished)) else error.filename
        raise
    finally:
        unfinished.unlink(missing_ok=True)
