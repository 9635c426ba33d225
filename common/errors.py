"""The failures that end a command with a message instead of a traceback."""

import errno
import re
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path

from .extras import install_command
from .paths import IS_INSTALLED, ROOT

# The extra that brings each module which a recipe imports plainly. Other optional imports use `needing`.
OPTIONAL_PACKAGES = {"timm": "timm", "transformers": "transformers", "tokenizers": "transformers", "gluoncv": "mxnet"}


class UserError(Exception):
    """A bad file or a wrong setting. The message names the place, the cause and the remedy."""


class Failed(Exception):
    """The command was right, and its work went wrong."""


class Diverged(Failed):
    """The loss or the weights stopped being finite."""


@contextmanager
def explained() -> Iterator[None]:
    """Turns the system's failures into a UserError or a Failed."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}." if error.filename else str(error)
        raise UserError(cause + place_in_recipe(error, innermost_only=True)) from error
    except ModuleNotFoundError as error:
        if extra := OPTIONAL_PACKAGES.get(error.name or ""):
            raise _missing_extra(extra, error) from error
        advice = f"{error}, in {sys.executable}. pyproject.toml lists what trainbook needs there."
        raise UserError(advice + place_in_recipe(error)) from error
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        raise Failed(
            "Out of memory. Lower train.batch_size, or data.size or text.length, or use fewer rows."
        ) from error


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Names this path if the disk fills, since the error of a write to an open file names none."""
    try:
        yield
    except OSError as error:
        if error.errno is None and re.search(r"\d+ requested and \d+ written", str(error)):  # NumPy drops the cause
            raise OSError(errno.ENOSPC, "The disk took only a part of the data", str(path)) from error
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            error.filename = error.filename2 or error.filename or str(path)  # a copy names its source first
        raise


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """Wraps the imports that come with one of pyproject.toml's extras, so that the error says how to add it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise _missing_extra(extra, error) from error


def _missing_extra(extra: str, error: ModuleNotFoundError) -> UserError:
    if not (IS_INSTALLED or (ROOT / "pyproject.toml").exists()):  # an exported folder has no extras
        return UserError(f"This needs {error.name}. Install it with pip.")
    return UserError(f"This needs {error.name}, which comes with the extra {extra}. Run: {install_command(extra)}")


def describe_error(error: Exception) -> str:
    """An unexpected error's type and message, and the line of a recipe that caused it."""
    return f"{type(error).__name__}: {error}{place_in_recipe(error)}"


def place_in_recipe(error: BaseException, innermost_only: bool = False) -> str:
    """The last line of a recipe that the error passed through, as a line to add to its message; or nothing."""
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.filename:
        places.append((error.filename, error.lineno))
    for file, line in reversed(places[-1:] if innermost_only else places):
        if Path(file).is_relative_to(ROOT / "recipes"):
            return f"\n  in {Path(file).relative_to(ROOT).as_posix()}, line {line}"
    return ""


def is_out_of_memory(error: Exception) -> bool:
    """The frameworks raise a plain RuntimeError for it."""
    said = re.search(
        r"out of memory|can't allocate memory|Failed to allocate|bad_alloc|than 2\^31 elements", str(error)
    )
    return isinstance(error, MemoryError) or bool(said)


def require(condition: object, message: str) -> None:
    if not condition:
        raise UserError(message)


def suggestion(typed: str, choices: Iterable[str]) -> str:
    nearest = get_close_matches(typed.lower(), list(choices), n=1, cutoff=0.5)
    return f" Did you mean {nearest[0]}?" if nearest else ""
