"""Builds .venv for make.py. It runs before anything is installed, so it uses the standard library alone."""

import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
import time
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

PACKAGE = "trainbook"
VENV = Path(".venv")
PYTHON = VENV / "bin/python"
UNFINISHED = VENV / ".unfinished"
LOG = VENV / "install.log"
PIP_INSTALL = [str(PYTHON), "-m", "pip", "install", "--constraint", "constraints.txt"]
ALWAYS = ("dev", "fits", "heic", "mxnet", "onnx", "parquet")  # other extras are installed when a command needs them
NEWEST_PYTHON = (3, 14)  # for which the torch in constraints.txt has a wheel


def say(message: str) -> None:
    print(message, file=sys.stderr)


def refuse(message: str) -> NoReturn:
    say(f"error: {message}")
    sys.exit(2)


def why_no_torch() -> str:
    """Empty if the torch in constraints.txt has a wheel for this Python and this machine."""
    system = platform.system()
    machine = platform.machine()
    (libc, libc_version) = platform.libc_ver()
    if sys.version_info[:2] > NEWEST_PYTHON:
        return (
            f"The PyTorch in constraints.txt has no wheel for Python {platform.python_version()}. "
            f"Put a Python from 3.11 to 3.{NEWEST_PYTHON[1]} first on PATH as python3."
        )
    if system == "Darwin":
        if machine != "arm64":
            return "PyTorch has no wheel for an Intel Mac. If this Mac has Apple silicon, use a Python built for arm64."
        if numbers(platform.mac_ver()[0]) < [14]:
            return f"PyTorch needs macOS 14 or later, and this is {platform.mac_ver()[0]}."
    elif system != "Linux":
        return f"make installs only on Linux and macOS. On {system}, run: python -m pip install ."
    elif machine not in ("x86_64", "aarch64") or sys.maxsize < 2**32:
        return f"PyTorch needs a 64-bit Python on x86-64 or ARM, and this is {platform.architecture()[0]} {machine}."
    elif libc != "glibc" or numbers(libc_version) < [2, 28]:
        return "PyTorch needs a Linux with glibc 2.28 or later, which Alpine and CentOS 7, for example, do not have."
    return ""


