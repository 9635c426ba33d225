"""The command line: arguments in, and an exit status out."""

import argparse
import atexit
import gc
import os
import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from . import commands
from .common.console import quietly, say
from .common.errors import Failed, UserError, describe_error, explained, require
from .common.paths import PACKAGE
from .common.suggestions import ARGV
from .common.training.processes import Processes
from .usage import COMMANDS, Argument


class Terminated(KeyboardInterrupt):
    """SIGTERM, which a scheduler sends before it kills a job. A run ends as it does after Ctrl-C."""


def main() -> int:
    parser = build_parser()
    namespace, rest = parser.parse_known_args()
    arguments = vars(namespace)
    name = arguments.pop("command")
    if COMMANDS[name].setting:
        arguments["overrides"] = rest
        rest = [word for word in rest if word.startswith("-")]
    if rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    ARGV.set(sys.argv)
    atexit.register(gc.freeze)  # or Python spends half a second collecting a framework's objects as it exits
    processes = Processes.from_environment()
    try:
        is_one_run = name in ("run", "resume") and not arguments.get("multirun")
        require(
            processes.world_size == 1 or is_one_run, "torchrun is for a single run or resume. Start this without it."
        )
        with _stopping_on_sigterm(), explained(), nullcontext() if processes.is_main else quietly():
            getattr(commands, "list_recipes" if name == "list" else name)(**arguments)
    except BrokenPipeError:  # as in `trainbook predict ... | head`
        sys.stdout = sys.stderr
        return 141
    except (UserError, Failed) as error:
        say(f"error: {error}", sys.stderr)
        return 2 if isinstance(error, UserError) else 1
    except KeyboardInterrupt as interrupt:
        return 143 if isinstance(interrupt, Terminated) else 130
    except Exception as error:
        traceback.print_exc()
        say(f"error: {describe_error(error)}", sys.stderr)
        return 1
    return 0


def build_parser() -> argparse.ArgumentParser:
    summary = "Training recipes that people copy because they are right."
    parser = argparse.ArgumentParser(prog=PACKAGE, description=summary, allow_abbrev=False)
    subparsers = parser.add_subparsers(dest="command", required=True)
    for name, command in COMMANDS.items():
        epilog = command.setting and f"Settings follow as name=value, such as {command.setting}."
        own = subparsers.add_parser(
            name, help=command.summary, description=command.summary, epilog=epilog, allow_abbrev=False
        )
        for argument in command.arguments:
            own.add_argument(*argument.flag.split() or [argument.name], **_options(argument))
    return parser


def _options(argument: Argument) -> dict[str, Any]:
    options: dict[str, Any] = {"help": argument.help}
    if argument.flag:
        options |= {"dest": argument.name, "required": argument.is_required}
    if not argument.value:
        return options | {"action": "store_true"}
    if argument.repeats:
        options |= {"action": "append", "default": []} if argument.flag else {"nargs": "+"}
    kind = _path if argument.is_path else str
    return options | {"metavar": argument.value, "type": kind, "choices": argument.choices or None}


def _path(text: str) -> Path:
    if not text:
        raise argparse.ArgumentTypeError("the path is empty")
    return Path(text).expanduser() if text.startswith("~/") else Path(text)


@contextmanager
def _stopping_on_sigterm() -> Iterator[None]:
    own = os.getpid()

    def stop(number: int, _frame: object) -> None:
        if os.getpid() != own:  # a loader's worker inherits this, and is stopped with SIGTERM
            os._exit(128 + number)
        raise Terminated

    before = signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
