"""The same weights from the same seed, on a GPU too. Each of torch's global settings is put back afterwards."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from ..config.settings import Device, Settings
from ..console import warn

NO_DETERMINISTIC_KERNEL = " does not have a deterministic implementation"  # in torch's warning, after the operation


@contextmanager
def repeatable(config: Settings) -> Iterator[None]:
    """Deterministic kernels if train.deterministic is set, and random generators that leave the caller's alone."""
    with ExitStack() as stack:
        gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []  # a seed reaches them all
        stack.enter_context(torch.random.fork_rng(gpus))
        if config.train.deterministic:
            stack.enter_context(_deterministic_kernels())
            stack.enter_context(_notes_for_other_kernels())
            # The fused attention kernels are deterministic only in torch's strict mode.
            if config.device == Device.cuda:
                stack.enter_context(sdpa_kernel(SDPBackend.MATH))
        yield


@contextmanager
def _deterministic_kernels() -> Iterator[None]:
    memory: Any = torch.utils.deterministic
    before = torch.get_deterministic_debug_mode(), memory.fill_uninitialized_memory, torch.backends.cudnn.benchmark
    torch.set_deterministic_debug_mode("warn")  # as use_deterministic_algorithms(True, warn_only=True)
    memory.fill_uninitialized_memory = False  # it costs a kernel for each new tensor, and right code reads none
    torch.backends.cudnn.benchmark = False  # it would choose kernels by the clock
    try:
        yield
    finally:
        torch.set_deterministic_debug_mode(before[0])
        memory.fill_uninitialized_memory, torch.backends.cudnn.benchmark = before[1:]


@contextmanager
def _notes_for_other_kernels() -> Iterator[None]:
    """torch's own warning blames an option that the user never set."""
    show_others = warnings.showwarning
    noted = set()

    def show(message: Warning | str, *details: Any, **more: Any) -> None:
        operation, is_about_a_kernel, _ = str(message).partition(NO_DETERMINISTIC_KERNEL)
        if not is_about_a_kernel:
            show_others(message, *details, **more)
        elif operation not in noted:
            noted.add(operation)
            warn(f"{operation} has no deterministic kernel, so a repeated or resumed run may differ a little.")

    with warnings.catch_warnings():
        warnings.filterwarnings("always", f".*{NO_DETERMINISTIC_KERNEL}")
        warnings.showwarning = show
        yield
