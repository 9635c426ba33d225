"""A project's files in memory: reading them, leaving some out, and writing them."""

import os
import re
from pathlib import Path

from ..common.imports import imported_names
from ..common.paths import ROOT

Files = dict[Path, bytes]  # by path within a project

LINK = re.compile(r"\[([^\]]+)\]\((?!https?:)([^)#]+)[^)]*\)")  # its text, and the file that it leads to


def files_in(*paths: str, root: Path = ROOT) -> Files:
    """The named files, and all those under the named folders. A path that does not exist gives nothing."""
    found = (file for path in paths for file in [root / path, *(root / path).rglob("*")] if file.is_file())
    return {file.relative_to(root): file.read_bytes() for file in found if "__pycache__" not in file.parts}


def without_backend(files: Files, backend: str) -> Files:
    """Leave out each module that is named after the backend, or that imports at its top one that is."""

    def belongs_to_it(path: Path) -> bool:
        imports = imported_names(path, files[path], only_at_the_top=True)
        modules = [name.rsplit(".", 1)[0] for name in imports]  # a function's name, such as why_no_mxnet, says nothing
        return any(backend in re.split(r"[._]", name) for name in [path.stem, *modules])

    return {path: content for path, content in files.items() if path.suffix != ".py" or not belongs_to_it(path)}


def without_dead_links(files: Files, others: set[Path]) -> Files:
    """Turn each link into plain text, unless it leads to one of the files or of `others`."""

    def mended(page: Path) -> bytes:
        def link_or_text(link: re.Match[str]) -> str:
            target = Path(os.path.normpath(page.parent / link[2]))
            return link[0] if target in files or target in others else link[1]

        return LINK.sub(link_or_text, files[page].decode()).encode()

    return files | {page: mended(page) for page in files if page.suffix == ".md"}


def write_files(files: Files, root: Path) -> None:
    """Write new files. A recipe is found by its __init__.py, which comes last, so half a copy is never listed."""
    for path in sorted(files, key=lambda path: path.match("recipes/*/__init__.py")):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        with (root / path).open("xb") as file:
            file.write(files[path])
