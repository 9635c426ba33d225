"""The failures that end a command with a message instead of a traceback."""

import re
from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """A bad file or a wrong setting. The message names the place, the cause and the remedy."""


class Failed(Exception):
    """The command was right, and its work went wrong."""


class Diverged(Failed):
    """The loss or the weights stopped being finite."""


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
