"""Every setting and its default. Those that all recipes share are explained in common/config/settings.py."""

from dataclasses import dataclass, field

from trainbook.common.config.group import SettingsGroup
from trainbook.common.config.settings import Settings, TrainSettings
from trainbook.common.data.settings import TextSettings
from trainbook.common.errors import require


@dataclass
class Model(SettingsGroup):
    name: str | None = None  # on the Hugging Face hub, or a folder, or `untrained`. None: chosen by the language
    prefix: str | None = None  # goes before each text, as e5's "query: " must. None: the one that the encoder states
    window: int = 128  # the most tokens that the encoder reads at once
    windows: int = 1  # how many it reads, from the start of a text. The n-gram model reads all of the text
    ngram_share: float | None = None  # of the outputs, for a linear model of n-grams. None: chosen on validation rows
    dropout: float = 0.0  # within the encoder. It takes much of a step on a CPU, and a few epochs hardly need it

    def check(self) -> None:
        require(self.window >= 8, "model.window must be at least 8.")
        require(self.windows >= 1, "model.windows must be at least 1.")
        require(0 <= (self.ngram_share or 0) < 1, "model.ngram_share must be at least 0 and less than 1.")
        require(0 <= self.dropout < 1, "model.dropout must be at least 0 and less than 1.")


@dataclass
class Train(TrainSettings):
    batch_size: int = 32
    replay: bool = False  # it is untried on Transformers' encoders


@dataclass
class Config(Settings):
    data: TextSettings = field(default_factory=TextSettings)
    model: Model = field(default_factory=Model)
    train: Train = field(default_factory=Train)

    def resolve(self, train_rows: int, encoder_width: int) -> None:
        """Fill in the defaults that depend on the training rows and the encoder."""
        # The first epoch fits the head. Then come 4 passes over 1,000 texts, 2 over 10,000, and 1 over 20,000 or more.
        self.train.epochs = self.train.epochs or 1 + min(max(round(200 / train_rows**0.5), 1), 4)
        self.train.lr = self.train.lr or round(1e-4 * min(384 / encoder_width, 1) ** 1.5, 6)  # 3.5e-5 for BERT-base
