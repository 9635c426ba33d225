"""Commands for the user to paste, in the form in which this one was started."""

import os
import shlex
import shutil
import subprocess
import sys
from contextvars import ContextVar
from pathlib import Path

from .paths import PACKAGE

ARGV: ContextVar[list[str]] = ContextVar("argv")  # the command line sets it; the Python interface does not


def command_line(command: str, *settings: str, **paths: Path) -> str:
    """`paths` go by their make names."""
    if made := _make_arguments():
        variables = [f"{name}={path}" for name, path in paths.items()]
        return _make_line([command, *variables, *settings, *(word for word in made if word.startswith("PYTHON="))])
    return _own_line([command, *(f"./{p}" if str(p).startswith("-") else str(p) for p in paths.values()), *settings])


def same_command_with(setting: str) -> str:
    if made := _make_arguments():
        return _make_line([*made, setting])
    return _own_line([*argv[1:], setting]) if (argv := ARGV.get(None)) else f"{PACKAGE}.train(..., {setting!r})"


def repeat_with(recipe: str, folder: Path, setting: str) -> str:
    """The command that repeats a finished run, on its data, with one setting changed."""
    option = f"--config-path={folder}"
    if _make_arguments():
        return command_line("run", f"RECIPE={recipe}", f"ARGS={shlex.quote(option)}", setting)
    return command_line("run", recipe, option, setting) if ARGV.get(None) else same_command_with(setting)


def _make_arguments() -> list[str]:
    return shlex.split(os.environ.get("TRAINBOOK_MAKE", ""))


def _make_line(words: list[str]) -> str:
    parts = (word.partition("=") for word in words)
    return " ".join(["make", *(f"{name}={shlex.quote(value)}" if sign else name for name, sign, value in parts)])


def _own_line(words: list[str]) -> str:
    program = Path(ARGV.get(["__main__.py"])[0])
    if program.suffix == ".py":
        start = [sys.executable, "-m", PACKAGE]
    else:
        start = [program.name if shutil.which(program.name) == str(program) else str(program)]
    return subprocess.list2cmdline([*start, *words]) if os.name == "nt" else shlex.join([*start, *words])
