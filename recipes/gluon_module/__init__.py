"""Gluon datasets and GluonCV models through the Module API (training needs MXNet)"""

from pathlib import Path
from typing import Any

from trainbook.common.config.settings import Backend
from trainbook.common.recipe import Implementation, Pipeline, PublicSet, Recipe, Task

from .config import PREDICT_SETTINGS, Config

FASHION_MNIST = PublicSet(
    "Fashion-MNIST, by Zalando (Xiao, Rasul and Vollgraf, 2017)",
    "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
    {
        "train-images-idx3-ubyte.gz": "md5:8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "train-labels-idx1-ubyte.gz": "md5:25c81989df183df01b3e8a0aad5dffbe",
        "t10k-images-idx3-ubyte.gz": "md5:bef4ecab320f06d8554ea6380940ec79",
        "t10k-labels-idx1-ubyte.gz": "md5:bb300cfdad3c16e7a12a480ee83cd310",
    },
)


def pipeline() -> Pipeline:
    from trainbook.common.tasks.image_baseline import image_baseline

    from .data import ImageSpec, prepare, read, read_inputs

    return Pipeline(read, prepare, ImageSpec, read_inputs, baseline=image_baseline)


def in_mxnet() -> Implementation:
    from .model_mxnet import build, save
    from .train_mxnet import fit

    return Implementation(build, fit, save)


def in_torch(folder: Path, task: Any) -> Any:
    from .converted import Converted

    return Converted(folder, task)


RECIPE = Recipe(
    __name__,
    config=Config,
    task=Task.classification,
    pipeline=pipeline,
    backends={Backend.mxnet: in_mxnet},
    converted=in_torch,
    needs=["mxnet", "gluoncv", "opencv-python-headless", "imagecodecs", "pillow-heif", "simplejpeg", "tifffile"],
    predict_settings=PREDICT_SETTINGS,
    public_sets={"fashion_mnist": FASHION_MNIST},
)
