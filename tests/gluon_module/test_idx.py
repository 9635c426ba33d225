import gzip

import numpy as np
import pytest

from trainbook.common.errors import UserError

from ..helpers import write_idx
from .conftest import module

idx = module("idx")


def test_idx_files(tmp_path):
    images = np.arange(24, dtype=np.uint8).reshape(2, 3, 4)
    path = write_idx(tmp_path / "train-images.idx3-ubyte", images)
    (tmp_path / "train-images.idx3-ubyte.gz").write_bytes(gzip.compress(path.read_bytes()))
    assert list(idx.image_files(tmp_path).values()) == [path]
    assert (
        idx.read_idx(path, 3).tolist() == idx.read_idx(path.with_name(path.name + ".gz"), 3).tolist() == images.tolist()
    )
    whole = path.read_bytes()
    for content, message in (
        (whole[:-1], "does not hold"),
        (whole[:4] + b"\x7f" * 12, "claims"),
        (b"text" * 9, "not an IDX"),
    ):
        path.write_bytes(content)
        with pytest.raises(UserError, match=message):
            idx.read_idx(path, 3)
