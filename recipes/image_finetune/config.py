"""Every setting and its default. Those that all recipes share are explained in common/config/settings.py."""

from dataclasses import dataclass, field
from pathlib import Path

from trainbook.common.config.group import SettingsGroup
from trainbook.common.config.settings import Settings, TrainSettings
from trainbook.common.data.image.bit_depths import require_valid_bits
from trainbook.common.data.settings import TABLE_READING, ImageListSettings, height_and_width
from trainbook.common.errors import require

MIN_SIDE, MAX_SIDE = 32, 1024

PREDICT_SETTINGS = [*TABLE_READING, "data.image", "data.root", "data.bits"]  # what `predict` accepts


@dataclass
class Data(ImageListSettings):
    size: str | None = None  # what the network sees, as a side or height x width; None: see `network_size`
    bits: int | None = None  # how many of their bits the 16-bit files use, such as 12; None: they are not rescaled
    flip: bool = False  # mirror at random, and average both views in prediction. It would make `b` and `d` one class

    def check(self) -> None:
        super().check()
        require_valid_bits(self.bits)
        self.chosen_size()

    def chosen_size(self) -> tuple[int, int] | None:
        return height_and_width(self.size, MIN_SIDE, MAX_SIDE) if self.size is not None else None


@dataclass
class Model(SettingsGroup):
    name: str = "convnext_atto.d2_in1k"  # a timm model, a repository on the Hugging Face hub, or a folder
    pretrained: bool = True  # false: random weights, and nothing is downloaded

    def check(self) -> None:
        require(self.name, "model.name is empty.")
        if Path(self.name).expanduser().is_dir():
            self.name = str(Path(self.name).expanduser().absolute())


@dataclass
class Train(TrainSettings):
    epochs: int = 3  # the first fits the head alone
    batch_size: int = 32
    lr: float = 2e-4
    weight_decay: float = 0.05
    replay: bool = False  # it is untried on timm's networks

    def check(self) -> None:
        super().check()
        require(self.weight_decay >= 0, "train.weight_decay cannot be negative.")


@dataclass
class Config(Settings):
    data: Data = field(default_factory=Data)
    model: Model = field(default_factory=Model)
    train: Train = field(default_factory=Train)

    def resolve(self, height: int, width: int) -> None:
        """Record the network's size, so that `resume` can read the images without the pretrained model's files."""
        if MIN_SIDE <= max(height, width) <= MAX_SIDE:  # a model's own size may be one that the setting refuses
            self.data.size = self.data.size or f"{height}x{width}"
