"""A network's outputs for any number of inputs. The test scores and `predict` both come through here."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from ..data.spec import Spec, as_tuple
from ..errors import require
from .batches import in_order_of_length

MOST_ROWS = 10_000  # in one batch, whatever train.batch_size is
TEXTS_SORTED = 4096  # at a time, by length
CHARACTERS_SORTED = 500_000  # about the most in those, so that progress shows where texts are long


@dataclass
class Predictor:
    forward: Callable[..., np.ndarray]  # from an encoded batch, without dropout or gradients
    spec: Spec
    width: int  # of a row of outputs
    batch_size: int

    def outputs(self, inputs: Iterable[Any]) -> np.ndarray:
        """(inputs, width), in order."""
        parts = [self._chunk_outputs(chunk) for chunk in self.chunks(inputs, lambda value: value)]
        return np.concatenate(parts) if parts else np.empty((0, self.width), np.float32)

    def chunks(self, items: Iterable[Any], value_of: Callable[[Any], Any]) -> Iterator[list[Any]]:
        """As many items at a time as are worth holding in memory."""
        items = iter(items)
        for first in items:
            size = TEXTS_SORTED if isinstance(value_of(first), str) else min(self.batch_size, MOST_ROWS)
            chunk = [first]
            characters = 0
            for item in islice(items, size - 1):
                chunk.append(item)
                characters += len(text) if isinstance(text := value_of(item), str) else 0
                if characters > CHARACTERS_SORTED:
                    break
            yield chunk

    def _chunk_outputs(self, inputs: list[Any]) -> np.ndarray:
        if not isinstance(inputs[0], str):
            return self._batch_outputs(inputs)
        lengths = np.array([len(text) for text in inputs])
        batches = in_order_of_length(lengths, self.batch_size, self.spec.widths(inputs))
        outputs = np.concatenate([self._batch_outputs([inputs[place] for place in batch]) for batch in batches])
        return outputs[np.argsort(np.concatenate(batches))]

    def _batch_outputs(self, inputs: list[Any]) -> np.ndarray:
        first, *others = as_tuple(self.spec.encode(inputs))
        views = self.spec.views(first)
        outputs = np.mean([self.forward(np.ascontiguousarray(view), *others) for view in views], axis=0)
        require(
            outputs.shape == (len(inputs), self.width),
            f"The network gives {outputs.shape} for a batch of {len(inputs)}, and the task needs "
            f"{(len(inputs), self.width)}. Give its last layer the `outputs` that `build` is called with.",
        )
        return self.spec.decode(outputs)
