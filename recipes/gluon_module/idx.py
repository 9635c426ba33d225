"""IDX files, in which MNIST and its relatives come."""

import gzip
import math
import re
import struct
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from trainbook.common.console import listing
from trainbook.common.data.files import entries
from trainbook.common.data.splits import Subset
from trainbook.common.errors import UserError, require

IMAGES = re.compile(r"(.*)images([-.])idx3-ubyte(\.gz)?", re.IGNORECASE)
SIDES = {"t10k": Subset.test, "test": Subset.test, "val": Subset.validation}
MAX_BYTES = 4_000_000_000


def image_files(folder: Path) -> dict[Subset, Path]:
    """Empty if the folder holds none. A file and its gzipped copy count once."""
    paths = (
        [path for path in entries(folder) if IMAGES.fullmatch(path.name) and path.is_file()] if folder.is_dir() else []
    )
    paths = [path for path in paths if path.suffix.lower() != ".gz" or path.with_suffix("") not in paths]
    sides = {
        next((side for word, side in SIDES.items() if word in path.name.lower()), Subset.train): path for path in paths
    }
    require(len(sides) == len(paths), f"{folder} holds several sets: {listing(path.name for path in paths)}. Keep one.")
    return dict(sorted(sides.items()))


def labels_file(images: Path) -> Path:
    start = IMAGES.sub(r"\1labels", images.name).lower()
    found = [path for path in entries(images.parent) if path.name.lower().startswith(start) and path.is_file()]
    require(found, f"{images} has no {start}-idx1-ubyte beside it.")
    return found[0]


def read_idx(path: Path, dimensions: int) -> np.ndarray:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rb") as file:
            magic, *shape = struct.unpack(f">{1 + dimensions}I", file.read(4 + 4 * dimensions))
            require(magic == 0x800 + dimensions, f"{path} is not an IDX file of bytes in {dimensions} dimensions.")
            size = math.prod(shape)
            require(0 < size <= MAX_BYTES, f"{path} claims {size:,} bytes. It must have from 1 to {MAX_BYTES:,}.")
            values = np.frombuffer(file.read(size + 1), np.uint8)
    except (struct.error, gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(f"{path} is damaged ({error}). Copy or download it again.") from None
    require(len(values) == size, f"{path} does not hold the {size:,} bytes that it claims. Copy or download it again.")
    return values.reshape(shape)
