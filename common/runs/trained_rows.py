"""A digest of each row that a model was trained on, so that `evaluate` and --init know one that they meet again."""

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


def digests_of(spec: Spec, task: FittedTask, inputs: Any, truth: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.fromiter((digest(spec, task, inputs[row], truth[row]) for row in rows), np.int64)


def save_digests(folder: Path, data: Data, earlier: RunFolder | None) -> None:
    """They include those of the run that --init named. If that has none, nothing can be told of this run either."""
    saved = read_digests(earlier) if earlier else {"trained": np.empty(0, np.int64), "validated": np.empty(0, np.int64)}
    if saved:
        validation = "trained" if data.spec.has_learnt_validation_rows() else "validated"
        for use, rows in (("trained", data.split.train), (validation, data.split.validation)):
            saved[use] = np.union1d(saved[use], digests_of(data.spec, data.task, data.rows.inputs, data.truth, rows))
        save_arrays(folder / FILE, saved)


def read_digests(folder: RunFolder) -> dict[str, np.ndarray]:
    """Those of the `trained` and the `validated` rows; or nothing, if the folder cannot tell. Format 1 kept none."""
    saved = load_arrays(folder.path / FILE)[0] if (folder.path / FILE).exists() else {}
    return {} if any(UNKNOWN in digests for digests in saved.values()) else saved


def count_trained(folder: RunFolder, digests: np.ndarray) -> int | None:
    saved = read_digests(folder)
    return int(np.isin(digests, saved["trained"]).sum()) if saved and UNKNOWN not in digests else None
