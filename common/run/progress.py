"""A bar on a terminal; in a log, a plain line now and then."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import Self, TypeVar

from rich.console import Console
from rich.progress import DownloadColumn, Progress, track

from ..console import say

Item = TypeVar("Item")
SECONDS_BETWEEN_LINES = 60


def with_progress(items: Iterable[Item], total: int, title: str) -> Iterator[Item]:
    if sys.stdout.isatty():
        yield from track(items, title, total, console=Console(), transient=True)
        return
    last_line = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if time.monotonic() - last_line > SECONDS_BETWEEN_LINES:
            say(f"{title}  step {done:,} of {total:,}")
            last_line = time.monotonic()


class ByteProgress:
    """The same for a download, with the methods that pooch calls."""

    def __init__(self, title: str) -> None:
        columns = (*Progress.get_default_columns(), DownloadColumn())
        self.bar = Progress(*columns, console=Console(), transient=True, disable=not sys.stdout.isatty())
        self.title, self.task = title, self.bar.add_task(title)
        self.total, self.done, self.last_line = 0, 0, time.monotonic()

    def update(self, count: int) -> None:
        self.done += count
        self.bar.update(self.task, total=self.total or None, completed=self.done)
        if self.bar.disable and time.monotonic() - self.last_line > SECONDS_BETWEEN_LINES:
            say(f"{self.title}  {self.done / 1e6:,.0f} MB" + f" of {self.total / 1e6:,.0f}" * bool(self.total))
            self.last_line = time.monotonic()

    def reset(self) -> None:
        self.done = 0

    def close(self) -> None:
        if not self.bar.disable:
            self.bar.stop()

    def __enter__(self) -> Self:
        self.bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
