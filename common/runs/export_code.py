"""The source files that an exported folder needs, and the packages that they need."""

import platform
import re
import sys
from collections.abc import Iterable
from importlib.metadata import packages_distributions, version
from pathlib import Path

from ..console import listing
from ..errors import require
from ..imports import imported_files, imported_names, module_name
from ..paths import PACKAGE, ROOT

FRAMEWORKS = {"gluoncv", "hydra", "mxnet", "sklearn", "timm", "torch", "torchvision", "transformers"}
DISTRIBUTIONS = {"cv2": "opencv-python-headless", "onnxruntime": "onnxruntime"}  # several packages have these modules

Files = dict[Path, bytes]


class Code:
    """Some modules, and the project's files that they import. A file that needs a framework is left out."""

    def __init__(self, modules: Iterable[str]) -> None:
        paths = [path for folder in ("common", "recipes") for path in (ROOT / folder).rglob("*.py")]
        sources = {path.relative_to(ROOT): path.read_bytes() for path in paths}
        sources |= {path: b"" for path in sources if path.match("recipes/*/__init__.py")}  # it declares the training
        start = [path for path in sources if module_name(path) in modules]

        self.packages: set[str] = set()  # those that the modules cannot be imported without
        for path in imported_files(start, sources, only_at_the_top=True):
            packages = _packages({path: sources[path]}, only_at_the_top=True)
            require(
                not packages & FRAMEWORKS,
                f"{path} imports {listing(packages & FRAMEWORKS)}, which an exported folder must do without. Move "
                "that import, or the import of that file, into the function that training calls. Or use --onnx.",
            )
            self.packages |= packages
        light = {
            path: sources[path]
            for path in imported_files(start, sources)
            if not _packages({path: sources[path]}, only_at_the_top=True) & FRAMEWORKS
        }
        self.files = {path: light[path] for path in imported_files(start, light)}

    def write(self, package: Path) -> None:
        """Write the files as a package with this folder's name, so that it cannot clash with the project's own."""
        for path, source in (self.files | {Path("__init__.py"): b""}).items():
            (package / path).parent.mkdir(parents=True, exist_ok=True)
            (package / path).write_bytes(renamed(source.decode(), package.name).encode())

    def requirements(self, loaded: Iterable[str], optional: Iterable[str]) -> str:
        """requirements.txt. A recipe's late imports count if they are among `loaded`, and `optional` if installed."""
        own = {path: source for path, source in self.files.items() if path.parts[0] == "recipes"}
        packages = {"onnxruntime", *self.packages, *optional, *_packages(own).intersection(loaded)}
        require(
            not packages & FRAMEWORKS,
            f"The recipe prepares its input with {listing(packages & FRAMEWORKS)}, which an exported folder must do "
            "without. Use --onnx.",
        )
        known = packages_distributions()
        lines = [f"# The versions with which this folder was checked, on Python {platform.python_version()}.\n"]
        for package in sorted(packages & known.keys(), key=str.lower):
            installed = DISTRIBUTIONS[package] if DISTRIBUTIONS.get(package) in known[package] else known[package][0]
            lines.append(f"{DISTRIBUTIONS.get(package, installed)}=={version(installed)}\n")
        return "".join(lines)


def renamed(source: str, package: str) -> str:
    """The source, importing from this package in place of the project's."""
    return re.sub(rf"(?m)^( *(?:from|import) ){PACKAGE}\b", rf"\g<1>{package}", source)


def _packages(files: Files, only_at_the_top: bool = False) -> set[str]:
    """The other projects' packages that these files import."""
    names = (name for path, source in files.items() for name in imported_names(path, source, only_at_the_top))
    return {name.partition(".")[0] for name in names} - {PACKAGE, *sys.stdlib_module_names}
