"""The network, in PyTorch: a timm model without its classifier, and a linear head."""

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from safetensors import SafetensorError
from torch import Tensor, nn

from trainbook.common.console import shorten
from trainbook.common.data.dataset import Data
from trainbook.common.errors import UserError, require

from .data import ImageSpec
from .pretrained import fetch


def build(spec: ImageSpec, outputs: int) -> nn.Module:
    """Training, prediction and export all take their network from here. Its weights are random until loaded."""
    return Classifier(spec, outputs)


class Classifier(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, spec: ImageSpec, outputs: int) -> None:
        super().__init__()
        self.size = tuple(spec.network_size)
        self.register_buffer("mean", torch.tensor(spec.backbone.mean).reshape(-1, 1, 1))
        self.register_buffer("std", torch.tensor(spec.backbone.std).reshape(-1, 1, 1))
        try:
            self.backbone = spec.backbone.create(spec.network_size).eval()
            with torch.no_grad():
                width = self.features(torch.zeros(1, 3, *self.size)).shape[1]
        except (AssertionError, RuntimeError) as error:
            raise UserError(
                f"{spec.backbone.architecture} does not run at {self.size} ({error}). "
                f"It was made for data.size={'x'.join(map(str, spec.backbone.size))}."
            ) from error
        self.backbone.train().eval()  # this clears what LeViT and its kin have just cached from the random weights
        self.head = nn.Linear(width, outputs)

    def features(self, images: Tensor) -> Tensor:
        """From (batch, 3, height, width), running from 0 to 1. Images are resized here, on the device."""
        images = (images - self.mean) / self.std
        if torch.compiler.is_exporting():  # a runtime chooses its own layout
            return self.backbone(enlarged_by_products(images, self.size))
        if images.shape[2:] != self.size:
            images = F.interpolate(images, self.size, mode="bicubic", antialias=images.shape[2:] > self.size)
        return self.backbone(images.contiguous(memory_format=torch.channels_last))  # the quicker layout

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.features(images))


def enlarged_by_products(images: Tensor, size: tuple[int, ...]) -> Tensor:
    """Bicubic enlargement as a matrix product for each axis. ONNX's own is slow, and OpenCV cannot load it."""
    if images.shape[2:] == size:
        return images
    for side in reversed(size):
        old = images.shape[3]
        # (old, side): each row is one pixel, enlarged. OpenCV's cubic filter is the same as torch's.
        matrix = cv2.resize(np.eye(old, dtype=np.float32), (side, old), interpolation=cv2.INTER_CUBIC)
        images = (images @ torch.from_numpy(matrix)).transpose(2, 3)
    return images


def load_pretrained(model: Classifier, data: Data) -> None:
    if not data.config.model.pretrained:
        return
    backbone = data.spec.backbone
    require(backbone.source, f"{backbone.architecture} has no weights on the Hugging Face hub. Choose another model.")
    file = fetch(backbone.source, "model.safetensors")
    # Naming the file keeps timm from falling back on a pickle.
    weights = {"file": str(file), "custom_load": False}
    if "num_classes" in backbone.arguments:
        weights["num_classes"] = backbone.arguments["num_classes"]
    try:
        pretrained = backbone.create(data.spec.network_size, pretrained=True, pretrained_cfg_overlay=weights)
    except (RuntimeError, SafetensorError) as error:
        raise UserError(
            f"{file} does not hold the weights of {backbone.architecture}: {shorten(str(error), 300)}"
        ) from None
    model.backbone.load_state_dict(pretrained.state_dict())


def freeze_slow_weights(backbone: nn.Module) -> None:
    """Freeze the first 1% of the weights, and any depthwise filters. On a CPU, their gradients take half of a step."""
    left_to_freeze = sum(map(torch.numel, backbone.parameters())) / 100
    for weight in backbone.parameters():
        left_to_freeze -= weight.numel()
        if left_to_freeze > 0 or (weight.ndim == 4 and weight.shape[1] == 1):
            weight.requires_grad = False
