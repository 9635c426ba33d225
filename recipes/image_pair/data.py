"""Pairs of images to standardised batches. TwoImageSpec reads the lists and the files, and this says what follows."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from trainbook.common.console import say
from trainbook.common.data.image.images import mean_and_std
from trainbook.common.data.image.pairs import TwoImageSpec
from trainbook.common.data.spec import Preprocessing, TrainingSet

from .augment import symmetric_views
from .config import Network
from .motion import FLOW_PLANES, PLANES, as_floats, half, with_motion

EPSILON = 1e-5  # in BatchNorm, and under the root of a feature's length
SMALLEST_STD = 0.01  # so that a plane of motion that hardly varies is not magnified without end


@dataclass(kw_only=True)
class PairSpec(TwoImageSpec):
    features: int  # model.width
    reach: int
    symmetries: list[str]
    has_ridge: bool  # see ridge.py
    pixel_mean: float  # of the training images, where white is 1
    pixel_std: float
    motion_means: list[float] = field(default_factory=list)  # of each plane that follows an image's colours
    motion_stds: list[float] = field(default_factory=list)

    @classmethod
    def planes_for(cls, network: str) -> Callable[[np.ndarray], np.ndarray]:
        """What turns a pair into the network's input. The flow costs more than a step of training, so it is cached."""
        return with_motion if network == Network.flow else as_floats

    @classmethod
    def fit(cls, data: TrainingSet) -> Self:
        """Measure the training pairs, and resolve the settings that depend on them."""
        config = data.config
        store = data.rows.store
        train = data.split.train
        measured = cls.measure(data)
        config.resolve(len(train))
        mean, std = mean_and_std(lambda place: as_floats(store.arrays[place], float), np.unique(store.items[train]))
        spec = cls(
            **measured,
            features=config.model.width,
            reach=config.model.reach,
            symmetries=config.data.declared_symmetries(),
            has_ridge=config.model.name == Network.flow and not data.task.classes,
            pixel_mean=mean,
            pixel_std=max(std, 1e-6),
        )
        if spec.name == Network.flow:
            spec.motion_means, spec.motion_stds = motion_scales(store.inputs.pixels, train)
        say(f"Symmetries: {', '.join(spec.symmetries) or 'none declared, so no image is flipped or swapped'}.")
        if shift := config.data.shift:
            say(f"Training moves both images alike, by up to data.shift={shift}. Use 0 if position is the target.")
        return spec

    def encode(self, inputs: list[np.ndarray]) -> np.ndarray:
        """(batch, planes, height, width), standardised."""
        mean, std = self.mean_and_std()
        batch = np.array(inputs, np.float32)
        batch -= mean
        batch *= 1 / std
        return batch

    def views(self, batch: Any) -> list[Any]:
        return symmetric_views(batch, self.symmetries)

    def has_learnt_validation_rows(self) -> bool:
        return self.has_ridge

    def mean_and_std(self) -> tuple[np.ndarray, np.ndarray]:
        """Each is (planes, 1, 1)."""
        of_one_image = [[self.pixel_mean] * 3 + self.motion_means, [self.pixel_std] * 3 + self.motion_stds]
        mean, std = np.tile(of_one_image, 2).astype(np.float32)[:, :, None, None]
        return mean, std

    def input_shape(self) -> tuple[int, int, int]:
        if self.name == Network.flow:
            return 2 * PLANES, half(self.height), half(self.width)
        return 6, self.height, self.width

    def last_stride(self) -> int:
        """The stride of the appearance branch's last layer. On a batch of one, BatchNorm needs two places left."""
        return 2 if max(self.height, self.width) > 8 else 1

    def preprocessing(self) -> Preprocessing:
        described = super().preprocessing()
        return described._replace(values={"symmetries": self.symmetries} | described.values)


def motion_scales(planes: np.ndarray, rows: np.ndarray) -> tuple[list[float], list[float]]:
    """The means and deviations of the four planes of motion.

    Each image has seven: three of colour, two of flow, the flow's error and the texture. The flow keeps its zero,
    and has one scale for both axes, so that a flip or a turn may come before or after.
    """
    _, flow_std = mean_and_std(lambda row: planes[row, FLOW_PLANES], rows)
    error_mean, error_std = mean_and_std(lambda row: planes[row, [5, 12]], rows)
    texture_mean, texture_std = mean_and_std(lambda row: planes[row, [6, 13]], rows)
    stds = [max(std, SMALLEST_STD) for std in (flow_std, flow_std, error_std, texture_std)]
    return [0, 0, error_mean, texture_mean], stds
