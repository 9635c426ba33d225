"""Regression from two images, through a custom MXNet DataIter, and in PyTorch"""

from trainbook.common.config.settings import Backend
from trainbook.common.recipe import Implementation, Pipeline, Recipe, Task

from .config import PREDICT_SETTINGS, Config


def pipeline() -> Pipeline:
    from .data import PairSpec, baseline, prepare
    from .linked_splits import split_pairs
    from .reading import read, read_inputs

    return Pipeline(read, prepare, PairSpec, read_inputs, baseline, split=split_pairs)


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
    backends={Backend.mxnet: in_mxnet, Backend.torch: in_torch},
    needs=[
        "mxnet",
        "torch",
        "pandas",
        "opencv-python-headless",
        "imagecodecs",
        "pillow-heif",
        "simplejpeg",
        "tifffile",
    ],
    predict_settings=PREDICT_SETTINGS,
)
