"""The first epoch: with the encoder frozen, the head and the n-gram model are linear problems, solved in seconds."""

import numpy as np
import torch

from trainbook.common.data.dataset import Data
from trainbook.common.training.batches import BatchSampler
from trainbook.common.training.checkpoint import Weights
from trainbook.common.training.linear_probe import fit_linear_probe
from trainbook.common.training.ngram_svm import NgramSvm
from trainbook.common.training.torch_batches import to_device
from trainbook.common.training.torch_run import TorchRun

from .model_torch import NgramModel, TextClassifier


def fit_probe(model: TextClassifier, data: Data, run: TorchRun, lengths: np.ndarray) -> float:
    """Set the weights of the head and the n-gram model, and return the head's training loss."""
    found = _solve(model, data, run, lengths) if run.processes.is_main else None
    weights, loss = run.processes.gather(found)[0]
    model.load_state_dict({name: torch.as_tensor(array) for name, array in weights.items()}, strict=False)
    return loss


def _solve(model: TextClassifier, data: Data, run: TorchRun, lengths: np.ndarray) -> tuple[Weights, float]:
    truth = data.truth[data.split.train]
    features, val_features = run.frozen_features(lambda rows: _features(model, data, run, rows, lengths))
    weight, bias = fit_linear_probe(data.task, features, truth, val_features, data.truth[data.split.validation])
    weights = {"head.weight": weight, "head.bias": bias}
    if model.ngrams:
        weights |= _fit_ngrams(model.ngrams, data, run)
    return weights, data.task.validate(features @ weight.T + bias, truth).loss


def _features(model: TextClassifier, data: Data, run: TorchRun, rows: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    config = data.config
    batches = BatchSampler(rows, 2 * config.train.batch_size, lengths)
    parts = []
    model.eval()
    with torch.no_grad(), torch.autocast(config.device, torch.bfloat16, config.precision == "bf16"):
        for batch, _ in run.track(batches, len(batches)):
            tokens = data.spec.encode([data.rows.inputs[row] for row in batch])
            parts.append((batch, model.features(to_device(tokens, config.device))))
    features = np.zeros((len(lengths), model.head.in_features), np.float32)
    for batch, part in parts:  # only now, so that a GPU works while texts are tokenised
        features[batch] = part.cpu().numpy()
    return features[rows]


def _fit_ngrams(layer: NgramModel, data: Data, run: TorchRun) -> Weights:
    """Fit the n-gram model, and give its weights in the layer's table, which has a row for every bucket."""
    svm = NgramSvm(
        data,
        find_ngrams=lambda tokens: [layer.buckets(torch.as_tensor(tokens)).numpy()],
        class_weights=run.weights_of_classes(),
    ).tune()
    rows = svm.row_of[: len(layer.idf)]
    scale = 0.5 if data.truth.ndim == 1 and len(svm.bias) == 2 else 1  # two classes' scores mirror each other
    return {"ngrams.idf": svm.idf[rows], "ngrams.weight": scale * svm.weight[rows], "ngrams.bias": scale * svm.bias}
