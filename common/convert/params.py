"""Reads every version of MXNet's .params file: a list of arrays, and then their names."""

import math
import re
import struct
from itertools import product
from pathlib import Path

import numpy as np

from ..errors import UserError, require

LIST_MAGIC = 0x112
VERSION_1 = 0xF993FAC8
VERSION_2 = 0xF993FAC9
VERSION_3 = 0xF993FACA
DTYPES = dict(enumerate(["<f4", "<f8", "<f2", "u1", "<i4", "i1", "<i8", "?"]))
MAX_AXES = 32
GATES = ["", "_i", "_f", "_c", "_r", "_z", "_o"]  # a plain RNN's, an LSTM's i f c o and a GRU's r z o, each in order

HOW_TO_EXPORT = (
    "Gluon's save_parameters writes the weights without the network. To get the symbol, build the network where MXNet "
    'is installed and run: net.load_parameters(FILE); net.hybridize(); net(batch); net.export("model"). '
    "Then convert model-symbol.json and model-0000.params."
)


class _Cursor:
    """Hands out a file's bytes in order, and never more than there are."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.rest = memoryview(path.read_bytes())

    def damaged(self, cause: str) -> UserError:
        return UserError(f"{self.path} is cut short or damaged: {cause}. Copy or download it again.")

    def take(self, size: int) -> memoryview:
        if size > len(self.rest):
            raise self.damaged("it ends before its contents do")
        taken = self.rest[:size]
        self.rest = self.rest[size:]
        return taken

    def number(self, code: str) -> int:
        return struct.unpack(f"<{code}", self.take(struct.calcsize(f"<{code}")))[0]


def is_params_file(start: bytes) -> bool:
    return start[:8] == struct.pack("<Q", LIST_MAGIC)


def read_params(path: Path) -> dict[str, np.ndarray]:
    """The arrays by their saved names, with any `arg:` or `aux:`."""
    file = _Cursor(path)
    require(
        is_params_file(bytes(file.rest[:8])),
        f"{path} is not an MXNet .params file. Give the symbol's JSON first and the weights second.",
    )
    file.take(16)
    arrays = [_array(file) for _ in range(file.number("Q"))]
    name_count = file.number("Q")
    require(name_count or not arrays, f"{path} holds arrays without names, so it is not a model's weights.")
    if name_count != len(arrays):
        raise file.damaged("it does not have one name for each array")
    names = [bytes(file.take(file.number("Q"))).decode(errors="replace") for _ in arrays]
    if len(file.rest) or len(set(names)) < len(names):
        raise file.damaged("its list of names is wrong")
    return {name: array for name, array in zip(names, arrays, strict=True) if array is not None}


def packed_gates(name: str, arrays: dict[str, np.ndarray]) -> np.ndarray | None:
    """The array of this name, if mx.rnn.save_rnn_checkpoint split it into one array for each gate."""
    if name.endswith("parameters"):  # of a fused cell
        prefix = name.removesuffix("parameters")
        order = product(["weight", "bias"], range(len(arrays)), "lr", ["i2h", "h2h"], GATES)
        keys = (f"{prefix}{direction}{layer}_{side}{gate}_{kind}" for kind, layer, direction, side, gate in order)
        parts = [arrays[key].ravel() for key in keys if key in arrays]
    else:
        keys = (re.sub("(?<=[ih]2h)(?=_(weight|bias)$)", gate, name) for gate in GATES)
        parts = [np.atleast_1d(arrays[key]) for key in keys if key in arrays]
    return np.concatenate(parts) if len({part.shape[1:] for part in parts}) == 1 else None


def _array(file: _Cursor) -> np.ndarray | None:
    """None for an array that was never given a value."""
    magic = file.number("I")
    if magic in (VERSION_2, VERSION_3):
        require(
            file.number("i") == 0,
            f"{file.path} is damaged, or holds a sparse array. In MXNet, save each array as array.tostype('default').",
        )
    has_magic = magic in (VERSION_1, VERSION_2, VERSION_3)
    axes = file.number("i") if has_magic else magic  # the oldest arrays start with their number of axes
    if axes == (-1 if magic == VERSION_3 else 0):
        return None
    if not 0 <= axes <= MAX_AXES:
        raise file.damaged(f"an array has {axes:,} axes")
    shape = [file.number("q" if has_magic else "I") for _ in range(axes)]
    if any(size < 1 for size in shape):
        raise file.damaged("an array has an empty axis")
    file.take(8)  # the device that it was on
    code = file.number("i")
    if code not in DTYPES:
        raise file.damaged(f"an array has the unknown type {code}")
    dtype = np.dtype(DTYPES[code])
    return np.frombuffer(file.take(math.prod(shape) * dtype.itemsize), dtype).reshape(shape)
