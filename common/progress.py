"""A bar on a terminal or in a notebook; in a log, a plain line now and then."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from tqdm import tqdm  # a bar of text, which needs no widgets in a notebook

from .console import is_quiet, say

Item = TypeVar("Item")
SECONDS_BETWEEN_LINES = 60


def with_progress(items: Iterable[Item], total: int | None, title: str) -> Iterator[Item]:
    if _can_show_a_bar():
        yield from tqdm(items, title, total, leave=False, file=sys.stdout)
        return
    last_line = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if time.monotonic() - last_line > SECONDS_BETWEEN_LINES:
            say(f"{title}  step {done:,} of {total:,}" if total else f"{title}  step {done:,}")
            last_line = time.monotonic()


def download_progress(title: str) -> tqdm:
    """A bar of bytes, as pooch takes one."""
    return tqdm(
        desc=title, unit="B", unit_scale=True, leave=False, file=sys.stdout, disable=not _can_show_a_bar(), total=1
    )


def _can_show_a_bar() -> bool:
    return not is_quiet() and (sys.stdout.isatty() or "ipykernel" in sys.modules)
