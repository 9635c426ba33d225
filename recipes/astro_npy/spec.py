"""model.json: all that is needed, beside the weights, to build the network and to feed it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from . import cutouts

STORED = np.float16  # in the cache. Prediction rounds the same way, so that it sees what training saw


@dataclass(frozen=True)
class Reading:
    """How a file becomes the network's input."""

    bands: int
    height: int
    width: int
    hdu: str | None
    layout: str
    resample: bool
    noise: float | None
    rotate: bool = False
    flip: bool = False

    def prepare(self, cutout: np.ndarray, name: Path | str) -> np.ndarray:
        if len(cutout) != self.bands:
            detail = f"has {len(cutout)} bands of {cutout.shape[1]}x{cutout.shape[2]}, and the model takes {self.bands}"
            raise cutouts.BadCutout("other band count", name, detail)
        return cutouts.prepare(cutout, (self.height, self.width), self.resample, self.noise, name).astype(STORED)

    def views(self, cutouts: np.ndarray) -> list[np.ndarray]:
        """The allowed quarter turns and mirror images. Only a square keeps its shape under all of them."""
        turns = range(0, 4, 1 if self.height == self.width else 2) if self.rotate else [0]
        mirrored = [cutouts, cutouts[..., ::-1]] if self.flip else [cutouts]
        return [np.rot90(view, turn, (-2, -1)) for view in mirrored for turn in turns]

    def read(self, path: Path) -> np.ndarray:
        return cutouts.read_cutout(path, self.hdu, self.layout)


@dataclass(frozen=True)
class Spec:
    name: str
    channels: int
    classes: list[str]
    reading: Reading
    class_shares: list[float] | None = None  # of the training rows, if the loss was balanced
    pixel_scales: list[float] | None = None  # the least and the greatest, in arcseconds, if the files gave any

    def logit_offsets(self) -> np.ndarray:
        """A balanced loss teaches that classes are equally common. Adding these to the logits restores their shares."""
        return np.log(self.class_shares or np.ones(len(self.classes))).astype(np.float32)

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Spec":
        return replace(cls(**saved), reading=Reading(**saved["reading"]))
