"""Work whose failure must not end the run, even if the system kills it for lack of memory."""

import gc
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing import Pipe
from pathlib import Path
from typing import TypeVar

from threadpoolctl import threadpool_limits

from ..errors import is_out_of_memory
from ..progress import with_progress

Result = TypeVar("Result")


@contextmanager
def in_child(work: Callable[[], Result]) -> Iterator[Callable[[], tuple[Result | None, str]]]:
    """Starts the work, and gives a function that waits for its result, or for None and what went wrong.

    Only Linux can fork safely, so elsewhere that function does the work, in this process.
    """
    if sys.platform != "linux":
        yield partial(_attempt, work)
        return
    receiver, sender = Pipe(duplex=False)
    with warnings.catch_warnings(action="ignore"):  # about the threads, which the child does not use
        child = os.fork()
    if not child:
        try:
            gc.freeze()  # a child that freed a tensor of the GPU would crash
            receiver.close()  # so that sending fails, and the child ends, if the run has been killed
            with suppress(OSError):
                Path("/proc/self/oom_score_adj").write_text("1000")  # if memory runs out, this is the process to kill
            with threadpool_limits(1, "openmp"):  # a pool that was in use before the fork would hang
                sender.send(_attempt(work))
        finally:
            os._exit(0)
    sender.close()

    def wait() -> tuple[Result | None, str]:
        for _ in with_progress(iter(partial(receiver.poll, 1), True), None, "waiting for a baseline"):
            pass  # for a second at each step
        try:
            return receiver.recv()
        except EOFError:
            return None, "its process was killed, most likely for lack of memory"

    try:
        yield wait
    finally:
        receiver.close()
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


def _attempt(work: Callable[[], Result]) -> tuple[Result | None, str]:
    try:
        with warnings.catch_warnings(action="ignore"):  # scikit-learn's advice names options that the user cannot reach
            return work(), ""
    except Exception as error:
        return None, "it ran out of memory" if is_out_of_memory(error) else f"{type(error).__name__}: {error}"
