"""The second step of training: a ridge regression on the flow, mixed into the network as far as it helps.

Given a few scenes, convolutions learn them by heart, and lean on the largest motion even where it goes with the target
by chance, as a car's turn may with its advance. The regression cannot see the scene, and weighs small motions too.
Nearer things move faster, so a new scene may have any amount of flow. Its features and answers are therefore bounded.
"""

import numpy as np

from trainbook.common.console import say
from trainbook.common.data.dataset import Data
from trainbook.common.training.checkpoint import Weights
from trainbook.common.training.run import Run

from .data import SMALLEST_STD, PairSpec
from .motion import FLOW_PLANES

GRID = 8  # cells down, and across
FEATURES = len(FLOW_PLANES) * (GRID**2 + 1)
SATURATION = 3  # a feature levels off at this many times its usual size
# For each row, on features with a variance of 1. A smaller one may suit the next frames of a clip, but not a new scene.
PENALTIES = (0.1, 1, 10)
LEAST_EXPLAINED = 0.1  # of a target's variance. Less may be chance, as where the flow does not show the target
MOST_ROWS = 10_000  # to learn from, which is plenty for so few features


def unfitted_ridge(spec: PairSpec, outputs: int) -> Weights:
    """The regression's arrays in a new network, where they add nothing. The loop leaves them as they are."""
    _, height, width = spec.input_shape()
    cells = GRID**2
    arrays = {
        "down": cell_means(height),
        "across": cell_means(width),
        # From a plane's cells to each one's difference from their mean, and that mean. A pan would drown the rest.
        "contrasts": np.column_stack([np.eye(cells) - 1 / cells, np.full(cells, 1 / cells)]),
        "scales": np.zeros((1, FEATURES)),
        "slopes": np.zeros((FEATURES, outputs)),
    } | {name: np.zeros((1, outputs)) for name in ("intercept", "low", "high")}
    return {name: array.astype(np.float32) for name, array in arrays.items()}


def cell_means(side: int) -> np.ndarray:
    """The (GRID, side) matrix that averages a line of pixels in equal cells, which may share a pixel."""
    return np.eye(side).repeat(GRID, axis=0).reshape(GRID, side, side).mean(axis=1)


def with_ridge(network: object, data: Data, run: Run) -> Weights:
    """The best epoch's weights, with the regression fitted, and the last layer scaled down to make room for it."""
    split = data.split
    weights = dict(run.best_weights)
    if not (data.spec.has_ridge and len(split.validation) and run.processes.is_main):
        return weights

    def error(outputs: np.ndarray) -> np.ndarray:
        return np.square(outputs - data.targets[split.validation]).mean(axis=0)  # of each target

    # The validation rows choose the penalty and the shares, and the regression that is kept then learns from them too.
    train = split.train[:: len(split.train) // MOST_ROWS + 1]
    rows = np.concatenate([train, split.validation, split.familiar])
    contrasts = flow_contrasts(data, rows, weights)
    if not weights["ridge.scales"].any():  # those of --init stay, so that its slopes keep their meaning
        usual = np.sqrt(np.square(contrasts[:, : len(train)]).mean(axis=(0, 1)))
        weights["ridge.scales"] = 1 / (SATURATION * usual[None] + SMALLEST_STD)
    features = np.tanh(contrasts * weights["ridge.scales"]).mean(axis=0, dtype=float)
    held = features[len(train) :][: len(split.validation)]

    def answers(penalty: float) -> np.ndarray:
        fit = ridge(features[: len(train)], data.targets[train], penalty)
        return np.clip(held @ fit["slopes"] + fit["intercept"], fit["low"], fit["high"])

    penalty = min(PENALTIES, key=lambda each: error(answers(each)).prod())
    regressed = answers(penalty)
    # Its rival is the last epoch, since the best was picked on these very rows, and may only have been lucky.
    last = run.validation_outputs(network)
    # The smaller error gets the larger share. A share fitted by least squares follows the luck of a few scenes.
    share = 1 / (1 + np.square(error(regressed) / (error(last) + 1e-12)))
    share *= error(regressed) < (1 - LEAST_EXPLAINED) * error(data.targets[train].mean(axis=0))

    outputs = (1 - share) * run.best_validation_outputs(network) + share * regressed
    mixed = run.final_validation = data.task.validate(outputs, data.truth[split.validation])  # a sweep ranks by this
    shares = ", ".join(f"{each:.0%}" for each in share)
    say(f"A regression on the flow gives {shares} of the prediction. Validation {mixed.metric}: {mixed.score:.3g}.")

    for name, array in ridge(features, data.targets[rows], penalty).items():
        weights[f"ridge.{name}"] = (1 - share) * weights[f"ridge.{name}"] + share * array
    weights["out.weight"] = (1 - share[:, None]) * weights["out.weight"]
    weights["out.bias"] = (1 - share) * weights["out.bias"]
    return {name: array.astype(np.float32) for name, array in weights.items()}


def flow_contrasts(data: Data, rows: np.ndarray, weights: Weights) -> np.ndarray:
    """(views, rows, features), as the network finds them. It is quicker to pool first, which gives the same."""
    cells = data.spec.encode(
        [weights["ridge.down"] @ data.rows.inputs[row] @ weights["ridge.across"].T for row in rows]
    )
    flow = np.array([view[:, FLOW_PLANES] for view in data.spec.views(cells)])
    return (flow.reshape(-1, GRID**2) @ weights["ridge.contrasts"]).reshape(-1, len(rows), FEATURES)


def ridge(features: np.ndarray, targets: np.ndarray, penalty: float) -> Weights:
    """The fit, and the targets' range, to which its answers are held."""
    mean = features.mean(axis=0)
    products = np.cov(features.T, bias=True)
    products += penalty * np.diag(products.diagonal() + SMALLEST_STD**2)
    slopes = np.linalg.solve(products, (features - mean).T @ targets / len(targets))
    intercept = targets.mean(axis=0) - mean @ slopes
    return {"slopes": slopes, "intercept": intercept, "low": targets.min(axis=0), "high": targets.max(axis=0)}
