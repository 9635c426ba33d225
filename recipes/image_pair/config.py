"""Every setting and its default. Those that all recipes share are explained in common/config/settings.py."""

import math
from dataclasses import dataclass, field
from enum import StrEnum, auto

from trainbook.common.config.group import SettingsGroup
from trainbook.common.config.settings import Settings, TrainSettings
from trainbook.common.data.image.bit_depths import require_valid_bits
from trainbook.common.data.settings import TABLE_READING, Layout, TargetSettings, height_and_width, listed_names
from trainbook.common.errors import require, suggestion

MAX_SIDE = 1024
DEFAULT_SIDE = 64
DEFAULT_LONGEST_SIDE = 512
MAX_BATCH_PIXELS = 32 * MAX_SIDE**2  # pairs x height x width
SYMMETRIES = ("hflip", "vflip", "rot90", "rot180", "swap")

# What `predict` accepts.
PREDICT_SETTINGS = [*TABLE_READING, "data.root", "data.images", "data.bits", "data.hdu", "data.layout"]


class Network(StrEnum):
    flow = auto()
    correlation = auto()  # matches the images itself, without optical flow


@dataclass
class Data(TargetSettings):
    """Columns go by name or 1-based position."""

    images: str | None = None  # the two path columns, as in left,right; None: the two that hold image file names
    divisor: str | None = None  # a column to divide the target by; None: the sixth in the six-column form, else none
    reference: str | None = None  # images that may be on every side, such as one background that all pairs use
    root: str | None = None  # the folder that paths are relative to; None: the list's
    size: str | None = None  # a side, or height x width, as in 48x80; None: chosen by `resolve_size`
    bits: int | None = None  # how many of their bits the 16-bit files use, such as 12; None: they are not rescaled
    hdu: str | None = "auto"  # the FITS units that hold an image's bands, as in G,R,I or 1; None: the first image
    layout: Layout = Layout.auto  # of a FITS or .npy image with bands
    zero: float | None = None  # such images become asinh((value - zero) / scale); None: the median of their pixels
    scale: float | None = None  # None: three times the pixels' spread
    symmetries: str | None = None  # those of SYMMETRIES that leave the target as it is
    shift: int | None = None  # each epoch moves both images alike by up to this many pixels; None: 1/8 of a side

    def check(self) -> None:
        super().check()
        require_valid_bits(self.bits)
        require(math.isfinite(self.zero or 0), "data.zero must be a finite number.")
        require(self.scale is None or 0 < self.scale < math.inf, "data.scale must be a positive number.")
        height, width = self.height_and_width()
        require(0 <= (self.shift or 0) <= MAX_SIDE, f"data.shift must be from 0 to {MAX_SIDE:,}.")
        for name in listed_names(self.symmetries):
            require(
                name in SYMMETRIES,
                f"There is no symmetry {name!r}.{suggestion(name, SYMMETRIES)} Symmetries: {', '.join(SYMMETRIES)}.",
            )
            require(name != "rot90" or height == width, "data.symmetries=rot90 needs a square data.size. Try rot180.")

    def height_and_width(self) -> tuple[int, int]:
        return height_and_width(self.size or str(DEFAULT_SIDE), 8, MAX_SIDE)


@dataclass
class Model(SettingsGroup):
    name: Network = Network.flow
    width: int = 16  # features for each place in an image; later layers have two and four times as many
    reach: int = 3  # for correlation: how far a feature is compared in the other image, in steps of four pixels

    def check(self) -> None:
        require(2 <= self.width <= 256, "model.width must be from 2 to 256.")
        require(0 <= self.reach <= 8, "model.reach must be from 0 to 8.")


@dataclass
class Train(TrainSettings):
    batch_size: int = 32
    lr: float = 1e-2
    weight_decay: float | None = None  # AdamW's, for the convolutions; None: 400 / steps, and at most 1
    huber_delta: float | None = None  # an error of more standard deviations than this counts in proportion; None: 0.5

    def check(self) -> None:
        super().check()
        require((self.weight_decay or 0) >= 0, "train.weight_decay cannot be negative.")
        require(self.huber_delta is None or self.huber_delta > 0, "train.huber_delta must be positive.")


@dataclass
class Config(Settings):
    data: Data = field(default_factory=Data)
    model: Model = field(default_factory=Model)
    train: Train = field(default_factory=Train)

    def check(self) -> None:
        super().check()
        self.check_batch_size()

    def check_batch_size(self) -> None:
        height, width = self.data.height_and_width()
        most = MAX_BATCH_PIXELS // (height * width)
        require(self.train.batch_size <= most, f"At data.size={height}x{width}, train.batch_size is at most {most:,}.")

    def resolve_size(self, height: int, width: int) -> None:
        """Keep the shape of frames of this size, with a shorter side of 64.

        Smaller frames are enlarged only as far as the area of 64x64.
        """
        if "rot90" in listed_names(self.data.symmetries):  # a quarter turn needs a square
            height = width
        scale = DEFAULT_SIDE / min(height, width)
        if scale > 1:
            scale = max(DEFAULT_SIDE / (height * width) ** 0.5, 1)
        scale = min(scale, DEFAULT_LONGEST_SIDE / max(height, width))
        self.data.size = f"{max(round(height * scale), 1)}x{max(round(width * scale), 1)}"
        self.check_batch_size()

    def resolve(self, train_rows: int) -> None:
        """16 passes over 400 pairs, 8 over 1,600, and 3 over 10,000 or more.

        The decay, the loss and the shift keep the flow network from learning its few scenes by heart. The correlation
        network has to learn matching too, so it gets more passes, no decay, the squared error and half the shift.
        """
        train, has_flow = self.train, self.model.name == Network.flow
        train.epochs = train.epochs or min(max(round((320 if has_flow else 800) / train_rows**0.5), 3), 80)
        steps = train.epochs * math.ceil(train_rows / train.batch_size)
        if train.weight_decay is None:
            train.weight_decay = round(min(400 / steps, 1), 4) if has_flow else 0.0
        train.huber_delta = train.huber_delta or (0.5 if has_flow else 1e6)
        if self.data.shift is None:
            self.data.shift = min(self.data.height_and_width()) // (8 if has_flow else 16)
