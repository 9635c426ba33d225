"""The loss of a logistic regression: its curvature, which whitens the gradient and gives the standard errors.

A matrix of weights has a row for each class, with the bias first. The first class's stays 0, so that each other row
gives the log odds against that class.
"""

from itertools import combinations_with_replacement

import numpy as np
import scipy  # it loads each of its parts on first use, so `predict` starts sooner

from trainbook.common.data.dataset import Data

SETTLED = 1e-9  # a smaller gain in the log-likelihood ends the loop
ROUNDING = 1e-15  # of the mean loss
FLAT = 1e-13  # a curvature that rounding could give. It is about 0.25 at the start


class Likelihood:
    """The training rows: x is the constant and the whitened terms, and y the class numbers."""

    def __init__(self, data: Data) -> None:
        inputs = data.rows.inputs[data.split.train]
        self.whitening = data.spec.whitening
        self.x = self.whitening.orthonormal(data.spec.terms(inputs), shares=np.ones(len(inputs)))
        self.y = data.truth[data.split.train]
        self.row_weights = inputs.weights / inputs.weights.mean()
        self.fitted = np.flatnonzero(self.x.any(axis=0))  # the columns that are not collinear
        self.rate = data.config.train.lr

    def loss(self, weights: np.ndarray) -> float:
        log_probabilities = scipy.special.log_softmax(self.x @ weights.T, axis=1)
        return -np.mean(self.row_weights * log_probabilities[np.arange(len(self.y)), self.y])

    def hessian(self, probabilities: np.ndarray) -> np.ndarray:
        """The loss's second derivatives by the weights that are fitted, class after class."""
        x = self.x[:, self.fitted]
        p = probabilities.T[1:]
        hessian = np.zeros((len(p), x.shape[1], len(p), x.shape[1]))
        for i, j in combinations_with_replacement(range(len(p)), 2):
            hessian[i, :, j] = hessian[j, :, i] = x.T * (self.row_weights * p[i] * ((i == j) - p[j])) @ x / len(x)
        return hessian.reshape(len(p) * x.shape[1], -1)

    def whitened(self, gradient: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The gradient, rescaled so that the bowl is round at these weights. A step of size 1 is then Newton's."""
        sizes, directions = np.linalg.eigh(self.hessian(scipy.special.softmax(self.x @ weights.T, axis=1)))
        along = gradient[1:, self.fitted].ravel() @ directions / sizes.clip(FLAT / 10)
        white = np.zeros_like(gradient)
        white[1:, self.fitted] = (directions @ along).reshape(len(white) - 1, -1)
        before = self.loss(weights)
        while self.loss(weights - self.rate * white) > before + ROUNDING:  # far from the minimum, a step may overshoot
            white /= 2
        return white

    def has_settled(self, losses: list[float]) -> bool:
        return len(losses) > 1 and losses[-2] - losses[-1] < SETTLED / len(self.y) + ROUNDING
