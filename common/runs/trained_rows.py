"""A digest of each row that a model was trained on, so that `evaluate` can count those that it meets again."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np

from ..data.dataset import Data, Spec
from ..tasks import Classification, FittedTask
from ..training.checkpoint import load_arrays, save_arrays
from .folder import RunFolder

FILE = "trained_rows.safetensors"
UNKNOWN = 0  # the digest of an input that has no identity


def digest(spec: Spec, task: FittedTask, value: Any, truth: Any) -> int:
    """In a regression the target counts too, since different rows of a table often have the same features."""
    if (identity := spec.identity(value)) is None:
        return UNKNOWN
    numbers = [] if isinstance(task, Classification) else np.ravel(truth).tolist()
    target = "".join((float(number) + 0.0).hex() for number in numbers).encode()
    return int.from_bytes(hashlib.sha256(identity + target).digest()[:8], signed=True)


def save_digests(folder: Path, data: Data) -> None:
    split = data.split
    rows = np.append(split.train, split.validation) if data.spec.has_learnt_validation_rows() else split.train
    digests = (digest(data.spec, data.task, data.rows.inputs[row], data.truth[row]) for row in rows)
    save_arrays(folder / FILE, {"digests": np.unique(np.fromiter(digests, np.int64))})


def count_trained(folder: RunFolder, digests: np.ndarray) -> int | None:
    """None if the folder cannot tell. Format 1 kept no digests."""
    if not (folder.path / FILE).exists() or UNKNOWN in digests:
        return None
    return int(np.isin(digests, load_arrays(folder.path / FILE)[0]["digests"]).sum())
