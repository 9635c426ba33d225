"""Progress and the time left: a bar on a terminal or in a notebook, and a plain line now and then in a log."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from .console import is_quiet, say

Item = TypeVar("Item")
SECONDS_TO_BAR = 0.5  # so that quick stages do not flicker
SECONDS_TO_FIRST_LINE = 5.0
SECONDS_BETWEEN_LINES = 30


def with_progress(items: Iterable[Item], total: int | None, title: str) -> Iterator[Item]:
    """The items, with progress shown once they have taken a while. Without a total, no time left is shown."""
    if _can_show_a_bar():
        yield from _bar(iterable=items, desc=title, total=total, delay=SECONDS_TO_BAR)
        return
    started = time.monotonic()
    next_line = SECONDS_TO_FIRST_LINE
    for done, item in enumerate(items, 1):
        yield item
        seconds = time.monotonic() - started
        if seconds > next_line and done != total:
            left = f" of {total:,}, {duration(seconds / done * (total - done))} left" if total else ""
            say(f"{title}  step {done:,}{left}")
            next_line = seconds + SECONDS_BETWEEN_LINES


def duration(seconds: float) -> str:
    """An estimate of a time, in round figures."""
    if seconds < 90:
        return f"about {max(seconds, 1):.0f} s"
    return f"about {seconds / 60:.0f} min" if seconds < 5400 else f"about {seconds / 3600:.1f} h"


def download_progress(title: str) -> Any:
    """A bar of bytes, as pooch takes one."""
    return _bar(desc=title, unit="B", unit_scale=True, disable=not _can_show_a_bar(), total=1)


def _bar(**options: Any) -> Any:
    """A bar of text, which needs no widgets in a notebook."""
    from tqdm import tqdm  # an exported folder shows no progress, and does without it

    return tqdm(leave=False, file=sys.stdout, **options)


def _can_show_a_bar() -> bool:
    return not is_quiet() and (sys.stdout.isatty() or "ipykernel" in sys.modules)
