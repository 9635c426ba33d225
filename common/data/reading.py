"""From a source to checked rows, for training and for `evaluate`."""

from pathlib import Path
from typing import Any

import numpy as np

from ..console import listing
from ..errors import require
from .examples import list_examples
from .listing import Query
from .rows import Rows, find_relations
from .settings import Task
from .spec import Spec


def read_training_rows(spec: type[Spec], config: Any, task: Task, data: Path, test_data: Path | None) -> Rows:
    query = Query(config.data, task, is_training_set=True)
    return _read(spec, None, config, query, data, test_data)


def read_new_rows(spec: Spec, config: Any, task: Task, classes: list[str], source: Path) -> Rows:
    """Labelled rows in the form that a trained model takes. Those of any sets in a folder are all read."""
    query = Query(config.data, task, trained=spec.columns, classes=classes)
    return _read(type(spec), spec, config, query, source, None)


def _read(spec: type[Spec], trained: Spec | None, config: Any, query: Query, data: Path, test: Path | None) -> Rows:
    examples = list_examples(data, test, spec.inputs(config, trained), query)
    store = spec.store(examples, config, trained)
    unusable = dict(store.unusable)
    if isinstance(examples.targets, np.ndarray):
        unusable |= dict.fromkeys(np.nonzero(np.isnan(examples.targets))[0].tolist(), "no target")
    unusable |= examples.stop_or_skip()
    require(len(unusable) < len(examples), f"No row can be used: {listing(dict.fromkeys(unusable.values()), 3)}")
    return Rows(examples=examples, store=store, unusable=unusable, relations=find_relations(examples, store, unusable))
