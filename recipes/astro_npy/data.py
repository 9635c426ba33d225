"""Cutouts to batches. BandSpec finds and reads the files, and cutouts.py says what is done to each."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from trainbook.common.data.array.spec import BandSpec
from trainbook.common.data.image.symmetries import flip, turn
from trainbook.common.data.spec import TrainingSet

from .config import Config
from .reading import CutoutReader, Reading, shared_noise

Pattern = list[list[float | None]]


@dataclass(kw_only=True)
class CutoutSpec(BandSpec):
    name: str  # model.name
    channels: int  # model.width
    reading: Reading

    reader_class = CutoutReader

    @classmethod
    def choose_reading(cls, sample: list[Any], config: Config) -> Reading:
        """The commonest shape, and perhaps one noise level for all cutouts."""
        reading = Reading.of_sample(sample, config)
        return replace(reading, noise=config.data.noise or shared_noise(sample, reading, config.data))

    @classmethod
    def fit(cls, data: TrainingSet) -> Self:
        """Decide whether to rotate, and resolve the other settings that depend on the training cutouts."""
        from .orientation import may_rotate  # late, since it imports much that predicting does not need

        config = data.config
        config.resolve(len(data.split.train))
        if config.data.rotate is None:
            config.data.rotate = may_rotate(data)
        reading = replace(data.rows.store.reader.reading, rotate=config.data.rotate, flip=config.data.flip)
        config.data.noise = reading.noise
        config.data.keep_flux = reading.noise is not None
        return cls(
            name=config.model.name, channels=config.model.width, reading=reading, pixel_scales=cls.scales_of(data)
        )

    def encode(self, inputs: list[np.ndarray]) -> np.ndarray:
        return np.array(inputs, np.float32)  # (batch, bands, height, width)

    def views(self, batch: Any) -> list[Any]:
        """The allowed quarter turns and mirror images. Only a square keeps its shape under all of them."""
        reading = self.reading
        turns = range(0, 4, 1 if reading.height == reading.width else 2) if reading.rotate else [0]
        mirrored = [batch, flip(batch, -1)] if reading.flip else [batch]
        return [turn(view, quarters) for view in mirrored for quarters in turns]

    def reading_settings(self) -> dict[str, Any]:
        names = ("hdu", "layout", "resample", "noise", "rotate", "flip")
        size = f"{self.reading.height}x{self.reading.width}"
        kept = {"data.size": size, "data.keep_flux": self.reading.noise is not None}
        return kept | {f"data.{name}": getattr(self.reading, name) for name in names}

    def probe(self) -> list[Pattern]:
        """Small patterns, with a background, bright pixels and a NaN."""
        patterns = (5 + np.random.default_rng(0).normal(size=(3, 7, 7)) ** 3).round(3).tolist()
        patterns[0][2][3] = None
        return patterns

    def probe_inputs(self, probe: list[Pattern]) -> list[np.ndarray]:
        """Each pattern is tiled to a little off the model's size, so that it is both padded and cropped."""
        reading = self.reading
        rows = np.arange(reading.height + 1) % 7
        columns = np.arange(max(reading.width - 1, 2)) % 7
        gains = np.arange(1, reading.bands + 1)[:, None, None]
        patterns = np.array(probe, float) * (reading.noise or 1)
        return [CutoutReader(reading).prepare(each[rows][:, columns] * gains)[0] for each in patterns]
