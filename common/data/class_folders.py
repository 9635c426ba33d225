"""Files in a folder for each class, or at any depth of a folder."""

import re
from collections.abc import Collection
from pathlib import Path

from ..console import listing
from ..errors import require
from ..progress import with_progress
from .companions import require_one_file_a_name, without_companions
from .files import entries, extension, files_under
from .folders import SUBSET_NAMES, file_types, report_ignored
from .labels import label_key
from .listing import Listing, NoTargets

# A folder that has such files and none that a recipe reads is a class, unlike a folder of annotations or notes.
IMAGE_TYPES = re.compile(
    r"\.(jpe?g|png|tiff?|bmp|webp|gif|p[bgpa]m|avif|hei[cf]|jxl|jp2|j2k|exr|hdr|tga|psd|svg|ico|pcx"
    r"|raw|dng|cr[23]|nef|arw|orf|raf|rw2|dcm|nii|czi|nd2|svs|fits?|fts|fz|np[yz]|h5|hdf5)"
)


def class_files(folder: Path, root: Path, extensions: Collection[str], classes: Collection[str] = ()) -> Listing:
    """The files of each subfolder, labelled with its name, and named from `root`. `classes` are those already known."""
    folder = unwrapped(folder, classes)
    _require_no_subset_among_classes(folder)
    subfolders = [entry for entry in entries(folder) if entry.is_dir()]
    unread = [entry for entry in entries(folder) if not entry.is_dir()]
    lost = []
    label_of: dict[Path, str] = {}
    for subfolder in with_progress(subfolders, len(subfolders), "Listing the classes"):
        files = files_under(subfolder)
        wanted = [file for file in files if extension(file) in extensions]
        unread += [file for file in files if extension(file) not in extensions] if wanted else [subfolder]
        if not wanted and any(IMAGE_TYPES.fullmatch(extension(file)) for file in files):
            lost.append(f"{subfolder.name} holds only {file_types(files)}")
        label_of |= dict.fromkeys(wanted, subfolder.name)
    if not label_of:
        raise NoTargets(
            f"{folder} must hold a folder for each class, with files that end in {listing(extensions, 20)}. "
            f"It holds: {listing((entry.name for entry in entries(folder)), 5) or 'nothing'}. "
            "If the labels are in a table or a stack, name that file as the data."
        )
    require(
        not lost,
        f"A class in {folder} has no file that can be read: {'; '.join(lost[:5])}. Files must end in "
        f"{listing(extensions, 20)}. Convert them, or move the folder away if it is no class.",
    )
    report_ignored(unread, folder)
    paths = without_companions(list(label_of), set(subfolders))
    require_one_file_a_name(paths)
    names = [path.relative_to(root).as_posix() for path in paths]
    return Listing.of(folder, [(path,) for path in paths], names, [label_of[path] for path in paths])


def loose_files(source: Path, extensions: Collection[str]) -> Listing:
    """For prediction: one file, or those at any depth of a folder."""
    if not source.is_dir():
        return Listing.of(source, [(source,)], [source.name])
    files = files_under(source)
    report_ignored([file for file in files if extension(file) not in extensions], source)
    paths = without_companions([file for file in files if extension(file) in extensions], set())
    require(paths, f"{source} holds no files that end in {listing(extensions, 20)}.")
    return Listing.of(source, [(path,) for path in paths], [path.relative_to(source).as_posix() for path in paths])


def has_class_folders(folder: Path, extensions: Collection[str]) -> bool:
    """Whether at least two subfolders hold such files."""
    subfolders = (entry for entry in entries(unwrapped(folder, ())) if entry.is_dir())
    filled = (each for each in subfolders if any(extension(file) in extensions for file in files_under(each)))
    return bool(next(filled, None) and next(filled, None))


def unwrapped(folder: Path, meaningful: Collection[str]) -> Path:
    """The folder inside any that unpacking an archive put around it. One with a `meaningful` name is no wrapper."""
    inside = [entry for entry in entries(folder) if entry.is_dir()]
    is_wrapper = len(inside) == 1 and sum(entry.is_dir() for entry in entries(inside[0])) > 1
    is_wrapper = is_wrapper and label_key(inside[0].name) not in map(label_key, meaningful)
    return unwrapped(inside[0], meaningful) if is_wrapper else folder


def _require_no_subset_among_classes(folder: Path) -> None:
    subfolders = [entry for entry in entries(folder) if entry.is_dir()]
    for subset in (each for each in subfolders if each.name.lower() in SUBSET_NAMES):
        require(
            not {entry.name for entry in entries(subset)} & {each.name for each in subfolders if each != subset},
            f"{subset} holds class folders, and would itself be taken for a class. Put the training classes in "
            "train/, beside test/.",
        )
