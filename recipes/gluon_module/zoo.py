"""GluonCV's classifiers, and the repairs that its import needs."""

import sys
import warnings
from collections.abc import Callable

from PIL import ImageFile

from trainbook.common.errors import require, suggestion
from trainbook.common.training.mxnet_backend import gluon

# The rest of the zoo is for detection, segmentation or video, and would download a pretrained base.
FAMILIES = {"alexnet", "cifarresnet", "cifarresnext", "cifarwideresnet", "densenet", "inception", "mobilenet"}
FAMILIES |= {"mobilenetv3", "resnest", "resnet", "resnetv1b", "resnext", "senet", "squeezenet", "vgg", "xception"}
BROKEN = {"resnet50_v1b_gn", "resnet101_v1b_gn"}  # GluonCV's GroupNorm cannot be made into a symbol


def zoo_classifier(name: str, classes: int) -> gluon.HybridBlock:
    """An untrained classifier from GluonCV's zoo."""
    makers = {
        name: make
        for name, make in zoo_models().items()
        if make.__module__.rpartition(".")[2] in FAMILIES and name not in BROKEN
    }
    require(
        name.lower() in makers,
        f"GluonCV has no classifier {name!r} that works here.{suggestion(name, makers)} See the recipe's README.",
    )
    return makers[name.lower()](classes=classes, pretrained=False)  # two of them have no default for it


def zoo_models() -> dict[str, Callable[..., gluon.HybridBlock]]:
    torch = sys.modules.get("torch")
    takes_truncated = ImageFile.LOAD_TRUNCATED_IMAGES
    sys.modules["torch"] = None  # type: ignore[assignment]  # GluonCV raises if it can import torch 2
    try:
        with warnings.catch_warnings(action="ignore"):
            from gluoncv.model_zoo.model_zoo import _models
    finally:
        ImageFile.LOAD_TRUNCATED_IMAGES = takes_truncated  # GluonCV turns it on, and half an image would pass
        del sys.modules["torch"]
        if torch:
            sys.modules["torch"] = torch
    return _models
