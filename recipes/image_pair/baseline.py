"""The classical model to beat."""

import numpy as np

from trainbook.common.data.dataset import Data
from trainbook.common.tasks.baselines import Baseline, baseline_rows, fitted_baseline

from .config import Network
from .motion import shrunk

MOST_DRAWN = 10_000  # rows for one tree, which bounds its time and memory


def flow_and_trees(data: Data) -> Baseline:
    """Extremely randomised trees on the flow in both directions, its error, texture and colour, each in 4x4 cells."""
    from sklearn.ensemble import ExtraTreesRegressor

    planes = data.rows.inputs
    if data.spec.name != Network.flow:
        planes = data.spec.cached_planes(data.rows.store, Network.flow)

    def features(rows: np.ndarray) -> np.ndarray:
        return np.array([shrunk(planes[row], 4, 4).ravel() for row in rows])

    rows = baseline_rows(data, with_validation=data.spec.has_ridge)
    trees = ExtraTreesRegressor(100, min_samples_leaf=2, max_features=0.3, random_state=data.config.seed)
    if len(rows) > MOST_DRAWN:
        trees.set_params(bootstrap=True, max_samples=MOST_DRAWN)
    trees.fit(features(rows), data.task.as_numbers(data.truth[rows]).squeeze())

    def outputs_of(some: np.ndarray) -> np.ndarray:
        return trees.predict(features(some)).reshape(len(some), -1)

    return fitted_baseline("optical flow and trees", len(rows), data, outputs_of, "ExtraTreesRegressor on the flow")
