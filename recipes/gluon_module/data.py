"""Class folders, RecordIO, IDX files or the user's own Dataset to batches of images with their channels first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from trainbook.common.config.settings import Backend, Device
from trainbook.common.console import say
from trainbook.common.data.dataset import Input, Preprocessing, Spec
from trainbook.common.data.image.class_images import ImageRows, read_class_images
from trainbook.common.data.image.images import for_display, mean_and_std, probe_images, through_files, usual_size
from trainbook.common.data.image.inputs import image_inputs
from trainbook.common.data.image.recordio import ImageFile
from trainbook.common.data.splits import Split
from trainbook.common.errors import require
from trainbook.common.training.backends import why_unusable

from . import idx
from .config import DEFAULT_LONGER_SIDE, DEFAULT_SHORTER_SIDE, MAX_SIDE, Bridge, Config

MAX_ARRAY_VALUES = 2**31 - 1


def on_byte_scale(image: np.ndarray) -> np.ndarray:
    return image / np.float32(257) if image.dtype == np.uint16 else image


@dataclass(frozen=True)
class ImageSpec(Spec):
    name: str  # these two are the settings under `model`
    width: int
    shape: list[int]  # channels, height, width
    mean: float  # of the training pixels. These run from 0 to 255, or are as the user's Dataset gives them
    std: float
    from_dataset: bool  # its transforms are the user's, so image files cannot be predicted
    is_bytes: bool  # a Dataset that gives floats must do so in prediction too
    bits: int | None = None  # training's data.bits, which predict uses unless it is given another
    peaks: list[int] | None = None  # the training files' depth, as in bit_depths.py; None: predict does not check it

    def encode(self, inputs: list[np.ndarray]) -> np.ndarray:
        """(batch, channels, height, width). The network standardises the pixels itself."""
        return np.array([self.fitted(image) for image in inputs], np.float32)

    def fitted(self, image: np.ndarray) -> np.ndarray:
        """With the model's channels: colours are averaged for a grey model, and grey is repeated for a coloured one."""
        image, channels = on_byte_scale(image), self.shape[0]
        if len(image) == channels:
            return image
        return image.mean(axis=0, keepdims=True) if channels == 1 else image[np.arange(channels) % len(image)]

    def pictures(self, value: np.ndarray) -> list[np.ndarray]:
        if value.dtype.kind == "f":
            value = (255 * (value - value.min()) / (np.ptp(value) or 1)).astype(np.uint8)
        return [for_display(value[np.arange(3) % len(value)])]

    def preprocessing(self) -> Preprocessing:
        channels, height, width = self.shape
        steps = ["Prepare each image as your Dataset does, with its channels first."]
        if not self.from_dataset:
            steps = [
                f"Read each image upright, as {'RGB' if channels == 3 else 'grey'}, on a scale from 0 to 255.",
                f"Resize it to {height}x{width} (height x width) by area, as cv2.INTER_AREA does.",
                "Put its channels first. The graph standardises the pixels itself.",
            ]
        return Preprocessing(input_name="images", steps=steps, values={})

    def reading_settings(self) -> dict[str, Any]:
        return {} if self.from_dataset else {"data.size": f"{self.shape[1]}x{self.shape[2]}", "data.dataset": None}

    def continued_from(self, earlier: Self) -> Self:
        is_alike = (self.from_dataset, self.is_bytes) == (earlier.from_dataset, earlier.is_bytes)
        require(is_alike, "The earlier run learnt from a Dataset, so --init needs one whose pixels have the same type.")
        return super().continued_from(earlier)

    def probe(self) -> list[Any]:
        return probe_images()

    def probe_inputs(self, probe: list[Any]) -> list[np.ndarray]:
        images = [image.pixels for image in through_files(probe, *self.shape[1:])]
        return images if self.is_bytes else [(image / 64 - 2) * self.std + self.mean for image in images]


def read(config: Config, data: Path, test_data: Path | None) -> ImageRows:
    settings, size = config.data, config.data.chosen_size()
    if settings.dataset:
        reason = why_unusable(Backend.mxnet, Device.cpu)
        require(not reason, f"data.dataset needs MXNet: {reason}.")
        from .own_dataset import read_datasets

        return read_datasets(config, data, test_data)
    if idx.files_to_predict(data):
        return idx.read_folder(data, test_data, size)
    return read_class_images(data, test_data, settings, settings.bits, lambda paths: size or default_size(paths))


def default_size(paths: Sequence[ImageFile]) -> tuple[int, int]:
    """The images' usual size, shrunk in proportion if it is large."""
    size = usual_size(paths)
    scale = max(DEFAULT_LONGER_SIDE / max(size), DEFAULT_SHORTER_SIDE / min(size))
    scale = min(scale, MAX_SIDE / max(size), 1)
    return max(round(size[0] * scale), 4), max(round(size[1] * scale), 4)


def prepare(rows: ImageRows, split: Split, outputs: int, config: Config) -> ImageSpec:
    """Measure the training pixels, and resolve the settings that depend on the training images."""
    mean, std = mean_and_std(lambda row: on_byte_scale(rows.inputs[row]), split.train)
    first, model, from_dataset = rows.inputs[split.train[0]], config.model, bool(config.data.dataset)
    require(
        config.bridge == Bridge.stream or len(split.train) * first.size <= MAX_ARRAY_VALUES,
        f"An NDArray holds at most {MAX_ARRAY_VALUES:,} values, and these images have more. Use bridge=stream.",
    )
    config.resolve(len(split.train), min(first.shape[1:]))
    say(
        f"Images are {'x'.join(map(str, first.shape))} (channels x height x width). "
        f"bridge={config.bridge}, data.shift={config.data.shift}, data.flip={str(config.data.flip).lower()}."
    )
    shape, is_bytes = list(first.shape), first.dtype == np.uint8 or not from_dataset
    return ImageSpec(
        model.name, model.width, shape, mean, std or 1.0, from_dataset, is_bytes, config.data.bits, rows.peaks
    )


def read_inputs(source: Path | Sequence[Any], spec: ImageSpec, task: Any, config: Config) -> Iterator[Input]:
    settings, size = config.data, spec.shape[1:]
    if spec.from_dataset:
        from .own_dataset import dataset_inputs

        return dataset_inputs(source, spec, settings)
    require(
        not settings.dataset, "This model learnt from image files, so it predicts those, and takes no data.dataset."
    )
    if isinstance(source, Path) and (paths := idx.files_to_predict(source)):
        return idx.read_inputs(paths, size)
    return image_inputs(source, size, settings, settings.bits or spec.bits, spec.peaks)
