"""IDX files, in which MNIST and its relatives come."""

import gzip
import math
import re
import struct
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import UserError, require
from ..files import entries
from ..listing import Listing, Query

IMAGES = re.compile(r"(.*)images([-.])idx3-ubyte(\.gz)?", re.IGNORECASE)
MAX_BYTES = 4_000_000_000


def is_idx_file(path: Path) -> bool:
    return bool(IMAGES.fullmatch(path.name))


def list_idx(path: Path, query: Query) -> Listing:
    images = read_idx(path, 3)
    labels = []
    if query.task:
        labels = list(map(str, read_idx(labels_file(path), 1).tolist()))
        require(len(images) == len(labels), f"{path} has {len(images):,} images, and {len(labels):,} labels.")
    names = [f"{path.name}:{row}" for row in range(1, len(images) + 1)]
    return Listing.of(path, [(image,) for image in images], names, labels)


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
