"""A linear model on the TF-IDF of hashed n-grams. Each text recipe says for itself what its n-grams are."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

BUCKETS = 2**22  # an n-gram is hashed to a number below this

# A batch's n-grams: a (batch, n-grams) array of buckets for each kind, such as words. A row may repeat a bucket.
Ngrams = list[np.ndarray]


@dataclass
class NgramModel:
    """Row 0 of `idf` and of `weight` stands for all n-grams that the model lacks, and is zero."""

    buckets: np.ndarray  # of the n-grams in rows 1 and on
    idf: np.ndarray  # inverse document frequency: rare n-grams count for more
    weight: np.ndarray  # (rows, outputs)
    bias: np.ndarray

    def arrays(self) -> dict[str, np.ndarray]:
        """Under names that can stand beside those of a network's weights."""
        return {f"ngrams.{field.name}": getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_arrays(cls, saved: dict[str, np.ndarray]) -> Self | None:
        """The inverse of `arrays`, or None if no model is among these."""
        if "ngrams.weight" not in saved:
            return None
        return cls(**{field.name: saved[f"ngrams.{field.name}"] for field in fields(cls)})

    @cached_property
    def row_of(self) -> np.ndarray:
        """For each bucket, its row."""
        table = np.zeros(BUCKETS, np.int32)
        table[self.buckets] = 1 + np.arange(len(self.buckets))
        return table

    def features(self, kinds: Iterable[sparse.csr_array]) -> sparse.csr_array:
        """(batch, rows): the IDF of each n-gram that a text has, from each kind's `presence`. A kind has length 1."""
        parts = []
        for present in kinds:
            rows = self.row_of[present.indices]
            starts = present.indptr
            lengths = np.sqrt(np.add.reduceat(self.idf[rows] ** 2, starts[:-1])).clip(1e-12)
            values = self.idf[rows] / np.repeat(lengths, np.diff(starts))
            parts.append(sparse.csr_array((values, rows, starts.copy()), (len(lengths), len(self.idf))))
            parts[-1].eliminate_zeros()
        return sum(parts[1:], parts[0])

    def scores(self, ngrams: Ngrams) -> np.ndarray:
        """(batch, outputs)."""
        return self.features(map(presence, ngrams)) @ self.weight + self.bias


def presence(buckets: np.ndarray) -> sparse.csr_array:
    """(batch, BUCKETS): whether each text has each n-gram of one kind."""
    buckets = np.sort(buckets.astype(np.int32))
    is_first = np.diff(buckets, prepend=-1) != 0
    starts = np.append(0, is_first.sum(1).cumsum()).astype(np.int32)
    return sparse.csr_array((np.ones(starts[-1], bool), buckets[is_first], starts), (len(buckets), BUCKETS))
