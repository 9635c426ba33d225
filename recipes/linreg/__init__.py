"""Predict a column of a table by linear or logistic regression (PyTorch or MXNet)"""

from trainbook.common.config.settings import Backend
from trainbook.common.recipe import Implementation, Pipeline, Recipe, Task

from .config import Config


def pipeline() -> Pipeline:
    from .baseline import boosted_trees, usual_solver
    from .data import Spec
    from .explanation import explain

    return Pipeline(Spec, baseline=usual_solver, more_baselines={"trees": boosted_trees}, explain=explain)


def in_torch() -> Implementation:
    from .export import for_onnx
    from .model_torch import build
    from .train_torch import fit

    return Implementation(build, fit, onnx=for_onnx)


def in_mxnet() -> Implementation:
    from .model_mxnet import build
    from .train_mxnet import fit

    return Implementation(build, fit)


RECIPE = Recipe(
    __name__,
    config=Config,
    task=Task.regression,
    other_tasks=[Task.classification],
    pipeline=pipeline,
    backends={Backend.torch: in_torch, Backend.mxnet: in_mxnet},
    needs=["mxnet", "torch", "pandas"],
    predict_settings=["data.decimal", "data.missing", "interval"],
    distributed=False,
    refit=True,  # the held-out rows give the score, and then the equation should not go without them
    standardise_target=False,  # whitening.py does it in float64, and maps the weights back
)
