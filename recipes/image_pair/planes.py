"""Each pair as the network takes it. The flow costs more than a step of training, so it is cached."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from trainbook.common.data.cache import MapsPixels, cached, require_room
from trainbook.common.data.image.images import cv2, on_threads
from trainbook.common.data.image.store import ImageStore

from .config import Network
from .motion import PLANES, as_floats, half, with_motion


def planes_of(network: str, pair: np.ndarray, portable_flow: bool = True) -> np.ndarray:
    """Training and prediction both call this. `pair` is the two images' three planes each, as (6, height, width)."""
    return with_motion(pair, portable_flow) if network == Network.flow else as_floats(pair)


def planes_shape(network: str, height: int, width: int) -> tuple[int, int, int]:
    return (2 * PLANES, half(height), half(width)) if network == Network.flow else (6, height, width)


@dataclass
class PlaneStore(MapsPixels):
    """store[row] is that pair's planes. They are all computed when the first is asked for."""

    network: str
    images: ImageStore
    pairs: np.ndarray  # (rows, 2): places in `images`
    portable_flow: bool = True

    def __getitem__(self, row: int) -> np.ndarray:
        return self.pixels[row]

    @cached_property
    def pixels(self) -> np.ndarray:
        return np.asarray(np.memmap(self.file, np.float32, "r", shape=self.shape()))

    @cached_property
    def file(self) -> Path:
        method = self.network, self.portable_flow, cv2.__version__
        key = "pair planes", method, self.images.file.parent.name, self.pairs.tobytes()
        return cached(key, self._write, code=Path(__file__).parent) / "planes"

    def shape(self) -> tuple[int, ...]:
        return len(self.pairs), *planes_shape(self.network, *self.images.size)

    def _write(self, folder: Path) -> None:
        require_room(folder, 4 * math.prod(self.shape()))
        images = self.images.pixels
        with (folder / "planes").open("wb") as file:
            for planes in on_threads(
                lambda two: planes_of(self.network, np.concatenate(images[two]), self.portable_flow), list(self.pairs)
            ):
                file.write(planes.data)
