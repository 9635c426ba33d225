"""Every setting and its default. Those that all recipes share are explained in common/config/settings.py."""

from dataclasses import dataclass, field
from enum import StrEnum, auto
from importlib.util import find_spec
from pathlib import Path

from trainbook.common.config.group import SettingsGroup
from trainbook.common.config.settings import Settings, TrainSettings
from trainbook.common.data.settings import Layout, PictureSettings
from trainbook.common.errors import require

MAX_SIDE = 512
DEFAULT_LONGER_SIDE = 64
DEFAULT_SHORTER_SIDE = 32  # the least that a wide or tall image is shrunk to
SMALL = "small"


class Bridge(StrEnum):
    stream = auto()  # a Dataset, read batch by batch
    arrays = auto()  # the Dataset made into two NDArrays first


@dataclass
class Data(PictureSettings):
    """By default, data.size is the images' usual size, shrunk if it is large."""

    dataset: str | None = None  # your own Gluon Dataset, as file.py:function or module:function
    layout: Layout = Layout.auto  # of your own Dataset's images
    flip: bool = False  # mirror at random, which suits photographs and not letters
    shift: int | None = None  # each epoch moves an image by up to this many pixels; None: chosen by `resolve`

    SIDES = (4, MAX_SIDE)

    def check(self) -> None:
        super().check()
        require(0 <= (self.shift or 0) <= MAX_SIDE, f"data.shift must be from 0 to {MAX_SIDE}.")
        require(
            not (self.dataset and self.size), "data.size does not apply to data.dataset. Give that a Resize transform."
        )
        if self.dataset:
            source, _, name = self.dataset.rpartition(":")
            require(source and name, "data.dataset must be file.py:function or module:function.")
            if source.endswith(".py"):  # `resume` may start in another folder
                self.dataset = f"{Path(source).expanduser().absolute()}:{name}"

    def own_source(self) -> Path | None:
        """The file that defines data.dataset."""
        source = (self.dataset or "").rpartition(":")[0]
        if not source or source.endswith(".py"):
            return Path(source) if source else None
        package = source.isascii() and source[0] != "." and find_spec(source.partition(".")[0])
        require(package and package.origin, f"data.dataset names the module {source}, which is not installed.")
        return Path(package.origin)  # type: ignore[union-attr, arg-type]


@dataclass
class Model(SettingsGroup):
    name: str = SMALL  # or a classifier of GluonCV's zoo, such as cifar_resnet20_v1
    width: int = 24  # small: channels at full size; they double twice

    def check(self) -> None:
        require(1 <= self.width <= 256, "model.width must be from 1 to 256.")


@dataclass
class Train(TrainSettings):
    lr: float = 3e-3


@dataclass
class Config(Settings):
    bridge: Bridge = Bridge.stream
    data: Data = field(default_factory=Data)
    model: Model = field(default_factory=Model)
    train: Train = field(default_factory=Train)

    def check(self) -> None:
        super().check()
        require(
            self.bridge == Bridge.stream or not (self.data.shift or self.data.flip),
            "bridge=arrays would freeze one draw of data.shift and data.flip. Use bridge=stream with them.",
        )

    def resolve(self, train_rows: int, side: int) -> None:
        """40 passes over 1,200 images, 20 over 5,000, and 6 over 50,000."""
        self.train.epochs = self.train.epochs or min(max(round(1400 / train_rows**0.5), 3), 60)
        if self.data.shift is None:
            # Shifts help a network that would memorise its images. A Dataset of the user's has its own transforms.
            is_useful = self.train.epochs >= 10 and self.bridge == Bridge.stream and not self.data.dataset
            self.data.shift = side // 8 if is_useful else 0
