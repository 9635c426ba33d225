"""Every setting and its default. Those that all recipes share are explained in common/config/settings.py."""

from dataclasses import dataclass, field
from enum import StrEnum, auto
from math import inf
from pathlib import Path

from trainbook.common.config.group import SettingsGroup
from trainbook.common.config.settings import Settings, TrainSettings
from trainbook.common.data.settings import BandSettings
from trainbook.common.errors import require


class Network(StrEnum):
    small = auto()  # pairs of convolutions, and a maximum over the whole cutout
    lenet = auto()  # the tutorial's two convolutions and three dense layers
    resnet18 = auto()  # torchvision's


@dataclass
class CutoutSettings(BandSettings):
    """BandSettings adds those for reading: image, catalogue, size, resample, hdu, layout, any_scale."""

    noise: float | None = None  # one noise level for all cutouts, in their units; None: see keep_flux
    keep_flux: bool | None = None  # true: one noise level for all; false: each one's own; None: true for numbers
    rotate: bool | None = None  # train on rotations, and average over quarter turns; None: unless they hide the label
    flip: bool = False  # the same for mirror images, which erase handedness

    def check(self) -> None:
        super().check()
        require(self.noise is None or 0 < self.noise < inf, "data.noise must be a positive number.")
        require(not self.noise or self.keep_flux is not False, "data.noise keeps the flux. Leave out data.keep_flux.")


@dataclass
class Model(SettingsGroup):
    name: Network = Network.small
    width: int = 16  # small: channels at half size; they double twice
    pretrained: str | None = None  # resnet18: a .safetensors file of weights to start from, with torchvision's names

    def check(self) -> None:
        if self.pretrained is not None:
            require(self.name == Network.resnet18, "model.pretrained belongs to model.name=resnet18.")
            self.pretrained = str(Path(self.pretrained).expanduser().absolute())  # `resume` may start in another folder
        require(1 <= self.width <= 256, "model.width must be from 1 to 256.")


@dataclass
class Train(TrainSettings):
    batch_size: int = 32
    lr: float = 3e-3
    weight_decay: float = 0.05  # AdamW's
    balance: bool | None = None  # type: ignore[assignment]  # None: true for classes

    def check(self) -> None:
        super().check()
        require(0 <= self.weight_decay < inf, "train.weight_decay cannot be negative.")


@dataclass
class Config(Settings):
    data: CutoutSettings = field(default_factory=CutoutSettings)
    model: Model = field(default_factory=Model)
    train: Train = field(default_factory=Train)

    def check(self) -> None:
        super().check()
        if self.train.balance is None:
            self.train.balance = not (self.data.target or self.data.multilabel)

    def resolve(self, train_rows: int) -> None:
        """80 passes over 600 cutouts, 20 over 10,000, and 3 over 400,000."""
        self.train.epochs = self.train.epochs or min(max(round(2000 / train_rows**0.5), 3), 100)
