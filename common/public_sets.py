"""Public data sets by name, downloaded once into the cache folder."""

import gzip
import shutil
import zlib
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from filelock import FileLock

from .console import say
from .data.cache import cache_folder
from .data.files import replacing
from .errors import UserError, require

AMAZON_CATEGORIES = ["Home_and_Kitchen", "Books", "CDs_and_Vinyl", "Movies_and_TV", "Cell_Phones_and_Accessories"]
AMAZON_CATEGORIES += ["Sports_and_Outdoors", "Clothing_Shoes_and_Jewelry"]


@dataclass
class PublicSet:
    credit: str
    address: str
    files: dict[str, str | None]  # each with its checksum, where one is known
    first_lines: int | None = None  # train on only so much of each gzipped file


SETS = {
    "ag_news": PublicSet(
        "AG News, from Antonio Gulli's corpus, as prepared by Zhang, Zhao and LeCun (2015)",
        "https://raw.githubusercontent.com/mhjabreel/CharCnn_Keras/master/data/ag_news_csv/",
        {"train.csv": "md5:b1a00f826fdfbd249f79597b59e1dc12", "test.csv": "md5:d52ea96a97a2d943681189a97654912d"},
    ),
    "amazon_reviews": PublicSet(
        "Amazon reviews (McAuley and colleagues, 2014): the first 250,000 in each of seven categories",
        "http://snap.stanford.edu/data/amazon/productGraph/categoryFiles/",
        {f"reviews_{category}_5.json.gz": None for category in AMAZON_CATEGORIES},
        first_lines=250_000,
    ),
    "fashion_mnist": PublicSet(
        "Fashion-MNIST, by Zalando (Xiao, Rasul and Vollgraf, 2017)",
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        {
            "train-images-idx3-ubyte.gz": "md5:8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "train-labels-idx1-ubyte.gz": "md5:25c81989df183df01b3e8a0aad5dffbe",
            "t10k-images-idx3-ubyte.gz": "md5:bef4ecab320f06d8554ea6380940ec79",
            "t10k-labels-idx1-ubyte.gz": "md5:bb300cfdad3c16e7a12a480ee83cd310",
        },
    ),
}


def fetch(name: str) -> Path:
    """The folder to train on."""
    public, downloads = SETS[name], cache_folder() / "downloads"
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

    from .run.progress import ByteProgress

    checksum, address = public.files[path.name], public.address + path.name
    if path.exists():  # pooch would download over a file that the user put there
        require(
            not checksum or checksum == f"md5:{pooch.file_hash(str(path), 'md5')}",
            f"{path} does not have the published checksum. Delete it to download it again, or give {path.parent} as "
            "the data to use it as it is.",
        )
        return

    def download(url: str, partial: str, _: Any) -> None:
        with ByteProgress(path.name) as progress:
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
