"""Every setting and its default. Those that all recipes share are explained in common/config/settings.py."""

from dataclasses import dataclass, field
from enum import StrEnum, auto

from trainbook.common.config.group import SettingsGroup
from trainbook.common.config.settings import Settings, TrainSettings
from trainbook.common.data.settings import TABLE_READING, TextSettings
from trainbook.common.errors import require

MAX_LENGTH = 100_000
MAX_TABLE = 2**28  # characters x kernel x filters, which the compact network holds in each step
PAPER_LENGTH = 1014
PAPER_MIN_LENGTH = 123  # any less, and nothing is left after the paper's convolutions and pooling
SHORTEST_CROP = 64  # characters
CHARACTERS_READ = 15_000_000  # in all the epochs, by a network that n-grams will join

PREDICT_SETTINGS = [*TABLE_READING, "data.text"]  # what `predict` accepts


class Network(StrEnum):
    compact = auto()  # one wide convolution, and a linear model of n-grams; learns from a few thousand texts
    paper = auto()  # Zhang, Zhao and LeCun (2015); needs a hundred thousand


class Characters(StrEnum):
    data = auto()  # the characters of the training texts
    paper = auto()  # the paper's 69, for English


@dataclass
class Text(SettingsGroup):
    """How a text becomes codes. All of it is saved with the model."""

    alphabet: Characters = Characters.data
    max_characters: int = 5000  # the commonest are kept; the rest share one code
    length: int | None = None  # the characters kept of each text; None: MAX_LENGTH, or for the paper's network 1,014
    lowercase: bool = True
    reverse: bool = True  # read backwards, as the paper does

    def check(self) -> None:
        require(self.length is None or 1 <= self.length <= MAX_LENGTH, f"text.length must be from 1 to {MAX_LENGTH:,}.")
        require(1 <= self.max_characters <= 65_000, "text.max_characters must be from 1 to 65,000.")
        require(
            self.lowercase or self.alphabet != Characters.paper,
            "The paper's alphabet has no capitals, so text.lowercase=false would lose them. Use text.alphabet=data.",
        )


@dataclass
class Model(SettingsGroup):
    """Each None is chosen by `resolve`."""

    name: Network = Network.compact
    filters: int | None = None  # in each convolution
    embedding: int | None = None  # compact: numbers for each character
    kernel: int | None = None  # compact: characters that a filter sees
    ngrams: int | None = None  # compact: the most n-grams in the linear model; 0 leaves the convolution alone
    dropout: float | None = None

    def check(self) -> None:
        for name, limit in (("filters", 8192), ("embedding", 1024), ("kernel", 64)):
            size = getattr(self, name)
            require(size is None or 1 <= size <= limit, f"model.{name} must be from 1 to {limit:,}.")
        require(0 <= (self.ngrams or 0) <= 2**22, f"model.ngrams must be from 0 to {2**22:,}.")
        require(0 <= (self.dropout or 0) < 1, "model.dropout must be at least 0 and less than 1.")
        require(
            self.name == Network.compact or not (self.embedding or self.kernel or self.ngrams),
            "model.embedding, model.kernel and model.ngrams belong to model.name=compact.",
        )


@dataclass
class Train(TrainSettings):
    crop: float | None = None  # the share of each text that an epoch trains on; scoring reads all of it
    weight_decay: float | None = None  # AdamW's

    def check(self) -> None:
        super().check()
        require(self.crop is None or 0 < self.crop <= 1, "train.crop must be more than 0 and at most 1.")
        require((self.weight_decay or 0) >= 0, "train.weight_decay cannot be negative.")


@dataclass
class Config(Settings):
    data: TextSettings = field(default_factory=TextSettings)
    text: Text = field(default_factory=Text)
    model: Model = field(default_factory=Model)
    train: Train = field(default_factory=Train)

    def check(self) -> None:
        super().check()
        shortest = PAPER_MIN_LENGTH if self.model.name == Network.paper else self.model.kernel or 1
        require(
            self.text_length() >= shortest,
            f"text.length={self.text.length} is too short for this network, which needs at least {shortest}.",
        )

    def text_length(self) -> int:
        return self.text.length or (PAPER_LENGTH if self.model.name == Network.paper else MAX_LENGTH)

    def resolve(self, train_rows: int, characters: int, outputs: int, bits_per_character: float) -> None:
        """Fill in the defaults that depend on the training rows."""
        model = self.model
        train = self.train
        is_paper = model.name == Network.paper
        self.text.length = self.text_length()
        if not is_paper:
            # A filter should see about a word: six letters at some 4 bits each, or two Chinese characters at 9.
            is_dense = bits_per_character > 7
            model.embedding = model.embedding or (64 if is_dense else 32)
            model.kernel = model.kernel or min(2 if is_dense else 6, self.text.length)
            if model.ngrams is None:
                model.ngrams = min(2**20, 2**25 // outputs)  # their weights are kept within 128 MB
        model.filters = model.filters or (256 if is_paper else 1024)
        if model.dropout is None:
            model.dropout = 0.5 if is_paper else 0.4
        train.lr = train.lr or (5e-4 if is_paper else 3e-3)
        train.crop = train.crop or (1.0 if is_paper else 0.6)
        # 40 passes over a few hundred texts, 11 over 10,000, and 3 over 100,000 or more.
        epochs = min(1100 / train_rows**0.5, 40)
        if model.ngrams:  # on much text they do most of the work, and further passes add little to their mix
            epochs = min(epochs, CHARACTERS_READ / characters)
        train.epochs = train.epochs or max(round(epochs), 3)
        if train.weight_decay is None:
            # Decay acts at every step, so a long run gets less of it: it would forget its early rows.
            steps = train.epochs * train_rows / train.batch_size
            train.weight_decay = 0.0 if is_paper else round(min(0.3, 750 / steps), 6)
