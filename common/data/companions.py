"""Files that lie beside images and are not examples themselves: masks, weight maps and previews."""

import re
from collections import Counter
from pathlib import Path

from ..console import counted, listing, warn
from ..errors import require
from .array.files import is_array_file
from .array.fits import NOT_SKY

MASK = re.compile(r"\w*MASKS?|MSK|SEG(MAP|MENTATIONS?)?|GT")
IMAGE_WORDS = ("SCI", "IMAGE", "IMG", "FLUX")


def without_previews(paths: list[Path]) -> list[Path]:
    """In a folder that has .npy or FITS files, pictures are taken for previews."""
    folders = {path.parent for path in paths if is_array_file(path)}
    return [path for path in paths if is_array_file(path) or path.parent not in folders]


def without_companions(paths: list[Path], class_folders: set[Path]) -> list[Path]:
    """The files to read, with a warning about the others. `class_folders` may have any name, even `mask`."""
    kept = without_previews(paths)
    if previews := sorted(set(paths) - set(kept)):
        warn(f"Taken for previews of the .npy or FITS files beside them, and not read: {_some(previews)}.")
    names = {path: _image_and_part(path, class_folders) for path in kept}
    images = {image for image, is_companion in names.values() if not is_companion}
    masks = {path for path, (image, is_companion) in names.items() if is_companion and image in images}
    if masks:
        warn(f"Taken for masks, weights or the like of the images beside them, and not read: {_some(sorted(masks))}.")
    return [path for path in kept if path not in masks]


def require_one_file_a_name(paths: list[Path]) -> None:
    """Stop if many names have two extensions, as photographs and their masks do. Nothing tells which is which."""
    counts = Counter((path.parent, bare(path.name)) for path in paths)
    doubled = [path for path in paths if counts[path.parent, bare(path.name)] > 1]
    require(
        2 * len(doubled) <= len(paths),
        f"Each name occurs with two extensions, in {_some(doubled)}. If one kind is masks or other copies, move those "
        "away, or give a table of the paths and labels to train on.",
    )


def bare(name: str) -> str:
    """`a` for `a.png`, `a.fits.gz` and `a.fits.fz`."""
    return re.sub(r"(?i)(\.fits?)?\.\w+(\.gz)?$", "", name)


def name_words(path: Path) -> list[str]:
    return re.split(r"[ _.-]", bare(path.name).upper())


def _image_and_part(path: Path, class_folders: set[Path]) -> tuple[tuple[Path | str, ...], bool]:
    """The image that a file belongs to, and whether it is a companion, as 12_mask.png and cat/masks/12.png are."""
    words = name_words(path)
    is_companion = len(words) > 1 and bool((NOT_SKY if is_array_file(path) else MASK).fullmatch(words[-1]))
    if is_companion or words[-1] in IMAGE_WORDS:
        words.pop()
    if path.parent.parent in class_folders:
        return (path.parent.parent, *words), is_companion or bool(MASK.fullmatch(path.parent.name.upper()))
    return (path.parent, *words), is_companion


def _some(paths: list[Path]) -> str:
    return f"{counted(len(paths), 'file')} ({listing((path.name for path in paths), 2)})"
