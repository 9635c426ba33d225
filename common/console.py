"""Messages for people."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TextIO

CONTROL_CHARACTERS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    return CONTROL_CHARACTERS.sub(lambda match: repr(match[0])[1:-1], text)


def say(message: str = "", file: TextIO | None = None) -> None:
    """Print a message. It may quote the user's data, which must not steer the terminal or fail to encode."""
    file = file or sys.stdout
    encoding = file.encoding or "utf-8"
    print(printable(message).encode(encoding, "backslashreplace").decode(encoding), file=file, flush=True)


def say_table(rows: Sequence[Sequence[object]]) -> None:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    for row in rows:
        say("  ".join(str(cell).ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def complain(error: Exception) -> None:
    named_file = isinstance(error, OSError) and error.filename
    say(f"error: {named_file}: {error.strerror}." if named_file else f"error: {error}", sys.stderr)  # type: ignore[attr-defined]


def shorten(text: str, limit: int = 60) -> str:
    return text if len(text) <= limit else text[: limit - 3] + "..."


def listing(items: Iterable[object], limit: int = 12) -> str:
    shown = [shorten(str(item)) for item in items]
    return ", ".join(shown[:limit]) + (f" and {len(shown) - limit:,} more" if len(shown) > limit else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def say_predicted(total: int, blank: int, noun: str) -> None:
    say(f"Predicted {counted(total - blank, noun)}." + f" Empty or unusable, and left blank: {blank:,}." * bool(blank))


def command_line(command: str, *settings: str, **paths: Path) -> str:
    """A command to paste, in the form in which this one was started. `paths` go by their make names."""
    if made := shlex.split(os.environ.get("TRAINBOOK_MAKE", "")):
        variables = [f"{name}={path}" for name, path in paths.items()]
        return _make_line([command, *variables, *settings, *(word for word in made if word.startswith("PYTHON="))])
    return _own_line([command, *(f"./{p}" if str(p).startswith("-") else str(p) for p in paths.values()), *settings])


def same_command_with(setting: str) -> str:
    made = shlex.split(os.environ.get("TRAINBOOK_MAKE", ""))
    return _make_line([*made, setting]) if made else _own_line([*sys.argv[1:], setting])


def _make_line(words: list[str]) -> str:
    parts = (word.partition("=") for word in words)
    return " ".join(["make", *(f"{name}={shlex.quote(value)}" if sign else name for name, sign, value in parts)])


def _own_line(words: list[str]) -> str:
    program = Path(sys.argv[0])
    if program.suffix != ".py":
        start = [program.name if shutil.which(program.name) == str(program) else str(program)]
    elif program.name == "__main__.py" or program.resolve().parent == Path.cwd():
        start = [sys.executable, "-m", "trainbook"]
    else:
        start = [sys.executable, str(program)]
    return subprocess.list2cmdline([*start, *words]) if os.name == "nt" else shlex.join([*start, *words])
