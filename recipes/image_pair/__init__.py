"""Predict numbers from two images and their optical flow (PyTorch or MXNet)"""

from trainbook.common.config.settings import Backend
from trainbook.common.recipe import IMAGE_PACKAGES, Implementation, Pipeline, Recipe, Task

from .config import PREDICT_SETTINGS, Config


def pipeline() -> Pipeline:
    from .baseline import flow_and_trees
    from .data import PairSpec, prepare
    from .linked_splits import split_pairs
    from .reading import read, read_inputs, read_labels

    return Pipeline(
        read, prepare, PairSpec, read_inputs, baseline=flow_and_trees, split=split_pairs, read_labels=read_labels
    )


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
    pipeline=pipeline,
    backends={Backend.torch: in_torch, Backend.mxnet: in_mxnet},
    needs=["mxnet", "torch", "pandas", *IMAGE_PACKAGES],
    predict_settings=PREDICT_SETTINGS,
)
