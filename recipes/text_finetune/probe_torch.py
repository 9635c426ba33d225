"""The first epoch: with the encoder frozen, the head and the n-gram model are linear problems, solved in seconds."""

import numpy as np
import torch
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.svm import LinearSVC

from trainbook.common.config.settings import Precision
from trainbook.common.data.dataset import Data
from trainbook.common.training.batches import BatchSampler
from trainbook.common.training.checkpoint import Weights
from trainbook.common.training.linear_probe import fit_linear_probe
from trainbook.common.training.torch_batches import to_device
from trainbook.common.training.torch_run import TorchRun

from .model_torch import NgramModel, TextClassifier

LOGITS_PER_MARGIN = 4  # about what makes an SVM's scores into log-probabilities


def fit_probe(model: TextClassifier, data: Data, run: TorchRun, lengths: np.ndarray) -> float:
    """Sets the weights of the head and the n-gram model, and returns the head's training loss."""
    found = _solve(model, data, run, lengths) if run.processes.is_main else None
    weights, loss = run.processes.gather(found)[0]
    model.load_state_dict({name: torch.as_tensor(array) for name, array in weights.items()}, strict=False)
    return loss


def _solve(model: TextClassifier, data: Data, run: TorchRun, lengths: np.ndarray) -> tuple[Weights, float]:
    train, validation, truth, config = data.split.train, data.split.validation, data.truth, data.config
    features = np.zeros((len(truth), model.head.in_features), np.float32)
    batches = BatchSampler(np.concatenate([train, validation]), 2 * config.train.batch_size, lengths)
    model.eval()
    with torch.no_grad(), torch.autocast(config.device, torch.bfloat16, config.precision == Precision.bf16):
        parts = [(rows, model.features(_tokens(data, rows))) for rows, _ in run.track(batches, len(batches))]
    for rows, part in parts:  # only now, so that a GPU works while texts are tokenised
        features[rows] = part.cpu().numpy()
    weight, bias = fit_linear_probe(data.task, features[train], truth[train], features[validation], truth[validation])
    weights = {"head.weight": weight, "head.bias": bias}
    if model.ngrams:
        weights |= _fit_ngrams(model.ngrams, data, run.weights_of_classes(), lengths)
    return weights, data.task.validate(features[train] @ weight.T + bias, truth[train]).loss


def _fit_ngrams(ngrams: NgramModel, data: Data, class_weights: np.ndarray, lengths: np.ndarray) -> Weights:
    batches = [rows for rows, _ in BatchSampler(data.split.train, 64, lengths)]
    parts = []
    for rows in batches:
        buckets = ngrams.buckets(_tokens(data, rows)).cpu().numpy()
        places = np.nonzero(buckets)[0], buckets[buckets > 0]
        parts.append(sparse.csr_matrix((np.ones(len(places[0])), places), (len(rows), len(ngrams.idf))))
    present, labels = sparse.vstack(parts), data.truth[np.concatenate(batches)]
    tfidf = TfidfTransformer().fit(present)
    svm = LinearSVC(random_state=data.config.seed)
    svm.fit(tfidf.transform(present), labels, sample_weight=class_weights[labels])
    # For two classes, scikit-learn gives only the difference between their scores.
    scale = LOGITS_PER_MARGIN * (np.array([-0.5, 0.5]) if len(svm.classes_) == 2 else 1)
    weight, bias = np.zeros(ngrams.weight.shape, np.float32), np.full(len(ngrams.bias), -LOGITS_PER_MARGIN, np.float32)
    weight[:, svm.classes_], bias[svm.classes_] = svm.coef_.T * scale, svm.intercept_ * scale
    return {"ngrams.idf": tfidf.idf_ * (present.getnnz(axis=0) > 0), "ngrams.weight": weight, "ngrams.bias": bias}


def _tokens(data: Data, rows: np.ndarray) -> torch.Tensor:
    return to_device(data.spec.encode([data.rows.inputs[row] for row in rows]), data.config.device)
