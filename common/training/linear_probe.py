"""A linear head on a frozen network's features: logistic regression for classes or labels, and ridge for numbers."""

import warnings
from collections.abc import Iterator

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge

from ..data.settings import Task
from ..tasks import FittedTask
from ..tasks.multilabel import binary_losses

Head = tuple[np.ndarray, np.ndarray]  # the weight, (outputs, features), and the bias, (outputs,)

PENALTIES = np.logspace(0, -4, 9)  # per feature, strongest first
DEFAULT_PENALTY = 0.03  # when there are no validation rows to choose on
ABSENT_CLASS_LOGIT = -30.0


def fit_linear_probe(
    task: FittedTask, features: np.ndarray, truth: np.ndarray, val_features: np.ndarray, val_truth: np.ndarray
) -> Head:
    """The head with the lowest validation loss, as nn.Linear holds it. `truth` is as in `Data.truth`."""
    mean = features.mean(axis=0)
    variance = features.var(axis=0)
    # The floor keeps a nearly constant feature from getting a huge weight, which fine-tuning would then upset.
    scale = np.sqrt(variance + 0.01 * variance.mean() + 1e-12)
    penalties = (PENALTIES if len(val_truth) else np.array([DEFAULT_PENALTY])) * features.shape[1]
    fit = HEADS[task.kind]
    heads = []
    losses = []
    for weight, bias in fit(task, (features - mean) / scale, truth, penalties):
        weight = weight / scale  # so that the head takes the features as the network gives them
        bias = bias - weight @ mean
        heads.append((weight.astype(np.float32), bias.astype(np.float32)))
        losses.append(task.validate(val_features @ weight.T + bias, val_truth).loss if len(val_truth) else 0.0)
        if losses[-1] > min(losses):  # weaker penalties would be worse still, and slower to fit
            break
    return heads[np.argmin(losses)]


def _logistic_heads(
    task: FittedTask, features: np.ndarray, labels: np.ndarray, penalties: np.ndarray
) -> Iterator[Head]:
    model = LogisticRegression(max_iter=200, warm_start=True)
    for penalty in penalties:
        strength = {"alpha": penalty} if hasattr(model, "alpha") else {"C": 1 / penalty}  # renamed in scikit-learn 1.10
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # validation judges the fit
            model.set_params(**strength).fit(features, labels, sample_weight=task.class_weights[labels])
        weight = np.zeros((task.outputs, features.shape[1]))
        bias = np.full(task.outputs, ABSENT_CLASS_LOGIT)
        # For two classes, scikit-learn gives only the difference between their logits.
        halves = np.array([-0.5, 0.5]) if len(model.classes_) == 2 else np.ones(1)
        weight[model.classes_] = halves[:, None] * model.coef_
        bias[model.classes_] = halves * model.intercept_
        yield weight, bias


def _ridge_heads(task: FittedTask, features: np.ndarray, truth: np.ndarray, penalties: np.ndarray) -> Iterator[Head]:
    for penalty in penalties * 10:  # squared error curves more sharply than cross-entropy
        model = Ridge(penalty).fit(features.astype(np.float64), task.encode(truth))
        yield model.coef_.reshape(task.outputs, -1), np.ravel(model.intercept_)


def _binary_heads(task: FittedTask, features: np.ndarray, truth: np.ndarray, penalties: np.ndarray) -> Iterator[Head]:
    """A logistic regression for each label. They are fitted together, which is several times quicker."""
    inputs = np.column_stack([features, np.ones(len(features))]).astype(np.float32)
    head = np.zeros((task.outputs, inputs.shape[1]))  # its last column is the bias
    head[:, -1] = task.constant_outputs(truth)
    is_weight = np.arange(inputs.shape[1]) < features.shape[1]

    def loss_and_gradient(flat: np.ndarray, penalty: float) -> tuple[float, np.ndarray]:
        trial = flat.reshape(task.outputs, -1)
        logits = inputs @ trial.T.astype(np.float32)
        loss = binary_losses(logits, truth).sum(dtype=float) + penalty * np.square(trial * is_weight).sum() / 2
        return loss, ((expit(logits) - truth).T @ inputs + penalty * trial * is_weight).ravel()

    for penalty in penalties:
        options = {"maxiter": 200, "ftol": 1e-6}
        fitted = minimize(loss_and_gradient, head.ravel(), (penalty,), "L-BFGS-B", jac=True, options=options)
        head = fitted.x.reshape(head.shape)
        yield head[:, :-1], head[:, -1]


HEADS = {Task.classification: _logistic_heads, Task.regression: _ridge_heads, Task.multilabel: _binary_heads}
