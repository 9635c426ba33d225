"""Texts to batches of tokens. TextSpec reads the user's files, and cleans each text."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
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
    name: str  # these six are the settings under `model`
    prefix: str = ""
    window: int
    most_windows: int | None = 1  # None for all
    ngram_share: float | None
    dropout: float
    pooling: str = "mean"  # or `cls` for the first token's output, or `lasttoken`
    buckets: int  # that n-grams are hashed to
    licence: str
    unknown: int | None  # the token for what the tokenizer cannot read
    encoder: dict[str, Any]  # its config.json
    tokenizer: str  # its tokenizer.json

    # These are no fields, and so are not in model.json.
    is_new = False  # whether the encoder's weights come from its own files
    ngrams = None  # the arrays of the n-gram model, once it is fitted

    @classmethod
    def fit(cls, data: TrainingSet) -> Self:
        """Choose the encoder, and see that it can read the training texts."""
        # Late, since an exported folder has this file and no Transformers.
        from .pretrained import MULTILINGUAL, UNTRAINED, choose_encoder, open_encoder

        model = data.config.model
        sampled = np.random.default_rng(0).permutation(data.split.train)[:1000]
        texts = [data.rows.inputs[row][:SAMPLED_CHARACTERS] for row in sampled]
        model.name = model.name or choose_encoder(texts)
        spec = data.earlier or cls(  # an earlier spec has it all, so the hub is not needed
            name=model.name,
            dropout=model.dropout,
            ngram_share=model.ngram_share,
            buckets=min(2**18, 2**23 // data.outputs),
            **open_encoder(model.name, texts),
        )
        model.window = min(model.window, spec.window)
        model.prefix = spec.prefix if model.prefix is None else model.prefix
        data.config.resolve(len(data.split.train), spec.encoder["hidden_size"])
        spec = replace(spec, window=model.window, most_windows=model.windows, prefix=model.prefix)
        spec.is_new = not data.earlier
        prefix = f" and the prefix {spec.prefix!r}" if spec.prefix else ""
        say(
            f"Encoder: {spec.name}. Its licence: {spec.licence}. It reads each text's first "
            f"{spec.window * model.windows} tokens, with {spec.pooling} pooling{prefix}."
        )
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
        """The text's tokens: all of them for the n-gram model, and without one, those that the encoder reads."""
        first = self.loaded_tokenizer.encode(self.prefix + text)
        most = self.most_windows if self.ngram_share == 0 else None
        return [each.ids for each in (first, *first.overflowing)][:most]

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
        return Padding(PADDING, widest=0)  # a new shape costs an encoder nothing, so no batch is widened

    def widths(self, texts: list[str]) -> list[int]:
        """The tokens of each text's start, and the characters of its rest, which is quicker than tokenising all."""
        return [
            sum(map(len, self.windows(text[:SAMPLED_CHARACTERS]))) + len(text[SAMPLED_CHARACTERS:]) for text in texts
        ]

    def unknown_share(self, text: str) -> float:
        tokens = self.loaded_tokenizer.encode(text[:SAMPLED_CHARACTERS], add_special_tokens=False).ids
        return tokens.count(self.unknown) / max(len(tokens), 1)  # type: ignore[arg-type]

    def stream(self, examples: Any, config: Any) -> Iterator[str | None]:
        """The texts to predict, with a warning about those that the tokenizer cannot read."""
        foreign = 0
        for text in super().stream(examples, config):
            foreign += self.unknown_share(text or "") > 0.5
            yield text
        if foreign:
            warn(f"Do not trust {counted(foreign, 'prediction')}: the tokenizer does not know most of the text.")

    def arrays(self) -> dict[str, Any]:
        return self.ngrams or {}

    def load_arrays(self, saved: dict[str, Any]) -> None:
        self.ngrams = {name: array for name, array in saved.items() if name.startswith("ngrams.")}

    def has_learnt_validation_rows(self) -> bool:
        return True

    def continued_from(self, earlier: Self) -> Self:
        return self  # `fit` has begun from the earlier spec

    def preprocessing(self) -> Preprocessing:
        values = {
            "columns": self.columns and self.columns.inputs,
            "prefix": self.prefix,
            "padding": PADDING,
            "encoder": self.name,
            "licence": self.licence,
            "tokenizer": self.loaded_tokenizer.to_str(),
        }
        return Preprocessing("tokens", values, free_axes=("batch", "windows", "length"), needs_arrays=False)
