"""After the loop: fit the n-gram model as a linear SVM, and choose how to mix its scores with the network's logits."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import log_softmax

from trainbook.common.console import say
from trainbook.common.data.dataset import Data
from trainbook.common.tasks import Classification
from trainbook.common.training.backends import framework
from trainbook.common.training.batches import within_memory
from trainbook.common.training.inference import Predictor
from trainbook.common.training.run import Run

from .data import FIRST_CHARACTER, TextSpec
from .ngrams import BUCKETS, GAP, NgramModel, find_ngrams, kind_of

SHARD = 20_000_000  # characters. More text is fitted a shard at a time and the SVMs are averaged, to bound the memory
TEXTS_AT_ONCE = 128
# The weights of the SVM's scores, of the network's logits, and of the log of each class's share of the rows.
USUAL_MIX, MIX_SPREAD = np.array([3, 0.3, 0]), np.array([3, 0.3, 0.3])
LEAST_GAIN = 2  # in the validation rows' total loss. A network that gains less may do so by chance, and is left out


def add_ngrams(build: Callable[[TextSpec, int], Any], data: Data, run: Run) -> None:
    """Puts the fitted model in the spec, where `build` finds it. A network without `ngrams` has no use for one."""
    config, split, classes = data.config, data.split, data.task.outputs
    if not (config.model.ngrams and isinstance(data.task, Classification) and run.processes.is_main):
        return
    backend = framework(config.backend)
    network = backend.on_device(partial(build, data.spec, classes), config.device)
    if not hasattr(network, "ngrams"):
        return
    say("Fitting the n-gram model.")
    mix, offsets = USUAL_MIX, data.task.logit_offsets  # the offsets are 0, unless train.balance is set
    log_shares = np.log(np.bincount(data.truth[split.train], minlength=classes).clip(1) / len(split.train))
    if len(split.validation):
        rows, model = by_length(data, split.validation), fit_ngrams(data, split.train)
        scores = np.concatenate([model.scores(codes) for codes in encoded(data, rows)])
        backend.set_weights(network, run.best_weights)
        predictor = Predictor(partial(backend.infer, network), data.spec, classes, config.train.batch_size)
        logits = predictor.outputs(data.rows.inputs[row] for row in rows) + offsets
        parts = np.stack(np.broadcast_arrays(scores, logits, log_shares), axis=2)
        mix = choose_mix(parts, data.truth[rows])
        run.final_validation = data.task.validate(parts @ mix - offsets, data.truth[rows])  # a sweep ranks by this
        accuracies = (np.mean(each.argmax(1) == data.truth[rows]) for each in (logits, scores, parts @ mix))
        say("Validation accuracy: convolution {:.4f}, n-grams {:.4f}, together {:.4f}.".format(*accuracies))
    svm_weight, cnn_weight, share_weight = mix
    if not cnn_weight:
        say("The convolution adds nothing to the n-grams here, so they predict alone.")

    # The validation rows have made their choices, so the model that is kept learns from them too.
    model = fit_ngrams(data, np.append(split.train, split.validation))
    model.weight *= svm_weight
    model.bias[:] = svm_weight * model.bias + share_weight * log_shares
    model.bias += (cnn_weight - 1) * offsets  # the task will add them once more
    model.cnn_weight[:] = cnn_weight
    data.spec.ngram_model = model


def choose_mix(parts: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The weights of (rows, classes, 3) parts whose sum has the least cross-entropy, which also calibrates it."""

    def loss(mix: np.ndarray) -> float:
        prior = np.square((mix - USUAL_MIX) / MIX_SPREAD).sum() / 2  # so that a few rows cannot give an extreme answer
        return prior - log_softmax(parts @ mix, axis=1)[np.arange(len(labels)), labels].sum()

    together, svm_alone = (minimize(loss, USUAL_MIX, bounds=[(0, None), (0, most), (0, None)]) for most in (None, 0))
    return together.x if svm_alone.fun - together.fun > LEAST_GAIN else svm_alone.x


