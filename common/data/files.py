"""Finding, reading and writing files."""

import gzip
import hashlib
import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import IO, Any

from ..errors import UserError

MAX_LINE = 10_000_000  # characters, in a line, a table cell or a .txt file
LITTER = {"__macosx", "thumbs.db", "desktop.ini"}


def extension(path: Path) -> str:
    """`.csv` for `a.csv`, `A.CSV` and `a.csv.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def stem(path: Path) -> str:
    """`a` for `a.csv` and `a.csv.gz`."""
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


def entries(folder: Path) -> list[Path]:
    """A folder's contents, in the same order on every system, less what systems and editors leave behind."""
    names = sorted(path.name for path in folder.iterdir())
    return [folder / name for name in names if not name.startswith((".", "~$")) and name.lower() not in LITTER]


def files_under(folder: Path) -> list[Path]:
    return [file for entry in entries(folder) for file in (files_under(entry) if entry.is_dir() else [entry])]


def lines(path: Path, encoding: str) -> Iterator[str]:
    """The lines of a text file, gzipped or not. Every kind of line end arrives as a newline."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=encoding) as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE + 1), ""), 1):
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
    partial = path.with_name(f".{path.name}.partial")
    as_text: dict[str, Any] = {"encoding": "utf-8", "errors": "backslashreplace", "newline": ""}
    try:
        with partial.open(mode, **({} if "b" in mode else as_text)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        error.filename = error.filename or str(path)  # a full disk names no file
        raise
    finally:
        partial.unlink(missing_ok=True)
