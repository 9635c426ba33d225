"""MXNet's RecordIO files of labelled images, as im2rec and `mx.recordio.pack_img` write them. It needs no MXNet."""

import struct
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from ...console import say
from ...errors import UserError, require
from ...progress import with_progress
from ..listing import Listing, Query

MAGIC = struct.pack("<I", 0xCED7230A)  # it starts every record. One that contains it is cut into parts there
WHOLE, FIRST, MIDDLE, LAST = range(4)  # which part
LENGTH_BITS = 29
HEADER = struct.Struct("<IfQQ")  # how many labels follow (0: it is the next field), the label, and two ids


@dataclass(frozen=True, slots=True)
class Record:
    """An image inside a .rec file. It stands where an image's path would."""

    file: Path
    number: int  # its place in the file, from 0
    offset: int

    def __str__(self) -> str:
        return f"{self.file}:{self.number}"

    def read_bytes(self) -> bytes:
        with self.file.open("rb") as file:
            file.seek(self.offset)
            return _unpack(_next_record(file), self)[1]


ImageFile = Path | Record


def list_records(path: Path, query: Query) -> Listing:
    records = read_records(path)
    names = [f"{path.name}:{record.number}" for record, _ in records]
    classes = [class_of(record, labels) for record, labels in records] if query.task else []
    return Listing.of(path, [(record,) for record, _ in records], names, classes)


def read_records(path: Path) -> list[tuple[Record, tuple[float, ...]]]:
    """Each record, with its labels. If a .idx file lies beside it, only those that it lists."""
    found: list[tuple[Record, tuple[float, ...]]] = []
    with path.open("rb") as file:
        for _ in with_progress(iter(lambda: file.peek(1), b""), None, f"Listing {path.name}"):
            record = Record(path, len(found), file.tell())
            found.append((record, _unpack(_next_record(file), record)[0]))
    require(found, f"{path} is empty.")
    index = path.with_suffix(".idx")
    if not index.exists():
        return found
    offsets = {line.rpartition(b"\t")[2].strip() for line in index.read_bytes().splitlines() if line.strip()}
    listed = [each for each in found if b"%d" % each[0].offset in offsets]
    require(
        listed and len(listed) == len(offsets),
        f"{index} does not match {path.name}. One of them is cut short, or they are from different packings. "
        "If the .rec file is whole, delete the .idx file.",
    )
    if len(listed) < len(found):
        say(f"{index} lists {len(listed):,} of the {len(found):,} records of {path.name}, so only those are read.")
    return listed


def class_of(record: Record, labels: tuple[float, ...]) -> str:
    require(
        len(labels) == 1,
        f"{record} has {len(labels):,} labels, as for detection or several tasks. A classifier needs one class each.",
    )
    require(
        labels[0] >= 0 and labels[0].is_integer(),
        f"{record} has the label {labels[0]:g}. A class must be a whole number from 0.",
    )
    return str(int(labels[0]))


def _next_record(file: BinaryIO) -> bytes:
    start = file.tell()
    parts = list[bytes]()
    while True:
        header = file.read(8)
        part, length = divmod(int.from_bytes(header[4:], "little"), 1 << LENGTH_BITS)
        if len(header) < 8 or header[:4] != MAGIC or part not in ((MIDDLE, LAST) if parts else (WHOLE, FIRST)):
            raise UserError(f"{file.name} is damaged, cut short or not RecordIO: it has no record at byte {start:,}.")
        parts.append(file.read(length))
        require(len(parts[-1]) == length, f"{file.name} is cut short, in the record at byte {start:,}.")
        file.read(-length % 4)  # padding
        if part in (WHOLE, LAST):
            return MAGIC.join(parts)


def _unpack(content: bytes, record: Record) -> tuple[tuple[float, ...], bytes]:
    """A record's labels, and its image file."""
    try:
        count, label, _, _ = HEADER.unpack_from(content)
        labels = struct.unpack_from(f"<{count}f", content, HEADER.size)
    except struct.error:
        raise UserError(f"{record} is not a labelled image, as im2rec and mx.recordio.pack_img write them.") from None
    return labels or (label,), content[HEADER.size + 4 * count :]
