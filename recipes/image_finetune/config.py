"""Every setting and its default. Those that all recipes share are explained in common/config/settings.py."""

from dataclasses import dataclass, field
from pathlib import Path

from trainbook.common.config.group import SettingsGroup
from trainbook.common.config.settings import Settings, TrainSettings
from trainbook.common.data.settings import PictureSettings, Resize
from trainbook.common.errors import require

TUNING_STEPS = 250  # a small set needs about this many, however many epochs that takes


@dataclass
class Data(PictureSettings):
    """data.size is what the network sees. By default, `network_size` in data.py chooses it."""

    flip: bool = False  # mirror at random, and average both views in prediction. It would make `b` and `d` one class
    jitter: bool = True  # vary position, brightness and contrast. It is not for numbers, which may measure them
    resize: Resize | None = None  # the filter; None: the one that the pretrained model was trained with

    SIDES = (32, 1024)


@dataclass
class Model(SettingsGroup):
    name: str = "convnext_atto.d2_in1k"  # a timm model, a repository on the Hugging Face hub, or a folder
    pretrained: bool = True  # false: random weights, and nothing is downloaded
    tune_all: bool = False  # true: freeze nothing, and tune at the full size throughout, which is slower

    def check(self) -> None:
        require(self.name, "model.name is empty.")
        if (folder := Path(self.name).expanduser()).is_dir():
            self.name = str(folder.absolute())


@dataclass
class Train(TrainSettings):
    epochs: int | None = None  # the first fits the head alone
    enough: float | None = None  # a validation loss below which the head needs no tuning; 0: always tune
    batch_size: int = 16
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

    def resolve(self, train_rows: int, size: list[int]) -> None:
        """Choose the open settings: 21 epochs for 200 rows, 11 for 400, and 3 for 2,000 or more."""
        train = self.train
        self.data.jitter &= not self.data.target
        if train.enough is None:
            train.enough = 0 if train.epochs or self.data.target else 0.2
        train.epochs = train.epochs or 1 + min(max(round(TUNING_STEPS * train.batch_size / train_rows), 2), 20)
        train.lr = train.lr or (4e-4 if train_rows < 2000 else 2e-4)  # the fewer the steps, the longer each must be
        # With the size recorded, `resume` can read the images without the pretrained model's files.
        least, most = Data.SIDES
        if least <= max(size) <= most:  # a model's own size may be one that the setting refuses
            self.data.size = self.data.size or f"{size[0]}x{size[1]}"
