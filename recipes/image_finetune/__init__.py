"""Classify images with a pretrained timm model (PyTorch)"""

from trainbook.common.config.settings import Backend
from trainbook.common.recipe import IMAGE_PACKAGES, Implementation, Pipeline, Recipe, Task

from .config import PREDICT_SETTINGS, Config


def pipeline() -> Pipeline:
    from trainbook.common.tasks.image_baseline import image_baseline

    from .data import ImageSpec, prepare, read, read_inputs, read_labels

    return Pipeline(read, prepare, ImageSpec, read_inputs, baseline=image_baseline, read_labels=read_labels)


def in_torch() -> Implementation:
    from .model_torch import build, check
    from .train_torch import fit

    return Implementation(build, fit, check=check)


RECIPE = Recipe(
    __name__,
    config=Config,
    task=Task.classification,
    pipeline=pipeline,
    backends={Backend.torch: in_torch},
    needs=["torch", "timm", "pandas", *IMAGE_PACKAGES],
    predict_settings=PREDICT_SETTINGS,
)
