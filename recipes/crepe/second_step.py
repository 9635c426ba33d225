"""The second step of training: fit the n-gram model, and choose how to mix its scores with the network's outputs."""

from functools import partial
from typing import Any

import numpy as np
import scipy  # it loads each of its parts on first use, so `predict` starts sooner

from trainbook.common.console import say
from trainbook.common.data.dataset import Data
from trainbook.common.training.checkpoint import Weights
from trainbook.common.training.ngram_svm import NgramSvm
from trainbook.common.training.run import Run

from .data import FIRST_CHARACTER
from .ngrams import GAP, find_ngrams, kind_of

# The weights of the n-grams' scores, of the network's outputs, and of a constant, such as the log of a class's share.
USUAL_MIX = np.array([0.75, 0.3, 0])
MIX_SPREAD = np.array([0.75, 0.3, 0.3])
LEAST_GAIN = 2  # in the validation rows' total loss. A network that gains less may do so by chance, and is left out
MOST_SCORES = 2_000_000  # that the mix is fitted to, or a thousand classes would make that slow
SMALL_CLASS = 50  # training rows, on average
FEW_ROWS = 1000  # to learn from. Their validation rows are too few to say how sure the n-grams may be


def fit_ngram_model(network: Any, data: Data, run: Run) -> Weights:
    """The arrays of the n-gram model, which the run saves with the weights, and gives to `build` in the spec.

    There are none unless the network has a place for that model.
    """
    if not (data.config.model.ngrams and hasattr(network, "ngrams") and run.processes.is_main):
        return {}
    say("Fitting the n-gram model.")
    split = data.split
    task = data.task
    kinds = np.array([GAP] * FIRST_CHARACTER + [kind_of(character) for character in data.spec.characters])
    svm = NgramSvm(
        data,
        partial(find_ngrams, kinds=kinds),
        most_ngrams=data.config.model.ngrams,
        least_texts=2,
        small_classes=len(split.train) < SMALL_CLASS * task.outputs,
        naive_bayes=True,
        text_length=data.spec.length,
    )
    offsets = task.logit_offsets  # 0, unless train.balance is set
    constant = task.constant_outputs(data.truth[split.train])

    mix = USUAL_MIX
    if len(split.validation):
        truth = data.truth[split.validation]
        scores = svm.scores(svm.tune(), split.validation)
        outputs = run.best_validation_outputs(network) + offsets
        parts = np.dstack(np.broadcast_arrays(scores, outputs, constant))
        mix = choose_mix(task, parts, truth, svm.recurring)
        cnn, ngrams, mixed = (task.validate(each - offsets, truth) for each in (outputs, scores, parts @ mix))
        apart = f"convolution {cnn.score:.3f}, n-grams {ngrams.score:.3f}"
        say(f"Validation {mixed.metric}: {apart}, together {mixed.score:.3f}.")
        run.final_validation = mixed  # a sweep ranks by this
        if "thresholds" in task.calibrated_fields:  # now, while the n-grams have not learnt these rows
            run.calibrated_task = task.calibrated(parts @ mix, truth)
    learnt = np.append(split.train, split.all_validation)
    if task.has_confidence and not mix[1] and len(learnt) < FEW_ROWS and split.times is None:
        held_out = svm.held_out_scores(learnt)
        if held_out is not None:
            parts = np.dstack(np.broadcast_arrays(held_out, 0, constant))
            mix = choose_mix(task, parts, data.truth[learnt], svm.recurring)
    svm_weight, cnn_weight, constant_weight = mix
    if not cnn_weight:
        say("The convolution adds nothing to the n-grams here, so they predict alone.")

    # The validation rows have made their choices, so the model that is kept learns from them too.
    model = svm.fit(learnt)
    model.weight *= svm_weight
    model.bias[:] = svm_weight * model.bias + constant_weight * constant
    model.bias += (cnn_weight - 1) * offsets  # the task will add them once more
    return model.arrays() | {"ngrams.kinds": kinds, "ngrams.cnn_weight": np.array([cnn_weight], np.float32)}


def choose_mix(task: Any, parts: np.ndarray, truth: np.ndarray, recurring: float) -> np.ndarray:
    """The weights of the (rows, outputs, 3) parts that best predict the truth, which also calibrates their sum.

    `recurring` is the share of training texts that have near-copies. New validation rows cannot show that the n-grams
    recognise those, so the n-grams keep at least that weight.
    """
    step = parts.size // MOST_SCORES + 1

    def loss(mix: np.ndarray) -> float:
        prior = np.square((mix - USUAL_MIX) / MIX_SPREAD).sum() / 2  # so that a few rows cannot give an extreme answer
        return prior + task.log_loss(parts[::step] @ mix - task.logit_offsets, truth[::step])

    both, alone = (
        scipy.optimize.minimize(loss, USUAL_MIX, bounds=[(recurring, None), (0, most), (0, 1)]) for most in (None, 0)
    )
    helps = alone.fun - both.fun > LEAST_GAIN
    if "thresholds" in task.calibrated_fields:  # common labels rule the loss, and in macro F1 rare ones count as much
        helps &= task.validate(parts @ both.x, truth).score >= task.validate(parts @ alone.x, truth).score
    return both.x if helps else alone.x
