"""Fits an n-gram model: a linear SVM for each class or label, or a ridge regression for each number."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..data.dataset import Data
from ..data.settings import Task
from ..data.text.ngram_model import BUCKETS, NgramModel, Ngrams, presence
from ..tasks.baselines import MARGIN
from .batches import in_order_of_length

SHARD = 20_000_000  # characters. More text is fitted a shard at a time and the models are averaged, to bound the memory
TEXTS_AT_ONCE = 128
FOLDS = 4
COSTS = (0.03, 0.1, 0.3, 1, 3)


@dataclass
class NgramSvm:
    """A fitter. Its models' scores are on about the scale of a network's outputs."""

    data: Data
    find_ngrams: Callable[[np.ndarray], Ngrams]  # from an encoded batch. Bucket 0 is for padding, and is ignored
    most_ngrams: int = BUCKETS  # the commonest are kept
    least_texts: int = 1  # that an n-gram must occur in
    class_weights: np.ndarray | None = None  # None balances the classes. Only the task of classes has weights
    naive_bayes: bool = False  # whether to favour the n-grams that tell an output's high rows from its low ones
    text_length: int | None = None  # in characters, if `encode` cuts the texts
    cost: float = 1  # of an error, against the size of the weights: an SVM's C

    def __post_init__(self) -> None:
        train = self.data.split.train
        self.recurring = 1 - self.data.split.is_new(train, train).mean()  # the share of them that have near-copies
        self.has_one_class = self.data.task.kind == Task.classification  # for each row
        self.scale = MARGIN if self.data.task.classes else 1

    def tune(self) -> NgramModel:
        """Choose the cost on the validation rows, and give that model of the training rows.

        Classes keep their cost, since only the order of their scores matters much. Where texts recur, a low cost would
        forget them, which new validation rows cannot show.
        """
        data = self.data
        split = data.split
        best = None
        if len(split.validation) and not self.has_one_class:
            known = data.task.as_numbers(data.truth[split.train])
            wanted = data.task.as_numbers(data.truth[split.validation])
            least_error = np.inf
            for cost in (each for each in COSTS if each >= self.recurring):
                model = self.fit(split.train, cost)
                scores = self.scores(model, split.validation) / self.scale
                error = np.square(scores.clip(known.min(), known.max()) - wanted).mean()
                if error >= least_error:  # higher costs would be worse still, and slower to fit
                    break
                best = model
                least_error = error
                self.cost = cost
        return best or self.fit(split.train)

    def fit(self, rows: np.ndarray, cost: float | None = None) -> NgramModel:
        model = self._vocabulary(rows)
        truth = self.data.truth
        fits = np.zeros(len(model.bias), np.float32)
        rows = rows[np.lexsort(np.atleast_2d(truth[rows].T))]  # dealt out in turn, each class is in every shard
        characters = self.data.rows.store.lengths[rows].clip(0, self.text_length).sum()
        shards = min(characters // SHARD + 1, len(rows))
        for index in range(shards):
            shard, features = self._features(model, rows[index::shards])
            row_weights = self._row_weights(truth[shard])
            for output, targets in enumerate(self.data.task.as_numbers(truth[shard]).T):
                if np.ptp(targets):
                    weight, bias = self._fit_output(features, targets, row_weights, cost or self.cost)
                    model.weight[:, output] += weight
                    model.bias[output] += bias
                    fits[output] += 1
        model.weight *= self.scale / fits.clip(1)
        # A class or label that no row has, or that all have, scores well outside the margin.
        constant = np.where(self.data.task.as_numbers(truth[rows[:1]])[0] > 0, 2, -2)
        model.bias[:] = self.scale * np.where(fits, model.bias / fits.clip(1), constant)
        return model

    def scores(self, model: NgramModel, rows: np.ndarray) -> np.ndarray:
        """(rows, outputs), in the order of `rows`."""
        scores = np.zeros((len(rows), len(model.bias)), np.float32)
        for places, ngrams in self._batches(rows):
            scores[places] = model.scores(ngrams)
        return scores

    def held_out_scores(self, rows: np.ndarray) -> np.ndarray | None:
        """Each row's scores from a model of the other folds, or None if the rows are too closely related for folds."""
        folds = np.unique(self.data.split.relations.take(rows).dependent_groups(), return_inverse=True)[1] % FOLDS
        if np.bincount(folds).max() > len(rows) / 2:
            return None
        scores = np.zeros((len(rows), self.data.task.outputs), np.float32)
        for fold in np.unique(folds):
            scores[folds == fold] = self.scores(self.fit(rows[folds != fold]), rows[folds == fold])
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

    def _row_weights(self, truth: np.ndarray) -> np.ndarray | None:
        from sklearn.utils.class_weight import compute_sample_weight

        if not self.has_one_class:
            return None
        return compute_sample_weight("balanced", truth) if self.class_weights is None else self.class_weights[truth]

    def _fit_output(
        self, features: sparse.csr_array, targets: np.ndarray, row_weights: np.ndarray | None, cost: float
    ) -> tuple[np.ndarray, float]:
        """The weight and the bias for one number, or for one class against the rest."""
        from sklearn.linear_model import Ridge
        from sklearn.svm import LinearSVC

        scale = _naive_bayes_scale(features, targets > 0) if self.naive_bayes else np.ones(features.shape[1])
        values = features.data * scale[features.indices]
        size = np.sqrt(values @ values / len(targets)) or 1  # of a row, on average. The cost is relative to that
        values /= size
        svm = LinearSVC(C=cost, tol=0.03, dual=True, random_state=self.data.config.seed)
        model = svm if self.data.task.classes else Ridge(0.5 / cost)
        model.fit(sparse.csr_array((values, features.indices, features.indptr), features.shape), targets, row_weights)
        return model.coef_.ravel() * scale / size, np.ravel(model.intercept_)[0]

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
