"""Hashes of the rows that a model learnt from, by which `evaluate` and --init know them and their near-copies.

The file has a digest of each `trained` and each `validated` row. From format 3 it also has a memory of near-copies for
this run and for each run that it started from, in arrays named `memory.NUMBER.NAME`, and their count in `memories`.
Where rows can share an item, as pairs share images, `shared` has a hash of each learnt item.
For classes of a table, `whole` has a hash of each learnt row's cells in all of `columns`. Many rows can have the same
few features, and a class does not tell them apart as a target does.
"""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np

from ..data.dataset import Data
from ..data.relations import NO_LINK
from ..data.rows import Rows
from ..data.spec import Spec
from ..progress import with_progress
from ..tasks import FittedTask
from ..training.checkpoint import load_arrays, save_arrays
from .folder import RunFolder

FILE = "trained_rows.safetensors"
UNKNOWN = 0  # the digest of an input that has no identity


def learnt_rows(data: Data) -> np.ndarray:
    """The rows that this run's model learns from."""
    split = data.split
    return np.union1d(split.train, split.all_validation) if data.spec.has_learnt_validation_rows() else split.train


def save_digests(folder: Path, data: Data, earlier: RunFolder | None) -> None:
    """They include those of the run that --init named. What that run cannot tell, this one cannot either."""
    empty = np.empty(0, np.int64)
    saved = read_digests(earlier) if earlier else {"trained": empty, "validated": empty, "memories": np.zeros(1, int)}
    if not saved:
        return
    rows = data.rows
    learnt = learnt_rows(data)
    for use, chosen in (("trained", learnt), ("validated", np.setdiff1d(data.split.all_validation, learnt))):
        saved[use] = np.union1d(saved[use], digests_of(data.spec, data.task, rows.inputs, data.truth, chosen))
    items = np.unique(rows.store.items_of(learnt)[rows.relations.copies[learnt] != NO_LINK])  # without references
    if rows.store.items is not None:
        saved["shared"] = np.union1d(saved.get("shared", empty), _hashes_of(rows.store.keys[items]))
    if data.task.classes and (whole := rows.store.search.whole_rows()):
        saved |= {"columns": whole.columns, "whole": np.unique(whole.hashes[learnt])}
    if "memories" in saved and data.config.data.near_copies:
        memory = rows.store.search.memory(items)
        saved |= {f"memory.{saved['memories'][0]}.{name}": array for name, array in memory.items()}
        saved["memories"] = saved["memories"] + 1
    save_arrays(folder / FILE, saved)


def read_digests(folder: RunFolder) -> dict[str, np.ndarray]:
    """The file's arrays; or nothing, if the folder cannot tell even exact repeats. Format 1 kept none."""
    if not (folder.path / FILE).exists():
        return {}
    saved = load_arrays(folder.path / FILE)[0]
    return {} if UNKNOWN in saved["trained"] or UNKNOWN in saved["validated"] else saved


def known_rows(
    folder: RunFolder, rows: Rows, spec: Spec, task: FittedTask, truth: np.ndarray
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """For every row, whether that run learnt from this very row, and whether from it or a near-copy.

    Each is None if the run cannot tell.
    """
    saved = read_digests(folder)
    store = rows.store
    usable = np.setdiff1d(np.arange(len(rows.given)), list(rows.unusable))
    if not saved or UNKNOWN in (digests := digests_of(spec, task, rows.inputs, truth, usable)):
        return None, None
    is_same = np.zeros(len(rows.given), bool)
    is_same[usable] = np.isin(digests, saved["trained"])
    if "whole" in saved and (whole := store.search.whole_rows()) and np.array_equal(whole.columns, saved["columns"]):
        is_same &= np.isin(whole.hashes, saved["whole"])
    if "memories" not in saved:
        return is_same, None

    known_items = np.zeros(len(store.keys), bool)
    if "shared" in saved:
        known_items |= np.isin(_hashes_of(store.keys), saved["shared"])
    for number in range(saved["memories"][0] if rows.examples.query.settings.near_copies else 0):
        prefix = f"memory.{number}."
        memory = {name.removeprefix(prefix): array for name, array in saved.items() if name.startswith(prefix)}
        known_items |= store.search.recognised(memory)
    items = store.items_of(np.arange(len(is_same)))
    return is_same, is_same | (known_items[items] & (rows.relations.copies != NO_LINK)).any(axis=1)


def digests_of(spec: Spec, task: FittedTask, inputs: Any, truth: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """A hash of each row. In a regression the target counts too, since rows of a table often have the same features."""
    digests = np.full(len(rows), UNKNOWN, np.int64)
    for place, row in enumerate(with_progress(rows, len(rows), "hashing rows")):
        if (identity := spec.identity(inputs[row])) is not None:
            numbers = [] if task.classes else np.ravel(truth[row]).tolist()
            digests[place] = _hash(identity + "".join((float(number) + 0.0).hex() for number in numbers).encode())
    return digests


def _hashes_of(keys: np.ndarray) -> np.ndarray:
    return np.fromiter((_hash(bytes(key)) for key in keys), np.int64)


def _hash(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:8], signed=True)
