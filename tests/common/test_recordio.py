"""RecordIO files, against those that MXNet itself writes."""

import io
import struct
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from trainbook import UserError
from trainbook.common.data.draws import Subset
from trainbook.common.data.image.pictures import PictureSpec
from trainbook.common.data.image.recordio import MAGIC, read_records
from trainbook.common.data.settings import PictureSettings

from .pictures import examples_in
from .pictures import rows_in as read

IMAGES = np.random.default_rng(0).integers(256, size=(12, 6, 8, 3), dtype=np.uint8)


def png(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return file.getvalue()


def write_rec(path, labels, contents):
    """Without MXNet, for contents that do not hold the magic number."""
    records = [struct.pack("<IfQQ", 0, label, 0, 0) + content for label, content in zip(labels, contents, strict=True)]
    path.write_bytes(b"".join(MAGIC + struct.pack("<I", len(each)) + each + bytes(-len(each) % 4) for each in records))
    return path


def test_records_that_contain_the_magic_number(mx, tmp_path):
    contents = [
        MAGIC,
        MAGIC + MAGIC,
        b"abcd" + MAGIC + b"e",
        b"a" + MAGIC + b"bcd" + MAGIC + b"wxyz" + MAGIC,
        b"",
        b"xyz",
    ]
    writer = mx.recordio.MXRecordIO(str(tmp_path / "a.rec"), "w")
    for label, content in enumerate(contents):
        writer.write(mx.recordio.pack(mx.recordio.IRHeader(0, label, 0xCED7230A, 0), content))
    writer.close()
    found = [(labels, record.read_bytes()) for record, labels in read_records(tmp_path / "a.rec")]
    assert found == [((label,), content) for label, content in enumerate(contents)]


def test_what_mxnet_packed_with_an_index_without_one_and_with_a_part_of_one(mx, tmp_path):
    path, index = tmp_path / "a.rec", tmp_path / "a.idx"
    writer = mx.recordio.MXIndexedRecordIO(str(index), str(path), "w")
    for row, image in enumerate(IMAGES):
        header = mx.recordio.IRHeader(0, [row % 3] if row % 2 else row % 3, row, 0)  # a label may be a list of one
        writer.write_idx(100 - row, mx.recordio.pack_img(header, image[:, :, ::-1], quality=3, img_fmt=".png"))
    writer.close()
    lines = index.read_text().splitlines(keepends=True)
    for listed, count in ((lines, 12), (lines[:7], 7), (None, 12)):
        index.write_text("".join(listed)) if listed else index.unlink()
        rows = read(path)
        assert np.array_equal(
            [rows.inputs[row] for row in range(len(rows.names))], IMAGES[:count].transpose(0, 3, 1, 2)
        )
    index.write_text("0\t4\n")
    with pytest.raises(UserError, match="does not match a.rec"):
        read(path)


def test_a_folder_of_them_is_a_split_and_can_be_predicted(tmp_path):
    write_rec(tmp_path / "pets_train.rec", [0, 10, 2, 0, 10, 2, 0, 10], map(png, IMAGES[:8]))
    held_out = write_rec(tmp_path / "pets_test.rec", [10, 0, 2, 2], map(png, IMAGES[8:]))
    rows = read(tmp_path)
    assert rows.given.tolist() == [Subset.train if row < 8 else Subset.test for row in range(12)]
    assert [rows.targets.spellings[code] for code in rows.targets.spelled[8:]] == ["10", "0", "2", "2"]
    new = examples_in(held_out, task=None)
    assert list(new.names) == list(rows.names)[8:] == [f"pets_test.rec:{row}" for row in range(4)]
    inputs = PictureSpec(size=[6, 8]).stream(new, SimpleNamespace(data=PictureSettings()))
    assert np.array_equal(list(inputs), IMAGES[8:].transpose(0, 3, 1, 2))


def test_refusals(tmp_path):
    path, images = tmp_path / "a.rec", [png(image) for image in IMAGES[:4]]
    with pytest.raises(UserError, match=r"a\.rec:1 has the label 0\.5"):
        read(write_rec(path, [0, 0.5, 1, 1], images))
    with pytest.raises(UserError, match=r"a\.rec:3 "):
        read(write_rec(path, [0, 0, 1, 1], [*images[:3], b"no image"]))
    whole = write_rec(path, [0, 0, 1, 1], images).read_bytes()
    several = whole[:8] + struct.pack("<I", 2) + whole[12:]
    for content, message in [
        (whole[:-9], "cut short"),
        (images[0], "not RecordIO"),
        (b"", "empty"),
        (several, "2 labels"),
    ]:
        path.write_bytes(content)
        with pytest.raises(UserError, match=message):
            read(path)