def numbers(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", version)]


def install(extras: set[str], for_cuda: bool) -> str:
    """Bring .venv up to date, with those of `extras` that pyproject.toml has, and return its interpreter."""
    if (UNFINISHED.exists() or not PYTHON.exists()) and (reason := why_no_torch()):
        refuse(reason)
    import fcntl  # late, since Windows lacks it

    project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
    optional = project["optional-dependencies"]
    packages = project["dependencies"] + [package for extra in ALWAYS for package in optional.get(extra, [])]
    for_cuda = for_cuda or has_nvidia_card()
    with Path("pyproject.toml").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # a second make waits for the first one's install
        # A killed pip can leave half a package that it later takes for a whole one, so start again.
        if UNFINISHED.exists() or not PYTHON.exists():
            VENV.mkdir(exist_ok=True)
            UNFINISHED.touch()
            subprocess.run(["rm", "-rf", *VENV.glob("[!.]*"), *VENV.glob(".installed*")], check=True)
        if for_cuda and installed("torch-*+cpu"):
            say("Replacing PyTorch's CPU build with its CUDA build.")
            (VENV / ".installed").unlink(missing_ok=True)
            UNFINISHED.touch()
            must_run([str(PYTHON), "-m", "pip", "uninstall", "--yes", "torch", "torchvision"])
        install_once(packages, ".installed", "the dependencies", for_cuda)
        for extra in sorted(extras & optional.keys() - set(ALWAYS)):
            install_once(optional[extra], f".installed-{extra}", f"the extra {extra}", for_cuda)
        link_the_clone()  # an environment from an earlier release, or one that was moved, may lack the link
    return str(PYTHON)


def install_once(packages: list[str], stamp_name: str, description: str, for_cuda: bool) -> None:
    stamp = VENV / stamp_name
    wanted = hashlib.sha256(repr(packages).encode() + Path("constraints.txt").read_bytes()).hexdigest()
    if stamp.exists() and stamp.read_text() == wanted:
        return
    say(f"Installing {description} into .venv, once.")
    stamp.unlink(missing_ok=True)
    UNFINISHED.touch()
    names = {re.split(r"[^\w-]", package)[0] for package in packages}
    has_mxnet = platform.system() == "Linux" and platform.machine() == "x86_64" and sys.version_info < (3, 13)
    if "mxnet" in names and not has_mxnet:
        say("MXNet is left out, since it runs only on x86-64 Linux with Python 3.11 or 3.12.")
    if not (VENV / "bin/pip").exists():
        must_run([sys.executable, "-m", "venv", str(VENV)])
    # A build for a card is never replaced, since a cluster's login node may share .venv with nodes that have one.
    has_other_build = installed("torch-*") and not installed("torch-*+cpu")
    if "torch" in names and platform.system() == "Linux" and not for_cuda and not has_other_build:
        try_cpu_torch()
    must_run([*PIP_INSTALL, *packages])
    # GluonCV brings opencv-python, whose cv2 needs libGL. The headless one must be the last to write those files.
    if "gluoncv" in names and has_mxnet:
        must_run([*PIP_INSTALL, "--force-reinstall", "--no-deps", "opencv-python-headless"])
    UNFINISHED.unlink()
    stamp.write_text(wanted)


def has_nvidia_card() -> bool:
    return bool(shutil.which("nvidia-smi")) or Path("/dev/nvidiactl").exists()


def installed(pattern: str) -> set[Path]:
    """`pattern` is for a name and a version, as in torch-2.*."""
    return set(VENV.glob(f"lib/*/site-packages/{pattern}.dist-info"))


def try_cpu_torch() -> None:
    """Linux's usual torch brings 5 GB of CUDA libraries. uv knows where PyTorch keeps the build without them."""
    say("This machine has no NVIDIA card, so it gets PyTorch's CPU build if that can be reached.")
    uv = [str(PYTHON), "-m", "uv", "pip", "install", "--python", str(PYTHON), "--constraint", "constraints.txt"]
    # Both come from there, since the usual torchvision does not load beside that torch. pip installs all the rest.
    fetch = [*uv, "--torch-backend=cpu", "--no-deps", "--no-cache", "--compile-bytecode", "torch", "torchvision"]
    impatient = {"UV_HTTP_RETRIES": "0", "UV_HTTP_CONNECT_TIMEOUT": "5", "UV_HTTP_TIMEOUT": "15"}
    if run([*PIP_INSTALL, "--retries=1", "uv"]) or run(fetch, **impatient):
        say("It cannot be reached. The usual build works as well, and takes 5 GB more.")


def must_run(command: list[str]) -> None:
    if status := run(command):
        if status > 0 and (VENV / ".installed").exists():  # an extra that cannot be had must not cost the rest
            UNFINISHED.unlink()
        say("\n".join(LOG.read_text(errors="replace").splitlines()[-15:]))
        refuse(f"The install failed, for the reason above. {LOG} has all of its output. The next make tries again.")


def run(command: list[str], **variables: str) -> int:
    """Its output goes to LOG. A terminal shows one line of progress, and anything else gets a line now and then."""
    is_terminal = sys.stderr.isatty()
    before = installed("*")
    started = time.monotonic()
    with LOG.open("wb") as log:
        process = subprocess.Popen(command, stdout=log, stderr=subprocess.STDOUT, env=os.environ | variables)
    while True:
        with suppress(subprocess.TimeoutExpired):
            process.wait(0.5 if is_terminal else 15)
            break
        line = f"  {time.monotonic() - started:3.0f} s  {progress(LOG.read_text(errors='replace'), before)}"
        print(f"\r{line[:79]}\033[K" if is_terminal else f"{line}\n", end="", file=sys.stderr, flush=True)
    if is_terminal:
        print("\r\033[K", end="", file=sys.stderr, flush=True)
    return process.returncode


def progress(output: str, before: set[Path]) -> str:
    """How far pip or uv has come, by its output and by the packages that have appeared."""
    if listed := re.search(r"(?m)^Installing collected packages: (.*)", output):
        return f"installed {len(installed('*') - before)} of {len(listed[1].split(','))} packages"
    files = re.findall(r"(?:Collecting|Downloading) (?:\S*/)?(\w+(?:-[a-z]\w*)*)\S*( \([\d.]+ ?[MG]i?B\))?", output)
    return f"fetching {''.join(files[-1])}" if files else "working"


def link_the_clone() -> None:
    """So that .venv's Python, and a notebook on it, import the clone from any folder."""
    for site in VENV.glob("lib/*/site-packages"):
        link = site / f"{PACKAGE}.pth"
        clone = os.path.relpath(Path.cwd(), site.resolve())
        if not link.exists() or link.read_text() != clone:
            link.write_text(clone)
