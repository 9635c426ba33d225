"""Predict numbers or a class from two images and their optical flow (PyTorch or MXNet)"""

from trainbook.common.config.settings import Backend
from trainbook.common.recipe import IMAGE_PACKAGES, Implementation, Pipeline, Recipe, Task

from .config import Config, Data


def pipeline() -> Pipeline:
    from .baseline import flow_and_trees
    from .cuts import draw_pairs
    from .data import PairSpec

    return Pipeline(PairSpec, baseline=flow_and_trees, draw=draw_pairs)


def in_torch() -> Implementation:
    from .model_torch import build, for_onnx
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
    needs=["mxnet", "torch", "pandas", *IMAGE_PACKAGES],
    predict_settings=Data.reading_settings(),
)
