"""Pairs of images to standardised batches. reading.py reads them, and linked_splits.py splits them."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np

from trainbook.common.console import listing, say
from trainbook.common.data.dataset import Preprocessing, Rows, Spec
from trainbook.common.data.image.bit_depths import peak_range
from trainbook.common.data.image.images import for_display, mean_and_std, probe_images, through_files
from trainbook.common.data.image.store import ImageStore
from trainbook.common.data.settings import listed_names
from trainbook.common.data.splits import Split
from trainbook.common.errors import require

from .augment import symmetric_views
from .config import Config, Network
from .flux import STEPS as FLUX_STEPS
from .flux import Flux
from .motion import STEPS
from .planes import PlaneStore, planes_of, planes_shape

EPSILON = 1e-5  # in BatchNorm, and under the root of a feature's length
SMALLEST_STD = 0.01  # so that a plane of motion that hardly varies is not magnified without end


@dataclass(kw_only=True)
class PairRows(Rows):
    inputs: PlaneStore  # inputs[row] is the first image's planes and then the second's
    store: ImageStore  # each image once
    pairs: np.ndarray  # (rows, 2): places in the store
    paths: np.ndarray  # (rows, 2): as they were written
    groups: np.ndarray  # each row's value of data.group, or an empty string
    references: list[int]  # the places of the images that data.reference names
    columns: list[str]  # the names of the path columns, in order; empty if the list had no header
    flux: Flux | None  # how FITS or .npy files were read; None for pictures


@dataclass(frozen=True)
class PairSpec(Spec):
    name: str  # these three are the settings under `model`, where `features` is model.width
    features: int
    reach: int
    height: int
    width: int
    pixel_mean: float  # of the training images, where white is 1
    pixel_std: float
    symmetries: list[str]
    columns: list[str]  # as in PairRows
    bits: int | None = None  # training's data.bits, which predict uses unless it is given another
    peaks: list[int] | None = None  # the training files' depth, as in bit_depths.py; None: predict does not check it
    motion_means: list[float] = field(default_factory=list)  # of each plane that follows an image's colours
    motion_stds: list[float] = field(default_factory=list)
    flux: Flux | None = None  # as in PairRows
    portable_flow: bool = False  # the same in OpenCV 4 and 5. Only a run from before 0.2.0 lacks it

    def planes(self, pair: np.ndarray) -> np.ndarray:
        return planes_of(self.name, pair, self.portable_flow)

    def input_shape(self) -> tuple[int, int, int]:
        return planes_shape(self.name, self.height, self.width)

    def last_stride(self) -> int:
        """Of the appearance branch. On a batch of one, BatchNorm needs more than one place to be left."""
        return 2 if max(self.height, self.width) > 8 else 1

    def mean_and_std(self) -> tuple[np.ndarray, np.ndarray]:
        """Each is (planes, 1, 1)."""
        of_one_image = [[self.pixel_mean] * 3 + self.motion_means, [self.pixel_std] * 3 + self.motion_stds]
        mean, std = np.tile(of_one_image, 2).astype(np.float32)[:, :, None, None]
        return mean, std

    def encode(self, inputs: list[np.ndarray]) -> np.ndarray:
        """(batch, planes, height, width), standardised."""
        batch, (mean, std) = np.array(inputs, np.float32), self.mean_and_std()
        batch -= mean
        batch *= 1 / std
        return batch

    def views(self, batch: Any) -> list[Any]:
        return symmetric_views(batch, self.symmetries)

    def pictures(self, value: np.ndarray) -> list[np.ndarray]:
        colours = np.array([planes[:3] for planes in np.split(value, 2)])
        colours -= min(colours.min(), 0)  # stretched flux may be negative
        return [for_display(image) for image in (65535 * colours / max(colours.max(), 1)).astype(np.uint16)]

    def reading_settings(self) -> dict[str, Any]:
        return {"data.zero": self.flux.zero, "data.scale": self.flux.scale} if self.flux else {}

    def continued_from(self, earlier: Self) -> Self:
        require(
            bool(self.flux) == bool(earlier.flux),
            "One run has pictures and the other has FITS or .npy files, which share no scale. Train without --init.",
        )
        return replace(super().continued_from(earlier), flux=self.flux)

    def probe(self) -> list[Any]:
        """Each second image is the first, moved a little. Between unrelated images, rounding could decide the flow."""
        images = [np.kron(image, np.ones((3, 3), int)) for image in probe_images()[:3]]
        return [part.tolist() for image in images for part in (image[:, :, 1:], image[:, :, :-1])]

    def probe_inputs(self, probe: list[Any]) -> list[np.ndarray]:
        if flux := self.flux:
            values = flux.zero + flux.scale * np.array(probe) / 255
            images = np.array([flux.stretched(image, self.height, self.width) for image in values])
        else:
            images = np.array([image.pixels for image in through_files(probe, self.height, self.width)])
        return [self.planes(pair) for pair in images.reshape(-1, 6, self.height, self.width)]

    def preprocessing(self) -> Preprocessing:
        of_pictures = [
            "Read each image as RGB, upright by its EXIF orientation, with anything transparent over mid-grey.",
            "Resize it to `height` and `width` with OpenCV's INTER_AREA, in its own integer type.",
            f"Divide by 255, or by {2 ** (self.bits or 16) - 1:,} for a 16-bit file.",
        ]
        steps = [
            *(FLUX_STEPS if self.flux else of_pictures),
            *(
                STEPS
                if self.name == Network.flow
                else ["Stack the first image's red, green and blue, and then the second's."]
            ),
            "`columns` names the two, if training did. The `symmetries` are averaged inside.",
        ]
        values = {name: getattr(self, name) for name in ("portable_flow", "height", "width", "columns", "symmetries")}
        return Preprocessing("pairs", steps, values | ({"flux": asdict(self.flux)} if self.flux else {}))


def prepare(rows: PairRows, split: Split, outputs: int, config: Config) -> PairSpec:
    """Measure the training pairs, and resolve the settings that depend on them."""
    store, model, settings = rows.store, config.model, config.data
    white, trained = 1 if rows.flux else np.iinfo(store.dtype).max, np.asarray(rows.targets)[split.train]
    mean, std = mean_and_std(lambda place: store.pixels[place] / white, np.unique(rows.pairs[split.train]))
    symmetries = list(dict.fromkeys(listed_names(settings.symmetries)))
    config.resolve(len(split.train))
    declared = listing(symmetries) or "none declared, so no image is flipped or swapped"
    ranges = [f"from {each.min():.6g} to {each.max():.6g}" for each in trained.reshape(len(trained), -1).T]
    say(f"Training targets run {listing(ranges, 10)}. Symmetries: {declared}.")
    if settings.shift:
        say(f"Training moves both images alike, by up to data.shift={settings.shift}. Use 0 if position is the target.")
    network, depth = (model.name, model.width, model.reach), (settings.bits, peak_range(store.peaks))
    if saved := rows.saved_model:  # weights that go on training must get the inputs that they had
        rows.inputs.portable_flow = saved.get("portable_flow", False)
        motion = saved.get("motion_means", []), saved.get("motion_stds", [])
    else:
        motion = motion_scales(rows.inputs, split.train) if model.name == Network.flow else ([], [])
    scales = mean, max(std, 1e-6)
    return PairSpec(
        *network, *store.size, *scales, symmetries, rows.columns, *depth, *motion, rows.flux, rows.inputs.portable_flow
    )


def motion_scales(inputs: PlaneStore, rows: np.ndarray) -> tuple[list[float], list[float]]:
    """The flow keeps its zero, and has one scale for both axes, so that a flip or a turn may come before or after."""
    flow, error, texture = (
        mean_and_std(lambda row, planes=planes: inputs[row][planes], rows)  # type: ignore[misc]
        for planes in ([3, 4, 10, 11], [5, 12], [6, 13])
    )
    stds = flow[1], flow[1], error[1], texture[1]
    return [0, 0, error[0], texture[0]], [max(std, SMALLEST_STD) for std in stds]
