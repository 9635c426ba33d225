"""Texts to batches of tokens. TextSpec reads the user's files, and cleans each text."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from tokenizers import Tokenizer

from trainbook.common.console import counted, say, warn
from trainbook.common.data.spec import Padding, Preprocessing, TrainingSet
from trainbook.common.data.text.spec import TextSpec
from trainbook.common.errors import require

PADDING = -1  # no token has this number, so the attention mask need not travel beside the batch
SAMPLED_CHARACTERS = 2000  # of a text, to judge whether the tokenizer can read it


@dataclass(kw_only=True)
class TokenSpec(TextSpec):
    name: str  # these four are the settings under `model`
    window: int
    ngram_share: float
    dropout: float
    buckets: int  # rows of the table of n-gram weights
    licence: str
    unknown: int | None  # the token for what the tokenizer cannot read
    encoder: dict[str, Any]  # its config.json
    tokenizer: str  # its tokenizer.json

    pretrained = None  # the folder of the weights that a new run starts from. It is no field, and so is not saved

    @classmethod
    def fit(cls, data: TrainingSet) -> Self:
        """Choose the encoder, and see that it can read the training texts."""
        # Late, since an exported folder has this file and no Transformers.
        from .pretrained import MULTILINGUAL, UNTRAINED, choose_encoder, open_encoder

        model = data.config.model
        sampled = np.random.default_rng(0).permutation(data.split.train)[:1000]
        texts = [data.rows.inputs[row][:SAMPLED_CHARACTERS] for row in sampled]
        model.name = model.name or choose_encoder(texts)
        found = data.earlier or open_encoder(model.name, texts)  # an earlier spec has it all, so the hub is not needed
        model.window = min(model.window, found.window)
        data.config.resolve(len(data.split.train), found.encoder["hidden_size"])
        spec = cls(
            name=model.name,
            window=model.window,
            ngram_share=model.ngram_share,
            dropout=model.dropout,
            buckets=min(2**18, 2**23 // data.outputs),
            licence=found.licence,
            unknown=found.unknown,
            encoder=found.encoder,
            tokenizer=found.tokenizer,
        )
        spec.pretrained = found.pretrained  # type: ignore[assignment]
        say(f"Encoder: {spec.name}. Its licence: {spec.licence}. It reads whole texts, {spec.window} tokens at a time.")
        unknown = np.mean(list(map(spec.unknown_share, texts)))
        problem = f"{spec.name} does not know {unknown:.0%} of the tokens. Try model.name={MULTILINGUAL}."
        require(unknown < 0.5, problem)
        if unknown > 0.05 and spec.name != UNTRAINED:
            warn(problem)
        return spec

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
        """(batch, windows, tokens), with padding after each text."""
        texts = list(map(self.windows, inputs))
        length = max(1, *(len(text[0]) for text in texts))
        batch = np.full((len(texts), max(map(len, texts)), length), PADDING, np.int64)
        for row, text in enumerate(texts):
            for place, tokens in enumerate(text):
                batch[row, place, : len(tokens)] = tokens
        return batch

    def padding(self) -> Padding:
        return Padding(PADDING, self.window)

    def widths(self, texts: list[str]) -> list[int]:
        return [len(self.loaded_tokenizer.encode(text[:SAMPLED_CHARACTERS])) for text in texts]

    def unknown_share(self, text: str) -> float:
        tokens = self.loaded_tokenizer.encode(text[:SAMPLED_CHARACTERS], add_special_tokens=False).ids
        return sum(token == self.unknown for token in tokens) / max(len(tokens), 1)

    def stream(self, examples: Any, config: Any) -> Iterator[str | None]:
        """The texts to predict, with a warning about those that the tokenizer cannot read."""
        foreign = 0
        for text in super().stream(examples, config):
            foreign += self.unknown_share(text or "") > 0.5
            yield text
        if foreign:
            warn(f"Do not trust {counted(foreign, 'prediction')}: the tokenizer does not know most of the text.")

    def preprocessing(self) -> Preprocessing:
        values = {
            "columns": self.columns and self.columns.inputs,
            "padding": PADDING,
            "encoder": self.name,
            "licence": self.licence,
            "tokenizer": self.loaded_tokenizer.to_str(),
        }
        return Preprocessing("tokens", values, free_axes=("batch", "windows", "length"))
