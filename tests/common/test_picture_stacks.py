"""Stacks as a source for the recipes that read ordinary pictures."""

from types import SimpleNamespace

import numpy as np
import pytest

from trainbook.common.data.image.pictures import PictureSpec
from trainbook.common.data.reading import read_training_rows
from trainbook.common.data.settings import ImageListSettings, Task
from trainbook.common.errors import UserError

PICTURES = np.random.default_rng(0).integers(256, size=(12, 10, 14, 3), dtype=np.uint8)
LABELS = ["cat", "dog", "dog"] * 4


def read(path):
    settings = ImageListSettings()
    vars(settings).update(bits=None)
    return read_training_rows(PictureSpec, SimpleNamespace(data=settings), Task.classification, path, None)


@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 3, 1, 2)])
def test_a_stack_gives_its_pictures_and_labels(tmp_path, axes):
    np.savez(tmp_path / "pets.npz", images=PICTURES.transpose(axes), labels=LABELS)
    rows = read(tmp_path / "pets.npz")
    np.testing.assert_array_equal(rows.inputs.pixels, PICTURES.transpose(0, 3, 1, 2))
    assert [rows.targets[row] for row in range(12)] == LABELS


def test_a_stack_whose_white_is_unknown_is_refused(tmp_path):
    np.savez(tmp_path / "pets.npz", images=PICTURES.astype(float), labels=LABELS)
    with pytest.raises(UserError, match="pets.npz, image 1 is float64, and its white is unknown"):
        read(tmp_path / "pets.npz")
