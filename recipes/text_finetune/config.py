"""Every setting and its default. Those that all recipes share are explained in common/config/settings.py."""

from dataclasses import dataclass, field

from trainbook.common.config.group import SettingsGroup
from trainbook.common.config.settings import Settings, TrainSettings
from trainbook.common.data.settings import TextSettings
from trainbook.common.errors import require


@dataclass
class Model(SettingsGroup):
    name: str | None = None  # on the Hugging Face hub, or a folder, or `untrained`. None: chosen by the language
    window: int = 256  # the most tokens that the encoder reads at once; a longer text takes several windows
    ngram_share: float = 0.5  # of the logits, for a linear model on tokens and pairs of tokens; 0 leaves it out
    dropout: float = 0.0  # within the encoder. It takes much of a step on a CPU, and a few epochs hardly need it

    def check(self) -> None:
        require(self.window >= 8, "model.window must be at least 8.")
        require(0 <= self.ngram_share < 1, "model.ngram_share must be at least 0 and less than 1.")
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
        # The first epoch fits the head. Then come 5 passes over 1,000 texts, 2 over 10,000, and 1 over 20,000 or more.
        self.train.epochs = self.train.epochs or 1 + min(max(round(200 / train_rows**0.5), 1), 5)
        self.train.lr = self.train.lr or round(1e-4 * min(384 / encoder_width, 1) ** 1.5, 6)  # 3.5e-5 for BERT-base