def fit_ngrams(data: Data, rows: np.ndarray) -> NgramModel:
    """One SVM for each class, against the rest."""
    from sklearn.utils.class_weight import compute_sample_weight

    model, fits = unfitted_model(data, rows), np.zeros(data.task.outputs, np.float32)
    rows = rows[np.argsort(data.truth[rows], kind="stable")]  # dealt out in turn, each class is in every shard
    shards = min(data.rows.lengths[rows].clip(max=data.spec.length).sum() // SHARD + 1, len(rows))
    for index in range(shards):
        shard = by_length(data, rows[index::shards])
        features, labels = sparse.vstack([model.features(codes) for codes in encoded(data, shard)]), data.truth[shard]
        row_weights = compute_sample_weight("balanced", labels)  # or a rare class would seldom be predicted
        for label in np.unique(labels) if np.ptp(labels) else ():
            weight, bias = fit_svm(features, labels == label, row_weights, data.config.seed)
            model.weight[:, label] += weight
            model.bias[label] += bias
            fits[label] += 1
    model.weight /= fits.clip(1)
    model.bias[:] = np.where(fits, model.bias / fits.clip(1), -2)  # a class without rows is well outside the margin
    return model


def unfitted_model(data: Data, rows: np.ndarray) -> NgramModel:
    """For the commonest n-grams of those that are in two texts or more."""
    kinds = np.array([GAP] * FIRST_CHARACTER + [kind_of(character) for character in data.spec.characters])
    counts, classes = np.zeros(BUCKETS, np.int32), data.task.outputs
    for codes in encoded(data, by_length(data, rows)):
        characters, words = find_ngrams(codes, kinds)
        np.add.at(counts, (characters + words).indices, np.int32(1))
    buckets = np.flatnonzero(counts > 1)
    buckets = buckets[np.argsort(-counts[buckets], kind="stable")[: data.config.model.ngrams]].astype(np.int32)
    idf = np.append(0, 1 + np.log((1 + len(rows)) / (1 + counts[buckets]))).astype(np.float32)
    weight, bias, cnn_weight = (np.zeros(shape, np.float32) for shape in ((len(idf), classes), classes, 1))
    return NgramModel(kinds, buckets, idf, weight, bias, cnn_weight)


def fit_svm(
    features: sparse.csr_array, is_member: np.ndarray, row_weights: np.ndarray, seed: int
) -> tuple[np.ndarray, float]:
    """Each n-gram is first scaled by how much commoner or rarer it is in the class: its naive Bayes log-ratio."""
    from sklearn.svm import LinearSVC

    columns, in_class = features.shape[1], np.repeat(is_member, np.diff(features.indptr))
    inside, outside = (np.bincount(features.indices[some], minlength=columns) + 1 for some in (in_class, ~in_class))
    scale = np.sqrt(np.abs(np.log(inside / inside.sum() / (outside / outside.sum()))))
    values = features.data * scale[features.indices]
    size = np.sqrt(values @ values / len(is_member)) or 1  # of a row, on average. C is relative to that
    values /= size
    svm = LinearSVC(C=1, tol=0.03, dual=True, random_state=seed)
    svm.fit(sparse.csr_array((values, features.indices, features.indptr), features.shape), is_member, row_weights)
    return svm.coef_[0] * scale / size, svm.intercept_[0]


def by_length(data: Data, rows: np.ndarray) -> np.ndarray:
    return rows[np.argsort(data.rows.lengths[rows], kind="stable")]


def encoded(data: Data, rows: np.ndarray) -> Iterator[np.ndarray]:
    """The codes of rows that are in order of length, a batch at a time."""
    for batch in np.array_split(rows, len(rows) // TEXTS_AT_ONCE + 1):
        for piece in within_memory(batch, data.rows.lengths[batch[-1]], TEXTS_AT_ONCE):
            yield data.spec.encode([data.rows.inputs[row] for row in piece])
