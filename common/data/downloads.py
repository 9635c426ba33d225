"""Public data sets by name, downloaded once into the cache folder."""

import gzip
import shutil
import zlib
from itertools import islice
from pathlib import Path
from typing import Any

from filelock import FileLock

from ..console import say
from ..errors import UserError, require
from ..progress import download_progress
from ..recipe import PublicSet
from .cache import cache_folder
from .files import replacing


def fetch(name: str, public: PublicSet) -> Path:
    """The folder to train on."""
    downloads = cache_folder() / "downloads"
    folder = downloads / name
    folder.mkdir(parents=True, exist_ok=True)
    say(f"{public.credit}.")
    with FileLock(downloads / f"{name}.lock"):
        if not public.first_lines:
            for file in public.files:
                _fetch_file(public, folder / file)
            return folder
        heads = downloads / f"{name}_first_{public.first_lines}"
        heads.mkdir(exist_ok=True)
        for file in public.files:
            if not (heads / file).exists():
                _fetch_file(public, folder / file)
                _write_head(folder / file, heads / file, public.first_lines)
        return heads


def _fetch_file(public: PublicSet, path: Path) -> None:
    import pooch

    checksum = public.files[path.name]
    address = public.address + path.name
    if path.exists():  # pooch would download over a file that the user put there
        require(
            not checksum or checksum == f"md5:{pooch.file_hash(str(path), 'md5')}",
            f"{path} does not have the published checksum. Delete it to download it again, or give {path.parent} as "
            "the data to use it as it is.",
        )
        return

    def download(url: str, partial: str, _: Any) -> None:
        with download_progress(path.name) as progress:
            pooch.HTTPDownloader(progress, chunk_size=2**16)(url, partial, None)
        if not checksum:  # gzip has its own, which shows a cut connection even where the server gave no length
            with gzip.open(partial) as file:
                while file.read(2**24):
                    pass

    say(f"Downloading {address}")
    pooch.get_logger().setLevel("WARNING")
    # Not in the set's own folder, where users put files too. Whatever is here was left by a download that was killed.
    unfinished = path.parent.with_name(f".{path.parent.name}.unfinished")
    shutil.rmtree(unfinished, ignore_errors=True)
    try:
        Path(pooch.retrieve(address, checksum, path.name, unfinished, downloader=download)).rename(path)
    except (OSError, ValueError, EOFError, zlib.error) as error:
        missing = [file for file in public.files if not path.with_name(file).exists()]
        raise UserError(
            f"Could not download {address}: {_cause(error)}. Nothing of it was kept.\n"
            f"Try again, or fetch these from {public.address} yourself: {', '.join(missing)}.\n"
            f"Put them in {path.parent}"
        ) from None


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    if (response := getattr(error, "response", None)) is not None:
        return f"the server answered {response.status_code}"
    if isinstance(error, gzip.BadGzipFile | EOFError | zlib.error):
        return "what arrived is not a whole gzip file"
    return "the connection failed or was cut" if isinstance(error, OSError) else "what arrived has the wrong checksum"


def _write_head(source: Path, target: Path, count: int) -> None:
    try:
        with gzip.open(source) as lines, replacing(target, "wb") as file, gzip.open(file, "wb", 1) as packed:
            packed.writelines(islice(lines, count))
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise UserError(f"{source} is not a whole gzip file. Delete it to download it again.") from None
