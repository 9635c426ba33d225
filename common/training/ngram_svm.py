"""Fits an n-gram model as a linear SVM for each class, against the rest. Both text recipes use it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..data.dataset import Data
from ..data.text.ngram_model import BUCKETS, NgramModel, Ngrams, presence
from .batches import in_order_of_length

SHARD = 20_000_000  # characters. More text is fitted a shard at a time and the SVMs are averaged, to bound the memory
TEXTS_AT_ONCE = 128
ABSENT_CLASS_SCORE = -2  # for a class without rows: well outside the margin


@dataclass
class NgramSvm:
    """A fitter. Its models score about 1 for a text of a class, and about -1 for any other."""

    data: Data
    find_ngrams: Callable[[np.ndarray], Ngrams]  # from an encoded batch. Bucket 0 is for padding, and is ignored
    most_ngrams: int = BUCKETS  # the commonest are kept
    least_texts: int = 1  # that an n-gram must occur in
    class_weights: np.ndarray | None = None  # None balances the classes
    naive_bayes: bool = False  # whether to favour the n-grams that tell a class from the rest
    text_length: int | None = None  # in characters, if `encode` cuts the texts

    def fit(self, rows: np.ndarray) -> NgramModel:
        from sklearn.utils.class_weight import compute_sample_weight

        model = self._vocabulary(rows)
        truth = self.data.truth
        fits = np.zeros(len(model.bias), np.float32)
        rows = rows[np.argsort(truth[rows], kind="stable")]  # dealt out in turn, each class is in every shard
        characters = self.data.rows.store.lengths[rows].clip(0, self.text_length).sum()
        shards = min(characters // SHARD + 1, len(rows))
        for index in range(shards):
            shard, features = self._features(model, rows[index::shards])
            labels = truth[shard]
            if self.class_weights is None:
                row_weights = compute_sample_weight("balanced", labels)
            else:
                row_weights = self.class_weights[labels]
            for label in np.unique(labels) if np.ptp(labels) else ():
                weight, bias = self._fit_class(features, labels == label, row_weights)
                model.weight[:, label] += weight
                model.bias[label] += bias
                fits[label] += 1
        model.weight /= fits.clip(1)
        model.bias[:] = np.where(fits, model.bias / fits.clip(1), ABSENT_CLASS_SCORE)
        return model

    def scores(self, model: NgramModel, rows: np.ndarray) -> np.ndarray:
        """(rows, classes), in the order of `rows`."""
        scores = np.zeros((len(rows), len(model.bias)), np.float32)
        for places, ngrams in self._batches(rows):
            scores[places] = model.scores(ngrams)
        return scores

    def _vocabulary(self, rows: np.ndarray) -> NgramModel:
        """A model that has its n-grams and their IDF, and whose weights are still zero."""
        counts = np.zeros(BUCKETS, np.int32)
        for _, ngrams in self._batches(rows):
            np.add.at(counts, presence(np.hstack(ngrams)).indices, np.int32(1))
        counts[0] = 0
        buckets = np.flatnonzero(counts >= self.least_texts)
        buckets = buckets[np.argsort(-counts[buckets], kind="stable")[: self.most_ngrams]]
        idf = np.append(0, 1 + np.log((1 + len(rows)) / (1 + counts[buckets])))
        return NgramModel(
            buckets=buckets.astype(np.int32),
            idf=idf.astype(np.float32),
            weight=np.zeros((len(idf), self.data.task.outputs), np.float32),
            bias=np.zeros(self.data.task.outputs, np.float32),
        )

    def _fit_class(
        self, features: sparse.csr_array, is_member: np.ndarray, row_weights: np.ndarray
    ) -> tuple[np.ndarray, float]:
        """The weight and the bias that tell one class from the rest."""
        from sklearn.svm import LinearSVC

        scale = _naive_bayes_scale(features, is_member) if self.naive_bayes else np.ones(features.shape[1])
        values = features.data * scale[features.indices]
        size = np.sqrt(values @ values / len(is_member)) or 1  # of a row, on average. C is relative to that
        values /= size
        svm = LinearSVC(tol=0.03, dual=True, random_state=self.data.config.seed)
        svm.fit(sparse.csr_array((values, features.indices, features.indptr), features.shape), is_member, row_weights)
        return svm.coef_[0] * scale / size, svm.intercept_[0]

    def _features(self, model: NgramModel, rows: np.ndarray) -> tuple[np.ndarray, sparse.csr_array]:
        """The rows in a new order, and their features in that order."""
        batches = [(rows[places], model.features(ngrams)) for places, ngrams in self._batches(rows)]
        ordered, features = zip(*batches, strict=True)
        return np.concatenate(ordered), sparse.vstack(features, "csr")

    def _batches(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, Ngrams]]:
        """Places in `rows`, and the n-grams of the texts there."""
        store = self.data.rows.store
        for places in in_order_of_length(store.lengths[rows], TEXTS_AT_ONCE):
            yield places, self.find_ngrams(self.data.spec.encode([store.inputs[row] for row in rows[places]]))


def _naive_bayes_scale(features: sparse.csr_array, is_member: np.ndarray) -> np.ndarray:
    """For each n-gram, the root of its log-ratio: how much commoner or rarer it is in the class than outside."""
    in_class = np.repeat(is_member, np.diff(features.indptr))
    inside = np.bincount(features.indices[in_class], minlength=features.shape[1]) + 1
    outside = np.bincount(features.indices[~in_class], minlength=features.shape[1]) + 1
    return np.sqrt(np.abs(np.log(inside / inside.sum() / (outside / outside.sum()))))
