"""Messages for people."""

import os
import re
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TextIO

from .errors import UserError

CONTROL_CHARACTERS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_quiet: ContextVar[str | None] = ContextVar("quiet", default=None)  # what is still let through
_hidden: ContextVar[tuple[str, ...]] = ContextVar("hidden", default=())  # the starts of paths that are not shown


class Doubt(UserWarning):
    """What `warn` gives to a caller in Python."""


def printable(text: str) -> str:
    return CONTROL_CHARACTERS.sub(lambda match: repr(match[0])[1:-1], text)


@contextmanager
def quietly(keep_warnings: bool = False) -> Iterator[None]:
    """Print nothing. With `keep_warnings`, each `warn` becomes a Python warning."""
    token = _quiet.set("warnings" if keep_warnings else "nothing")
    try:
        yield
    finally:
        _quiet.reset(token)


@contextmanager
def hiding_folders(*folders: Path) -> Iterator[None]:
    """Leave these folders out of the paths in messages. They are temporary, and mean nothing to the user."""
    token = _hidden.set((*_hidden.get(), *(f"{folder}{os.sep}" for folder in folders)))
    try:
        yield
    except UserError as error:
        error.args = (_without_hidden(str(error)),)
        raise
    finally:
        _hidden.reset(token)


def _without_hidden(message: str) -> str:
    for start in _hidden.get():
        message = message.replace(start, "")
    return message


def is_quiet() -> bool:
    return _quiet.get() is not None


def say(message: str = "", file: TextIO | None = None) -> None:
    """Print a message. It may quote the user's data, which must not steer the terminal or fail to encode."""
    if not is_quiet():
        file = file or sys.stdout
        message = _without_hidden(message)
        encoding = getattr(file, "encoding", None) or "utf-8"
        print(printable(message).encode(encoding, "backslashreplace").decode(encoding), file=file, flush=True)


def warn(message: str) -> None:
    """Print a reason to doubt a result. Unlike what `say` prints, it reaches a caller of `Model.predict`."""
    if _quiet.get() == "warnings":
        warnings.warn(printable(_without_hidden(message)), Doubt, stacklevel=2)
    say(message)


def say_table(rows: Sequence[Sequence[object]]) -> None:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    for row in rows:
        say("  ".join(str(cell).ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def shorten(text: str, limit: int = 60) -> str:
    return text if len(text) <= limit else text[: limit - 3] + "..."


def listing(items: Iterable[object], limit: int = 12) -> str:
    shown = [shorten(str(item)) for item in items]
    return ", ".join(shown[:limit]) + (f" and {len(shown) - limit:,} more" if len(shown) > limit else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")
