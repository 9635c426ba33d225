"""Every setting and its default. Those that all recipes share are explained in common/config/settings.py."""

from dataclasses import dataclass, field
from pathlib import Path

from trainbook.common.config.group import SettingsGroup
from trainbook.common.config.settings import Settings, TrainSettings
from trainbook.common.data.settings import PictureSettings, Resize
from trainbook.common.errors import require


@dataclass
class Data(PictureSettings):
    """data.size is what the network sees. By default, `network_size` in data.py chooses it."""

    flip: bool = False  # mirror at random, and average both views in prediction. It would make `b` and `d` one class
    resize: Resize | None = None  # the filter; None: the one that the pretrained model was trained with

    SIDES = (32, 1024)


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
        least, most = Data.SIDES
        if least <= max(height, width) <= most:  # a model's own size may be one that the setting refuses
            self.data.size = self.data.size or f"{height}x{width}"
