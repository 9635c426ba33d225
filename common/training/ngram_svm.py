"""Fits an n-gram model: a linear SVM for each class or label, or a ridge regression for each number."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import sparse

from ..data.dataset import Data
from ..data.settings import Task
from ..data.text.alphabet import commonest
from ..data.text.ngram_model import BUCKETS, NgramModel, Ngrams, presence
from ..progress import with_progress
from ..tasks.baselines import MARGIN
from ..tasks.linear_fit import fit_outputs, unfitted_biases
from .batches import in_order_of_length

SHARD = 20_000_000  # characters. More text is fitted a shard at a time and the models are averaged, to bound the memory
TEXTS_AT_ONCE = 128
FOLDS = 4
COSTS = (0.03, 0.1, 0.3, 1, 3)
HALF_TRUSTED = 100  # the rows of a class at which its naive Bayes ratios have half their effect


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
    small_classes: bool = False  # if so, rare n-grams are favoured less, and each class weighs as much as all the rest

    def __post_init__(self) -> None:
        train = self.data.split.train
        self.recurring = 1 - self.data.split.is_new(train, train).mean()  # the share of them that have near-copies
        self.has_one_class = self.data.task.kind == Task.classification  # for each row
        # What helps a small class against its rivals only hides a rare label, which must pass a threshold of its own.
        self.small_classes &= self.has_one_class
        self.half_trusted = HALF_TRUSTED if self.has_one_class else 0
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
        truth = self.data.truth
        rows = rows[np.lexsort(np.atleast_2d(truth[rows].T))]  # dealt out in turn, each class is in every shard
        characters = self.data.rows.store.lengths[rows].clip(0, self.text_length).sum()
        shards = min(characters // SHARD + 1, len(rows))
        batches_of = lru_cache(1)(lambda shard: list(self._batches(rows[shard::shards])))  # so a lone one is read once
        counted = with_progress(range(shards), shards, "counting n-grams")
        model, reliability = self._vocabulary((kinds for shard in counted for _, kinds in batches_of(shard)), len(rows))
        fits = np.zeros_like(model.bias)
        for shard in with_progress(range(shards), shards, "parts of the texts"):
            ordered = rows[shard::shards][np.concatenate([places for places, _ in batches_of(shard)])]
            features = sparse.vstack([model.features(kinds) for _, kinds in batches_of(shard)], "csr")
            for output, weight, bias in fit_outputs(
                self.data,
                ordered,
                features,
                title="n-grams",
                cost=cost or self.cost,
                row_weights=self._row_weights(truth[ordered]),
                class_weight="balanced" if self.small_classes else None,
                scale_for=_naive_bayes(features, reliability, self.half_trusted) if self.naive_bayes else None,
            ):
                model.weight[:, output] += weight
                model.bias[output] += bias
                fits[output] += 1
        model.weight *= self.scale / fits.clip(1)
        model.bias[:] = self.scale * np.where(fits, model.bias / fits.clip(1), unfitted_biases(self.data, rows))
        return model

    def scores(self, model: NgramModel, rows: np.ndarray) -> np.ndarray:
        """(rows, outputs), in the order of `rows`."""
        scores = np.zeros((len(rows), len(model.bias)), np.float32)
        for places, kinds in self._batches(rows):
            scores[places] = model.features(kinds) @ model.weight + model.bias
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

    def _vocabulary(self, batches: Iterator[list[sparse.csr_array]], texts: int) -> tuple[NgramModel, np.ndarray]:
        """A model whose weights are still zero, and how reliable each of its n-grams is.

        That is the share of its kind's occurrences that are of n-grams in several texts, as in Good-Turing estimates.
        """
        counts: dict[int, np.ndarray] = defaultdict(lambda: np.zeros(BUCKETS, np.int32))  # for each kind
        for kinds in batches:
            for kind, present in enumerate(kinds):
                np.add.at(counts[kind], present.indices, np.int32(1))
        kept = []
        for each in counts.values():
            # For a small class, even a word seen once is evidence, unless such words are the rule, as in Chinese.
            least = 1 if self.small_classes and np.sum(each == 1) < each.sum() / 2 else self.least_texts
            # Each kind has its share, or common runs of characters would crowd out the rare words that mark a class.
            kept.append(commonest(each, least, self.most_ngrams // len(counts)))
        buckets = np.setdiff1d(np.concatenate(kept), 0)
        found = np.array([each[buckets] for each in counts.values()])
        recurring = found.sum(1, where=found > 1) / found.sum(1).clip(1)
        idf = np.append(0, 1 + np.log((1 + texts) / (1 + found.sum(0))))
        model = NgramModel(
            buckets=buckets.astype(np.int32),
            idf=(np.sqrt(idf) if self.small_classes else idf).astype(np.float32),
            weight=np.zeros((len(idf), self.data.task.outputs), np.float32),
            bias=np.zeros(self.data.task.outputs, np.float32),
        )
        return model, np.append(0, recurring @ found / found.sum(0))

    def _row_weights(self, truth: np.ndarray) -> np.ndarray | None:
        from sklearn.utils.class_weight import compute_sample_weight

        if self.small_classes or not self.has_one_class:
            return None
        return compute_sample_weight("balanced", truth) if self.class_weights is None else self.class_weights[truth]

    def _batches(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, list[sparse.csr_array]]]:
        """Places in `rows`, and the `presence` of each kind of n-gram in the texts there."""
        store = self.data.rows.store
        batches = in_order_of_length(store.lengths[rows], TEXTS_AT_ONCE)
        for places in with_progress(batches, len(batches), "finding n-grams"):
            encoded = self.data.spec.encode([store.inputs[row] for row in rows[places]])
            yield places, list(map(presence, self.find_ngrams(encoded)))


def _naive_bayes(
    features: sparse.csr_array, reliability: np.ndarray, half_trusted: int
) -> Callable[[np.ndarray], np.ndarray]:
    """From an output's targets to a factor for each n-gram: its reliability, times the root of its log-ratio.

    That is how much commoner or rarer it is in the class than outside. In a small class it is mostly chance, and fades.
    """
    total = np.bincount(features.indices, minlength=features.shape[1])

    def scale_for(targets: np.ndarray) -> np.ndarray:
        members = features[targets > 0]
        inside = np.bincount(members.indices, minlength=len(total)) + 1
        outside = total - inside + 2
        trust = members.shape[0] / max(members.shape[0] + half_trusted, 1)
        return reliability * np.abs(np.log(inside / inside.sum() / (outside / outside.sum()))) ** (trust / 2)

    return scale_for
