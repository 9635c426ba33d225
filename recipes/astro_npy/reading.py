"""How every cutout is prepared, in training and in prediction, and whether all share one noise level."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from trainbook.common.console import say, warn
from trainbook.common.data.array.bands import BandFormat
from trainbook.common.data.array.spec import BandReader

from .config import CutoutSettings
from .copies import least_hash, thumbnail_of
from .cutouts import Flux, stretched, without_background

LEVELS_SAMPLED = 200
OTHER_UNITS = 30  # a cutout whose noise is this many times above or below the usual is probably in other units


@dataclass(frozen=True, kw_only=True)
class Reading(BandFormat):
    """The shape, and the settings under `data` that have these names."""

    noise: float | None = None
    rotate: bool = False
    flip: bool = False


class CutoutReader(BandReader):
    dtype = np.float16  # in the cache. Prediction rounds the same way, so that it sees what training saw

    def prepare(self, image: np.ndarray) -> tuple[np.ndarray, dict[str, Any], Flux]:
        """The pixels for the network, a note for the checks, and the whole cutout for `signature`."""
        flux = without_background(image)
        pixels = stretched(flux, self.shape[1:], resample=self.reading.resample, noise=self.reading.noise)
        return pixels.astype(self.dtype), {"holes": flux.holes, "noise": flux.noise}, flux

    def signature(self, decoded: Any) -> tuple[bytes, np.ndarray]:
        """A key and a thumbnail of the whole cutout, in units of its own noise, so no setting changes the split."""
        pixels, _, flux = decoded
        if flux.values.shape != pixels.shape or self.reading.noise:
            pixels = stretched(flux, flux.values.shape[1:], resample=False, noise=None).astype(self.dtype)
        return least_hash(pixels), thumbnail_of(flux.values)

    def warning(self, note: dict[str, Any]) -> str:
        if self.reading.noise and is_in_other_units(note["noise"], self.reading.noise):
            return "far fainter or brighter than the model's noise level. Check that they are in training's units."
        return ""


def is_in_other_units(noise: float, usual: float) -> bool:
    return not 1 / OTHER_UNITS <= noise / usual <= OTHER_UNITS


def shared_noise(sample: list[Any], reading: Reading, settings: CutoutSettings) -> float | None:
    """The usual noise level, if flux is to be kept. A redshift depends on flux, which each cutout's own would hide."""
    if not (settings.target if settings.keep_flux is None else settings.keep_flux):
        return None
    some = sample[:: len(sample) // (LEVELS_SAMPLED + 1) + 1]
    levels = [level for _, image in reading.read_all(some) if (level := without_background(image).noise)]
    if not levels:
        return None
    usual = float(f"{np.median(levels):.3g}")
    if not settings.keep_flux and np.mean([is_in_other_units(level, usual) for level in levels]) > 0.05:
        warn(
            f"The cutouts' noise runs from {min(levels):.3g} to {max(levels):.3g}, as if their units differed, so each "
            "is divided by its own. If they have one unit and their flux matters, set data.keep_flux=true."
        )
        return None
    say(f"Every cutout is divided by the same noise level, {usual:g}, so that its flux is kept.")
    return usual
