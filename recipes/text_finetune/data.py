"""The user's texts to batches of tokens. Training and prediction go through the same two steps."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from trainbook.common.console import counted, say, warn
from trainbook.common.data.dataset import Input, Padding, Preprocessing, Spec
from trainbook.common.data.splits import Split
from trainbook.common.data.text.columns import TextLayout
from trainbook.common.data.text.corpus import Corpus, read_corpus
from trainbook.common.data.text.texts import unlabelled_texts
from trainbook.common.errors import require

from .config import Config
from .pretrained import MULTILINGUAL, UNTRAINED, Encoder, choose_encoder, open_encoder

PADDING = -1  # no token has this number, so the attention mask need not travel beside the batch


def clean(parts: list[str]) -> str:
    """The first step: a row's title and body, say, as one text. Case is left to the tokenizer."""
    text = " | ".join(" ".join(words) for part in parts if (words := part.split()))
    return unicodedata.normalize("NFC", text).encode(errors="replace").decode()  # JSON can hold half of an emoji


@dataclass
class TokenSpec(Spec):
    name: str  # these four are the settings under `model`
    window: int
    ngram_share: float
    dropout: float
    buckets: int  # rows of the table of n-gram weights
    columns: TextLayout | None
    licence: str
    unknown: int | None  # the token for what the tokenizer cannot read
    encoder: dict[str, Any]  # its config.json
    tokenizer: str  # its tokenizer.json

    def __post_init__(self) -> None:
        self.pretrained: Path | None = None  # the weights that a new run starts from. A saved run has its own

    @cached_property
    def loaded_tokenizer(self) -> Tokenizer:
        tokenizer = Tokenizer.from_str(self.tokenizer)
        tokenizer.no_padding()
        tokenizer.enable_truncation(self.window)  # what does not fit goes on in `overflowing`
        return tokenizer

    def windows(self, text: str) -> list[list[int]]:
        first = self.loaded_tokenizer.encode(text)
        return [each.ids for each in (first, *first.overflowing)]

    def encode(self, inputs: list[str]) -> np.ndarray:
        """The second step: (batch, windows, tokens), with padding after each text."""
        texts = list(map(self.windows, inputs))
        batch = np.full(
            (len(texts), max(map(len, texts)), max(1, *(len(text[0]) for text in texts))), PADDING, np.int64
        )
        for row, text in enumerate(texts):
            for place, tokens in enumerate(text):
                batch[row, place, : len(tokens)] = tokens
        return batch

    def padding(self) -> Padding:
        return Padding(PADDING, self.window)

    def unknown_share(self, text: str) -> float:
        tokens = self.loaded_tokenizer.encode(text, add_special_tokens=False).ids
        return sum(token == self.unknown for token in tokens) / max(len(tokens), 1)

    def probe(self) -> list[list[str]]:
        """Titles and bodies that meet each step: the join, case, spacing, an odd character and a second window."""
        return [["It", "is"], ["Not bad", "for  the price \u2603 " * (self.window // 4 + 1)], ["", "My order is LATE."]]

    def probe_inputs(self, probe: list[list[str]]) -> list[str]:
        return list(map(clean, probe))

    def preprocessing(self) -> Preprocessing:
        steps = [
            "In each of a text's `columns`, turn runs of white space into one space, and trim the ends.",
            "Join those that are not empty with ' | '. Compose accents (Unicode NFC).",
            "Encode it with `tokenizer`, which the tokenizers library reads with Tokenizer.from_str.",
            "The text's windows are the ids of that encoding, and then those of each in its `overflowing`.",
            "Fill with `padding`, up to the batch's longest window and its greatest number of windows.",
        ]
        values = {"columns": self.columns and self.columns.text, "padding": PADDING, "encoder": self.name}
        values |= {"licence": self.licence, "tokenizer": self.loaded_tokenizer.to_str()}
        return Preprocessing("tokens", steps, values, free_axes=("batch", "windows", "length"))


def read(config: Config, data: Path, test_data: Path | None) -> Corpus:
    return read_corpus(data, test_data, config.data, partial(clean))


def prepare(corpus: Corpus, split: Split, outputs: int, config: Config) -> TokenSpec:
    """Choose the encoder, and see that it can read the training texts."""
    model = config.model
    some = [corpus.inputs[row][:2000] for row in np.random.default_rng(0).permutation(split.train)[:1000]]
    name = model.name = model.name or choose_encoder(some)
    if saved := corpus.saved_model:  # on resuming, or with --init, so the hub is not needed
        encoder = Encoder(saved["encoder"], saved["tokenizer"], saved["unknown"], saved["licence"], saved["window"])
    else:
        encoder = open_encoder(name, some)
    model.window = min(model.window, encoder.longest)
    config.resolve(len(split.train), encoder.config["hidden_size"])
    settings = name, model.window, model.ngram_share, model.dropout
    buckets = min(2**18, 2**23 // outputs)
    spec = TokenSpec(
        *settings, buckets, corpus.layout, encoder.licence, encoder.unknown, encoder.config, encoder.tokenizer
    )
    spec.pretrained = encoder.folder
    say(f"Encoder: {name}. Its licence: {spec.licence}. It reads all of each text, {spec.window} tokens at a time.")
    unknown = np.mean([spec.unknown_share(text) for text in some])
    problem = f"The tokenizer of {name} does not know {unknown:.0%} of the tokens. Try model.name={MULTILINGUAL}."
    require(unknown < 0.5, problem)
    if unknown > 0.05 and name != UNTRAINED:
        warn(problem)
    return spec


def read_inputs(source: Path | Sequence[Any], spec: TokenSpec, task: Any, config: Config) -> Iterator[Input]:
    foreign = 0
    for record in unlabelled_texts(source, config.data, spec.columns, getattr(task, "classes", [])):
        text = clean(record.parts)
        foreign += spec.unknown_share(text[:2000]) > 0.5
        yield Input(record.input, text or None)
    if foreign:
        warn(f"Do not trust {counted(foreign, 'prediction')}: the tokenizer does not know most of the text.")
