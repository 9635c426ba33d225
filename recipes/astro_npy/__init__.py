"""Predict classes, numbers or labels of astronomical cutouts with a CNN (PyTorch)"""

from trainbook.common.config.settings import Backend
from trainbook.common.recipe import IMAGE_PACKAGES, Implementation, Pipeline, Recipe, Task

from .config import Config


def pipeline() -> Pipeline:
    from trainbook.common.tasks.image_baseline import image_baseline

    from .data import CutoutSpec

    return Pipeline(CutoutSpec, baseline=image_baseline)


def in_torch() -> Implementation:
    from .model_torch import build, load_pretrained
    from .train_torch import fit

    return Implementation(build, fit, check=load_pretrained)  # so that bad weights stop a run before it starts


RECIPE = Recipe(
    __name__,
    config=Config,
    task=Task.classification,
    other_tasks=[Task.regression, Task.multilabel],
    pipeline=pipeline,
    backends={Backend.torch: in_torch},
    needs=["torch", "torchvision", "astropy", "pandas", *IMAGE_PACKAGES],
    predict_settings=["data.image", "data.root", "data.hdu", "data.layout", "data.any_scale"],
)
