"""Classify images with Gluon datasets and GluonCV models, through the Module API (MXNet)"""

from pathlib import Path
from typing import Any

from trainbook.common.config.settings import Backend
from trainbook.common.recipe import IMAGE_PACKAGES, Implementation, Pipeline, Recipe, Task

from .config import Config, Data
from .public_sets import PUBLIC_SETS


def pipeline() -> Pipeline:
    from trainbook.common.tasks.image_baseline import image_baseline

    from .data import ImageSpec

    return Pipeline(ImageSpec, baseline=image_baseline)


def in_mxnet() -> Implementation:
    from .model_mxnet import build, save
    from .train_mxnet import fit

    return Implementation(build, fit, save)


def converted(folder: Path, task: Any) -> Any:
    from .converted import Converted

    return Converted(folder, task)


RECIPE = Recipe(
    __name__,
    config=Config,
    task=Task.classification,
    pipeline=pipeline,
    backends={Backend.mxnet: in_mxnet},
    converted=converted,
    needs=["mxnet", "gluoncv", "pandas", *IMAGE_PACKAGES],
    predict_settings=[*Data.READING, "data.dataset", "data.layout"],
    public_sets=PUBLIC_SETS,
)
