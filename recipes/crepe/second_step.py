"""The second step of training: fit the n-gram model, and choose how to mix its scores with the network's logits."""

from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from trainbook.common.console import say
from trainbook.common.data.dataset import Data
from trainbook.common.training.checkpoint import Weights
from trainbook.common.training.ngram_svm import NgramSvm
from trainbook.common.training.run import Run

from .data import FIRST_CHARACTER
from .ngrams import GAP, find_ngrams, kind_of

# The weights of the SVM's scores, of the network's logits, and of the log of each class's share of the rows.
USUAL_MIX = np.array([3, 0.3, 0])
MIX_SPREAD = np.array([3, 0.3, 0.3])
LEAST_GAIN = 2  # in the validation rows' total loss. A network that gains less may do so by chance, and is left out


def fit_ngram_model(network: Any, data: Data, run: Run) -> Weights:
    """The arrays of the n-gram model, which the run saves with the weights, and gives to `build` in the spec.

    There are none unless the task has classes, and the network has a place for that model.
    """
    if not (data.config.model.ngrams and data.task.classes and hasattr(network, "ngrams") and run.processes.is_main):
        return {}
    say("Fitting the n-gram model.")
    split = data.split
    kinds = np.array([GAP] * FIRST_CHARACTER + [kind_of(character) for character in data.spec.characters])
    svm = NgramSvm(
        data,
        partial(find_ngrams, kinds=kinds),
        most_ngrams=data.config.model.ngrams,
        least_texts=2,
        naive_bayes=True,
        text_length=data.spec.length,
    )
    offsets = data.task.logit_offsets  # 0, unless train.balance is set
    log_shares = np.log(np.bincount(data.truth[split.train], minlength=data.task.outputs).clip(1) / len(split.train))

    mix = USUAL_MIX
    if len(split.validation):
        truth = data.truth[split.validation]
        scores = svm.scores(svm.fit(split.train), split.validation)
        logits = run.best_validation_outputs(network) + offsets
        parts = np.stack(np.broadcast_arrays(scores, logits, log_shares), axis=2)
        mix = choose_mix(parts, truth, recurring=1 - split.is_new(split.train, split.train).mean())
        run.final_validation = data.task.validate(parts @ mix - offsets, truth)  # a sweep ranks by this
        accuracies = (np.mean(each.argmax(1) == truth) for each in (logits, scores, parts @ mix))
        say("Validation accuracy: convolution {:.4f}, n-grams {:.4f}, together {:.4f}.".format(*accuracies))
    svm_weight, cnn_weight, share_weight = mix
    if not cnn_weight:
        say("The convolution adds nothing to the n-grams here, so they predict alone.")

    # The validation rows have made their choices, so the model that is kept learns from them too.
    model = svm.fit(np.append(split.train, split.all_validation))
    model.weight *= svm_weight
    model.bias[:] = svm_weight * model.bias + share_weight * log_shares
    model.bias += (cnn_weight - 1) * offsets  # the task will add them once more
    return model.arrays() | {"ngrams.kinds": kinds, "ngrams.cnn_weight": np.array([cnn_weight], np.float32)}


def choose_mix(parts: np.ndarray, labels: np.ndarray, recurring: float) -> np.ndarray:
    """The weights of the (rows, classes, 3) parts that best predict the labels, which also calibrates their sum.

    `recurring` is the share of training texts that have near-copies. New validation rows cannot show that the n-grams
    recognise those, so the n-grams keep at least that share of their usual weight.
    """

    def loss(mix: np.ndarray) -> float:
        prior = np.square((mix - USUAL_MIX) / MIX_SPREAD).sum() / 2  # so that a few rows cannot give an extreme answer
        return prior - log_softmax(parts @ mix, axis=1)[np.arange(len(labels)), labels].sum()

    svm_bounds = (recurring * USUAL_MIX[0], None)
    together, svm_alone = (minimize(loss, USUAL_MIX, bounds=[svm_bounds, (0, most), (0, 1)]) for most in (None, 0))
    return together.x if svm_alone.fun - together.fun > LEAST_GAIN else svm_alone.x
