"""Which framework runs, and where. What was asked for and is absent is an error, never a fallback."""

import ctypes
import os
import platform
import shutil
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from ..config.settings import Backend, Device, Precision, Settings
from ..console import say, warn
from ..errors import UserError
from ..extras import install_command, why_no_mxnet

if TYPE_CHECKING:
    from .run import Run


def use_the_whole_machine() -> None:
    """Call before a framework is imported."""
    from joblib import cpu_count  # unlike os.cpu_count, it knows a container's limit

    # MXNet would take half the cores, and halve torch's too.
    os.environ.setdefault("OMP_NUM_THREADS", str(cpu_count()))
    if platform.libc_ver()[0] == "glibc":
        # glibc hands each large tensor back to the kernel, and faulting it in again can take half of every step.
        # From malloc.h.
        trim_threshold = -1
        mmap_max = -4
        arena_max = -8
        for option, value in ((trim_threshold, 2**30), (mmap_max, 0), (arena_max, 1)):
            ctypes.CDLL(None).mallopt(option, value)


@contextmanager
def torch_defaults() -> Iterator[None]:
    """Gradients and float32, whatever a caller in Python has set. Its settings come back afterwards."""
    torch = sys.modules.get("torch")
    if torch is None:  # so nothing has been set
        yield
        return
    callers = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        with torch.inference_mode(False), torch.enable_grad():
            yield
    finally:
        if callers != torch.float32:  # all threads share it, and another may have restored its own by now
            torch.set_default_dtype(callers)


def framework(backend: Backend) -> ModuleType:
    """torch_backend.py or mxnet_backend.py. The other framework is never imported."""
    return import_module(f".{backend}_backend", __package__)


def run_class(backend: Backend) -> type["Run"]:
    """TorchRun or MxnetRun."""
    return getattr(import_module(f".{backend}_run", __package__), f"{backend.title()}Run")


def why_unusable(backend: Backend, device: Device) -> str:
    """Empty if the backend can drive the device."""
    if not find_spec(backend):
        if backend == Backend.torch:
            return "torch is not installed"
        return why_no_mxnet() or f"MXNet is not installed (`{install_command('mxnet')}` adds it, with NumPy 1)"
    try:
        module = framework(backend)
    except (ImportError, OSError, AttributeError) as error:
        if backend == Backend.torch:
            return f"torch does not load ({error})"
        needs = "x86-64 Linux, Python 3.11 or 3.12, NumPy 1, and the system's libgomp and libquadmath"
        return f"mxnet does not load ({error}); it needs {needs}"
    return "" if device == Device.cpu else module.why_no_gpu(device)


def gpu_is_present() -> bool:
    """It imports no framework, which would take seconds."""
    return bool(shutil.which("nvidia-smi")) or any(Path(node).exists() for node in ("/dev/nvidiactl", "/dev/kfd"))


def choose_backend(candidates: list[Backend], config: Settings) -> None:
    """Replace each `auto` in the config's backend and device, and say what was chosen."""
    backends = candidates if config.backend == Backend.auto else [config.backend]
    devices = [config.device]
    if config.device == Device.auto:
        devices = [Device.cuda, Device.cpu] if gpu_is_present() else [Device.cpu]
    passed_over = []
    for device in devices:
        for backend in backends:
            if reason := why_unusable(backend, device):
                passed_over.append(reason)
                continue
            unused = "A GPU is present but unusable: " if device != devices[0] else ""
            reasons = f" {unused}{'; '.join(dict.fromkeys(passed_over))}." if passed_over else ""
            say(f"Backend: {backend} on {device}.{reasons}")
            if device == Device.mps:
                warn("device=mps is untried. Compare some of its predictions with those of device=cpu.")
            config.backend = backend
            config.device = device
            return
    raise UserError(f"Cannot run with backend={config.backend} device={config.device}: {'; '.join(passed_over)}.")


def can_replay(device: Device, processes: int = 1) -> bool:
    """CUDA graphs have been seen to work only in the main thread of a single process."""
    return device == Device.cuda and processes == 1 and threading.current_thread() is threading.main_thread()


def choose_precision(config: Settings) -> None:
    if config.backend != Backend.torch:
        if config.precision == Precision.bf16:
            say("precision=bf16 governs torch alone. MXNet trains in fp32.")
        config.precision = Precision.fp32
    elif config.precision == Precision.auto:
        config.precision = Precision.bf16 if framework(Backend.torch).has_bf16(config.device) else Precision.fp32
