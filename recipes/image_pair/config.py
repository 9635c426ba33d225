"""Every setting and its default. Those that all recipes share are explained in common/config/settings.py."""

import math
from dataclasses import dataclass, field
from enum import StrEnum, auto

from trainbook.common.config.group import SettingsGroup
from trainbook.common.config.settings import Settings, TrainSettings
from trainbook.common.data.settings import PairSettings, listed_names
from trainbook.common.errors import require, suggestion

MAX_SIDE = 1024
DEFAULT_SIDE = 64
DEFAULT_LONGEST_SIDE = 512
MAX_BATCH_PIXELS = 32 * MAX_SIDE**2  # pairs x height x width
SYMMETRIES = ("hflip", "vflip", "rot90", "rot180", "swap")


class Network(StrEnum):
    flow = auto()
    correlation = auto()  # matches the images itself, without optical flow


@dataclass
class Data(PairSettings):
    """PairSettings has those that say how to read the list and its files, such as `images`, `target` and `size`."""

    symmetries: str | None = None  # those of SYMMETRIES that leave the target as it is
    shift: int | None = None  # each epoch moves both images alike by up to this many pixels; None: 1/8 of a side

    def check(self) -> None:
        super().check()
        height, width = self.height_and_width()
        require(0 <= (self.shift or 0) <= MAX_SIDE, f"data.shift must be from 0 to {MAX_SIDE:,}.")
        for name in self.declared_symmetries():
            require(
                name in SYMMETRIES,
                f"There is no symmetry {name!r}.{suggestion(name, SYMMETRIES)} Symmetries: {', '.join(SYMMETRIES)}.",
            )
            require(name != "rot90" or height == width, "data.symmetries=rot90 needs a square data.size. Try rot180.")

    def height_and_width(self) -> tuple[int, int]:
        return self.chosen_size() or (DEFAULT_SIDE, DEFAULT_SIDE)

    def declared_symmetries(self) -> list[str]:
        return list(dict.fromkeys(listed_names(self.symmetries)))

    def size_for(self, height: int, width: int) -> tuple[int, int]:
        """The size to resize such frames to. By default they keep their shape, and get a shorter side of 64."""
        if chosen := self.chosen_size():
            return chosen
        if "rot90" in self.declared_symmetries():  # a quarter turn needs a square
            height = width
        scale = DEFAULT_SIDE / min(height, width)
        if scale > 1:  # smaller frames are enlarged only as far as the area of 64x64
            scale = max(DEFAULT_SIDE / (height * width) ** 0.5, 1)
        scale = min(scale, DEFAULT_LONGEST_SIDE / max(height, width))
        return max(round(height * scale), 1), max(round(width * scale), 1)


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

    def first_kept_epoch(self) -> int:
        """The flow network is chosen from its last quarter. Earlier epochs suit a few validation scenes by luck."""
        is_held_back = self.model.name == Network.flow and not self.train.patience
        return (self.train.epochs or 0) * 3 // 4 if is_held_back else 0

    def resolve(self, train_rows: int) -> None:
        """Choose the open settings: 16 epochs for 400 pairs, 8 for 1,600, and 3 for 10,000 or more.

        The decay, the loss and the shift keep the flow network from learning its few scenes by heart. The correlation
        network has to learn matching too, so it gets more passes, no decay, the squared error and half the shift.
        """
        self.check_batch_size()
        train = self.train
        has_flow = self.model.name == Network.flow
        train.epochs = train.epochs or min(max(round((320 if has_flow else 800) / train_rows**0.5), 3), 80)
        steps = train.epochs * math.ceil(train_rows / train.batch_size)
        if train.weight_decay is None:
            train.weight_decay = round(min(400 / steps, 1), 4) if has_flow else 0.0
        train.huber_delta = train.huber_delta or (0.5 if has_flow else 1e6)
        if self.data.shift is None:
            self.data.shift = min(self.data.height_and_width()) // (8 if has_flow else 16)
