import gzip

import numpy as np
import pytest

from trainbook.common.data.image import idx
from trainbook.common.errors import UserError

from ..helpers import write_idx
from .pictures import examples_in, labels_of


def test_idx_files(tmp_path):
    images = np.arange(24, dtype=np.uint8).reshape(2, 3, 4)
    path = write_idx(tmp_path / "train-images.idx3-ubyte", images)
    (tmp_path / "train-images.idx3-ubyte.gz").write_bytes(gzip.compress(path.read_bytes()))
    write_idx(tmp_path / "train-labels.idx1-ubyte", np.array([7, 3], np.uint8))
    examples = examples_in(tmp_path)
    assert list(examples.names) == [f"{path.name}:1", f"{path.name}:2"] and labels_of(examples) == ["7", "3"]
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
