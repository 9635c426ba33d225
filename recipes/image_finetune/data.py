"""Class folders or a table of paths to batches of RGB images."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from trainbook.common.console import say
from trainbook.common.data.dataset import Input, Labelled, Preprocessing, Spec
from trainbook.common.data.image.class_images import ImageRows, read_class_images
from trainbook.common.data.image.images import for_display, probe_images, through_files, usual_size
from trainbook.common.data.image.inputs import image_inputs
from trainbook.common.data.image.symmetries import flip
from trainbook.common.data.splits import Split
from trainbook.common.errors import require

from .config import Config
from .edges import uncropped_size
from .pretrained import Backbone, find_backbone
from .table import ChooseSize, is_table, listed_paths, read_tables


@dataclass(frozen=True)
class ImageSpec(Spec):
    backbone: Backbone
    size: list[int]  # the height and width to which files are resized
    network_size: list[int]  # those to which the network then enlarges them
    flip: bool
    bits: int | None  # training's data.bits, which predict uses unless it is given another
    peaks: list[int] | None  # the training files' depth, as in bit_depths.py
    column: str | None  # training's data.image, likewise

    def encode(self, inputs: list[np.ndarray]) -> np.ndarray:
        """(batch, 3, height, width), from 0 to 1. The network standardises the pixels itself."""
        return np.array([image / np.float32(np.iinfo(image.dtype).max) for image in inputs])

    def views(self, batch: Any) -> list[Any]:
        return [batch, flip(batch, -1)] if self.flip else [batch]

    def pictures(self, value: np.ndarray) -> list[np.ndarray]:
        return [for_display(value)]

    def reading_settings(self) -> dict[str, Any]:
        return {"data.size": "x".join(map(str, self.network_size))}

    def continued_from(self, earlier: Self) -> Self:
        """The network enlarges images of any size, so the new files keep their own."""
        return replace(self, backbone=earlier.backbone)

    def probe(self) -> list[Any]:
        return probe_images()

    def probe_inputs(self, probe: list[Any]) -> list[np.ndarray]:
        return [image.pixels for image in through_files(probe, *self.size)]

    def preprocessing(self) -> Preprocessing:
        steps = [
            "Read the image as RGB, upright by its EXIF orientation, with anything transparent over mid-grey.",
            "Resize it to `height` and `width` with OpenCV's INTER_AREA, in its own integer type.",
            f"Divide by 255, or by {2 ** (self.bits or 16) - 1:,} for a 16-bit file, and put the channels first.",
        ]
        values = {"height": self.size[0], "width": self.size[1], "pretrained_licence": self.backbone.licence}
        return Preprocessing("images", steps, values)


def network_size(size: Sequence[int], backbone: Backbone) -> Sequence[int]:
    """The backbone's own size, or four times the side of smaller images: more would add time and no detail."""
    if backbone.has_fixed_size:
        return backbone.size
    side = 32 * max(round(4 * max(size) / 32), 2)  # most networks halve the side five times
    return [min(side, own) for own in backbone.size]


def read(config: Config, data: Path, test_data: Path | None) -> ImageRows:
    has_columns = config.data.image or config.data.label or config.data.group
    require(
        is_table(data) or not has_columns, f"data.image, data.label and data.group need a table, and {data} is none."
    )

    def cached_size(files: Any) -> tuple[int, int]:
        """Large images are shrunk, and small ones stay small."""
        size = usual_size(files)
        largest = config.data.chosen_size() or network_size(size, find_backbone(config.model.name))
        height, width = map(min, size, largest)
        return height, width

    return read_rows(config, data, test_data, cached_size)


def read_labels(source: Path, spec: ImageSpec, config: Config) -> Labelled:
    """For `evaluate`, which must not need the pretrained model."""
    return Labelled.of(read_rows(config, source, None, lambda _: (spec.size[0], spec.size[1])))


def read_rows(config: Config, data: Path, test_data: Path | None, choose_size: ChooseSize) -> ImageRows:
    if is_table(data):
        return read_tables(data, test_data, config.data, choose_size)
    return read_class_images(data, test_data, config.data, config.data.bits, choose_size)


def prepare(rows: ImageRows, split: Split, outputs: int, config: Config) -> ImageSpec:
    """Find the pretrained model, and choose the size at which it sees the images."""
    settings, saved = config.data, rows.saved_model  # on resuming, or with --init, so its files are not needed
    backbone = Backbone(**saved["backbone"]) if saved else find_backbone(config.model.name)
    size = list(rows.inputs[split.train[0]].shape[1:])
    height, width = settings.chosen_size() or network_size(size, backbone)
    config.resolve(height, width)
    if not (saved and saved["network_size"] == [height, width]):  # saved weights keep the size that they are for
        height, width = uncropped_size([height, width], backbone)
    weights = (
        f"weights of {backbone.source} (licence: {backbone.licence})" if config.model.pretrained else "random weights"
    )
    say(f"Network: {backbone.architecture} at {height}x{width}, starting from {weights}.")
    return ImageSpec(backbone, size, [height, width], settings.flip, settings.bits, rows.peaks, settings.image)


def read_inputs(source: Path | Sequence[Any], spec: ImageSpec, task: Any, config: Config) -> Iterator[Input]:
    settings, bits = config.data, config.data.bits or spec.bits
    if not (isinstance(source, Path) and is_table(source)):
        return image_inputs(source, spec.size, settings, bits, spec.peaks)
    paths = listed_paths(source, settings, settings.image or spec.column)
    images = image_inputs(paths, spec.size, settings, bits, spec.peaks)
    return (Input(str(number), image.value) for number, image in enumerate(images, 1))
