"""Images to batches. PictureSpec reads class folders, tables of paths and the rest, and this says what follows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from trainbook.common.console import say
from trainbook.common.data.image.pictures import PictureSpec
from trainbook.common.data.image.symmetries import flip
from trainbook.common.data.settings import Resize
from trainbook.common.data.spec import Preprocessing, TrainingSet

from .backbone import Backbone
from .config import Config


@dataclass(kw_only=True)
class ImageSpec(PictureSpec):
    backbone: Backbone
    network_size: list[int]  # the height and width to which the network enlarges the images
    flip: bool

    @classmethod
    def choose_size(cls, usual: tuple[int, int], config: Config) -> tuple[int, int]:
        """Large images are shrunk as they are read, and small ones stay small."""
        from .pretrained import find_backbone  # late, since an exported folder has neither torch nor timm

        largest = config.data.chosen_size() or network_size(usual, find_backbone(config.model.name))
        height, width = map(min, usual, largest)
        return height, width

    @classmethod
    def new_reader(cls, examples: Any, config: Config) -> Any:
        """Resize as the pretrained model expects, which is also how most other programs do it."""
        from .pretrained import find_backbone

        config.data.resize = config.data.resize or Resize(find_backbone(config.model.name).resize)
        return replace(super().new_reader(examples, config), resize=str(config.data.resize))

    @classmethod
    def fit(cls, data: TrainingSet) -> Self:
        """Find the pretrained model, and choose the size at which it sees the images."""
        from .edges import uncropped_size
        from .pretrained import find_backbone

        config = data.config
        measured = cls.measure(data)  # the base class's fields, such as the size at which files were read
        backbone = data.earlier.backbone if data.earlier else find_backbone(config.model.name)
        size = list(config.data.chosen_size() or network_size(measured["size"], backbone))
        config.resolve(len(data.split.train), size)
        if not (data.earlier and data.earlier.network_size == size):  # saved weights keep the size that they are for
            size = uncropped_size(size, backbone)
        pretrained = f"weights of {backbone.source} (licence: {backbone.licence})"
        start = pretrained if config.model.pretrained else "random weights"
        say(f"Network: {backbone.architecture} at {size[0]}x{size[1]}, starting from {start}.")
        return cls(**measured, backbone=backbone, network_size=size, flip=config.data.flip)

    def encode(self, inputs: list[np.ndarray]) -> np.ndarray:
        """(batch, 3, height, width), from 0 to 1. The network standardises the pixels itself."""
        return np.array([image / np.float32(np.iinfo(image.dtype).max) for image in inputs])

    def views(self, batch: Any) -> list[Any]:
        return [batch, flip(batch, -1)] if self.flip else [batch]

    def reading_settings(self) -> dict[str, Any]:
        return {"data.size": "x".join(map(str, self.network_size)), "data.resize": self.resize}

    def continued_from(self, earlier: Self) -> Self:
        """The network enlarges images of any size, so the new files keep their own."""
        return replace(self, backbone=earlier.backbone)

    def preprocessing(self) -> Preprocessing:
        height, width = self.size
        values = {"height": height, "width": width, "resize": self.resize, "pretrained_licence": self.backbone.licence}
        return Preprocessing("images", values)


def network_size(size: Sequence[int], backbone: Backbone) -> Sequence[int]:
    """The backbone's own size, or five times the side of smaller images: more would add time and no detail."""
    if backbone.has_fixed_size:
        return backbone.size
    side = 32 * max(round(5 * max(size) / 32), 2)  # most networks halve the side five times
    return [min(side, own) for own in backbone.size]
