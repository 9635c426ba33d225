"""Image files, RecordIO, IDX files or the user's own Dataset to batches of images with their channels first."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from trainbook.common.console import say
from trainbook.common.data.image.images import mean_and_std
from trainbook.common.data.image.pictures import PictureSpec
from trainbook.common.data.spec import TrainingSet
from trainbook.common.errors import require

from .config import DEFAULT_LONGER_SIDE, DEFAULT_SHORTER_SIDE, MAX_SIDE, Bridge, Config

MAX_ARRAY_VALUES = 2**31 - 1


def on_byte_scale(image: np.ndarray) -> np.ndarray:
    return image / np.float32(257) if image.dtype == np.uint16 else image


@dataclass(kw_only=True)
class ImageSpec(PictureSpec):
    name: str  # these two are the settings under `model`
    width: int
    channels: int
    mean: float  # of the training pixels. These run from 0 to 255, or are as the user's Dataset gives them
    std: float
    from_dataset: bool  # its transforms are the user's, so image files cannot be predicted
    is_bytes: bool  # a Dataset that gives floats must do so in prediction too

    keeps_grey = True

    @property
    def shape(self) -> list[int]:
        return [self.channels, *self.size]

    @classmethod
    def choose_size(cls, usual: tuple[int, int], config: Config) -> tuple[int, int]:
        """The images' usual size, shrunk in proportion if it is large."""
        scale = max(DEFAULT_LONGER_SIDE / max(usual), DEFAULT_SHORTER_SIDE / min(usual))
        scale = min(scale, MAX_SIDE / max(usual), 1)
        return config.data.chosen_size() or (max(round(usual[0] * scale), 4), max(round(usual[1] * scale), 4))

    @classmethod
    def fit(cls, data: TrainingSet) -> Self:
        """Measure the training pixels, and resolve the settings that depend on the training images."""
        config = data.config
        train = data.split.train
        first = data.rows.inputs[train[0]]
        require(
            config.bridge == Bridge.stream or len(train) * first.size <= MAX_ARRAY_VALUES,
            f"An NDArray holds at most {MAX_ARRAY_VALUES:,} values, and these images have more. Use bridge=stream.",
        )
        config.resolve(len(train), min(first.shape[1:]))
        say(
            f"Images are {'x'.join(map(str, first.shape))} (channels x height x width). "
            f"bridge={config.bridge}, data.shift={config.data.shift}, data.flip={str(config.data.flip).lower()}."
        )
        mean, std = mean_and_std(lambda row: on_byte_scale(data.rows.inputs[row]), train)
        from_dataset = bool(config.data.dataset)
        return cls(
            **({"size": list(first.shape[1:])} if from_dataset else cls.measure(data)),
            name=config.model.name,
            width=config.model.width,
            channels=len(first),
            mean=mean,
            std=std or 1.0,
            from_dataset=from_dataset,
            is_bytes=first.dtype == np.uint8 or not from_dataset,
        )

    def encode(self, inputs: list[np.ndarray]) -> np.ndarray:
        """(batch, channels, height, width). The network standardises the pixels itself."""
        return np.array([self.fitted(image) for image in inputs], np.float32)

    def fitted(self, image: np.ndarray) -> np.ndarray:
        """The image with the model's channels. Colours are averaged for a grey model, and grey is repeated."""
        image = on_byte_scale(image)
        if len(image) == self.channels:
            return image
        if self.channels == 1:
            return image.mean(axis=0, keepdims=True)
        return image[np.arange(self.channels) % len(image)]

    @classmethod
    def inputs(cls, config: Config, trained: Self | None) -> Any:
        if not (trained.from_dataset if trained else config.data.dataset):
            require(not config.data.dataset, "This model learnt from image files, and takes no data.dataset.")
            return super().inputs(config, trained)
        from .own_dataset import Datasets

        return Datasets(config, trained)

    @classmethod
    def store(cls, examples: Any, config: Config, trained: Self | None) -> Any:
        """A Dataset's images are not cached, since its transforms may be random."""
        return examples.kind.store(examples) if config.data.dataset else super().store(examples, config, trained)

    def stream(self, examples: Any, config: Config) -> Iterator[Any]:
        return iter(examples.kind.images[0]) if self.from_dataset else super().stream(examples, config)

    def reading_settings(self) -> dict[str, Any]:
        return {} if self.from_dataset else {"data.size": "x".join(map(str, self.size)), "data.dataset": None}

    def continued_from(self, earlier: Self) -> Self:
        is_alike = (self.from_dataset, self.is_bytes) == (earlier.from_dataset, earlier.is_bytes)
        require(is_alike, "The earlier run learnt from a Dataset, so --init needs one whose pixels have the same type.")
        return super().continued_from(earlier)

    def probe_inputs(self, probe: list[Any]) -> list[np.ndarray]:
        images = super().probe_inputs(probe)
        return images if self.is_bytes else [(image / 64 - 2) * self.std + self.mean for image in images]

    def raw_probe(self, folder: Path) -> list[Any]:
        require(not self.from_dataset, "This model needs your Dataset's transforms, and so MXNet. Use --onnx.")
        return super().raw_probe(folder)
