"""The linear steps before and after tuning. With the encoder fixed, the head and the n-gram model take seconds."""

from functools import partial

import numpy as np
import torch

from trainbook.common.data.dataset import Data
from trainbook.common.progress import with_progress
from trainbook.common.training.batches import in_order_of_length
from trainbook.common.training.checkpoint import Weights
from trainbook.common.training.linear_probe import choose_linear_probe, linear_probes
from trainbook.common.training.ngram_svm import NgramSvm
from trainbook.common.training.torch_batches import to_device
from trainbook.common.training.torch_run import TorchRun

from .model_torch import TextClassifier, ngram_buckets

FIRST_PENALTY = 0.5  # a strong one, since a head that already fits the rows would leave the encoder no gradient
SHARES = np.arange(0.1, 0.75, 0.1)  # that the n-grams may get. Neither model is dropped on a few rows' evidence


def fit_first_head(model: TextClassifier, data: Data, run: TorchRun) -> float:
    """Fit the head to the frozen encoder's features, and return its training loss."""
    truth = data.truth[data.split.train]
    features, _ = run.frozen_features(partial(_features, model, data))
    weight, bias = run.processes.gather(next(linear_probes(data.task, features, truth, [FIRST_PENALTY])))[0]
    model.head.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})
    return data.task.validate(features @ weight.T + bias, truth).loss


def fit_linear_models(model: TextClassifier, data: Data, run: TorchRun) -> Weights:
    """The last step: the weights of the head and of the n-gram model, for the encoder of the best epoch.

    The validation rows choose the head's penalty, the n-grams' share and the calibration. Then both models learn them.
    """
    task = data.task
    split = data.split
    learnt = np.union1d(split.train, split.all_validation)
    truth = data.truth[split.validation]
    run.state.set_weights(run.best_weights)
    encode = partial(_features, model, data)
    features = run.shared_between_folds(encode, learnt) if data.config.train.epochs == 1 else encode(learnt)
    known, held_out = (features[np.searchsorted(learnt, rows)] for rows in (split.train, split.validation))
    (weight, bias), penalty = choose_linear_probe(task, known, data.truth[split.train], held_out, truth)
    outputs = held_out @ weight.T + bias
    weight, bias = next(linear_probes(task, features, data.truth[learnt], [penalty]))
    weights = {"head.weight": weight, "head.bias": bias}
    share = data.spec.ngram_share
    if share != 0:
        svm = NgramSvm(
            data,
            lambda tokens: [ngram_buckets(torch.as_tensor(tokens), data.spec.buckets).numpy()],
            class_weights=task.class_weights,
        )
        if len(truth):
            scores = svm.scores(svm.tune(), split.validation)
            mixes = {each: (1 - each) * outputs + each * scores for each in ([share] if share else SHARES)}
            share = min(mixes, key=lambda each: task.validate(mixes[each], truth).loss)
            outputs = mixes[share]
        weights |= svm.fit(learnt).arrays() | {"ngrams.share": np.array(share or SHARES.mean())}
    if len(truth):
        run.final_validation = task.validate(outputs, truth)
        run.calibrated_task = task.calibrated(outputs, truth)
    return weights


def _features(model: TextClassifier, data: Data, rows: np.ndarray) -> np.ndarray:
    config = data.config
    texts = [data.rows.inputs[row] for row in rows]
    batches = in_order_of_length(np.array(data.spec.widths(texts)), config.train.batch_size)
    parts = []
    model.eval()
    with torch.no_grad(), torch.autocast(config.device, torch.bfloat16, config.precision == "bf16"):
        for batch in with_progress(batches, len(batches), "features"):
            tokens = data.spec.encode([texts[place] for place in batch])
            parts.append(model.features(to_device(tokens, config.device)))
    return torch.cat(parts).cpu().numpy()[np.argsort(np.concatenate(batches))]
