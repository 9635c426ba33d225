"""The command that adds one of pyproject.toml's extras to this copy of the project."""

import json
import os
import platform
import re
import shlex
import sys
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlparse

from .paths import IS_INSTALLED, PACKAGE, ROOT


def install_command(extra: str) -> str:
    """It never names the project alone, since an index may have a stranger's package of that name."""
    quote = '"{}"'.format if os.name == "nt" else shlex.quote
    python = quote(sys.executable)
    pip = f"{python} -m pip install" if find_spec("pip") else f"uv pip install --python {python}"
    if not IS_INSTALLED:
        return f"{pip} -e {quote(f'{ROOT}[{extra}]')}"
    return " ".join([pip, *map(quote, _requirements(extra))])


def why_no_mxnet() -> str:
    """Empty where the extra installs MXNet, which is where its wheel loads."""
    if sys.platform == "linux" and platform.machine() == "x86_64" and sys.version_info < (3, 13):
        return ""
    here = f"{platform.machine()} {platform.system()} with Python {platform.python_version()}"
    return f"MXNet is retired, and runs only on x86-64 Linux with Python 3.11 or 3.12, not on {here}"


def _requirements(extra: str) -> list[str]:
    """The project with the extra, from where it was installed. If that is unknown or gone, the extra's packages."""
    from importlib.metadata import distribution  # late, since these are slow to import
    from urllib.request import url2pathname

    project = distribution(PACKAGE.rstrip("_"))
    origin = json.loads(project.read_text("direct_url.json") or "{}")  # PEP 610
    url = origin.get("url", "")
    if not url or (url.startswith("file:") and not Path(url2pathname(urlparse(url).path)).exists()):
        lines = [line for line in project.requires or () if re.search(f"extra == .{extra}.", line)]
        return [line.partition(";")[0].strip() for line in lines]
    if repository := origin.get("vcs_info"):
        url = url.replace("file:///", "file://localhost/")  # an older pip wants a host here
        url = f"{repository['vcs']}+{url}@{repository['commit_id']}"
    if "subdirectory" in origin:
        url += f"#subdirectory={origin['subdirectory']}"
    return [f"{project.name}[{extra}] @ {url}"]
