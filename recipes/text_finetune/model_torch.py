"""The network, in PyTorch: a pretrained encoder under a linear head, and beside it a linear model on n-grams."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from transformers import AutoConfig, AutoModel

from trainbook.common.console import listing
from trainbook.common.data.dataset import Data
from trainbook.common.errors import require

from .data import PADDING, TokenSpec
from .pretrained import UNTRAINED, loading

TOKENS_AT_ONCE = 4096  # through the encoder. This bounds its memory, however long the texts are


def build(spec: TokenSpec, outputs: int) -> nn.Module:
    """The network, for training, prediction and export alike."""
    return TextClassifier(spec, outputs)


class TextClassifier(nn.Module):
    def __init__(self, spec: TokenSpec, outputs: int) -> None:
        super().__init__()
        self.encoder = build_encoder(spec)
        self.ngram_share = spec.ngram_share
        self.head = nn.Linear(spec.encoder["hidden_size"], outputs)
        self.ngrams = NgramModel(spec.buckets, outputs) if spec.ngram_share else None

    def forward(self, tokens: Tensor) -> Tensor:  # (batch, windows, length) -> (batch, outputs)
        logits = self.head(self.features(tokens))
        # The n-grams already fit the training rows, so with them in the loss the encoder would learn little.
        if self.training or not self.ngrams:
            return logits
        return (1 - self.ngram_share) * logits + self.ngram_share * self.ngrams(tokens)

    def features(self, tokens: Tensor) -> Tensor:
        """The mean of the encoder's outputs over all of a text's tokens, at length 1."""
        windows = tokens.flatten(0, 1)
        if torch.compiler.is_exporting() or tokens.numel() <= TOKENS_AT_ONCE:
            sums = self.sum_of_outputs(windows)
        else:  # `checkpoint` keeps no activations, and computes each piece again for its gradient
            pieces = windows.split(max(TOKENS_AT_ONCE // tokens.shape[2], 1))
            sums = torch.cat([checkpoint(self.sum_of_outputs, piece, use_reentrant=False) for piece in pieces])
        return F.normalize(sums.unflatten(0, tokens.shape[:2]).sum(1))

    def sum_of_outputs(self, windows: Tensor) -> Tensor:
        """Padding is masked twice: so that no token attends to it, and so that it is not in the sum."""
        is_token = windows != PADDING
        outputs = self.encoder(input_ids=windows.clamp(min=0), attention_mask=is_token.long()).last_hidden_state
        return outputs.float().masked_fill(~is_token[..., None], 0).sum(1)


class NgramModel(nn.Module):
    """A linear model on TF-IDF of tokens and pairs of tokens. It knows the rare names that a mean of outputs blurs."""

    def __init__(self, buckets: int, outputs: int) -> None:
        super().__init__()
        self.idf = nn.Parameter(torch.zeros(buckets))
        self.weight = nn.Parameter(torch.zeros(buckets, outputs))
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.requires_grad_(False)  # they are fitted once, by probe_torch.py

    def forward(self, tokens: Tensor) -> Tensor:
        buckets = self.buckets(tokens)
        tfidf = F.normalize(self.idf[buckets])
        if torch.compiler.is_exporting():  # ONNX would loop over the rows
            return (tfidf[..., None] * self.weight[buckets]).sum(1) + self.bias
        return F.embedding_bag(buckets, self.weight, mode="sum", per_sample_weights=tfidf) + self.bias

    def buckets(self, tokens: Tensor) -> Tensor:
        """(batch, n-grams): the row that each n-gram is hashed to. Padding and repeats get row 0, whose IDF is 0."""
        pairs = (tokens[..., :-1] + 1) * 1_000_003 + tokens[..., 1:]
        ngrams = torch.cat([tokens, pairs.masked_fill(tokens[..., 1:] == PADDING, PADDING)], 2).flatten(1)
        rows = (ngrams % (self.idf.shape[0] - 1) + 1).masked_fill(ngrams == PADDING, 0).sort(1).values
        return rows.masked_fill(rows == F.pad(rows[:, :-1], (1, 0)), 0)


def build_encoder(spec: TokenSpec) -> nn.Module:
    # Transformers would otherwise take the precision from the files, and an attention kernel that they name.
    options = {"dtype": torch.float32, "attn_implementation": "eager", "trust_remote_code": False}
    with loading(spec.name):
        config = AutoConfig.for_model(**spec.encoder)
        if spec.pretrained:
            encoder, report = AutoModel.from_pretrained(
                spec.pretrained, config=config, use_safetensors=True, output_loading_info=True, **options
            )
            missing = sorted(name for name in report["missing_keys"] if not name.startswith("pooler."))
            require(not missing, f"{spec.name} has no weights for {listing(missing, 3)}, which would be left random.")
        else:
            encoder = AutoModel.from_config(config, **options)
    # The pooler is not used. Pretrained embeddings are half of a small encoder, and a step would change few of them.
    frozen = ("pooler",) if spec.name == UNTRAINED else ("pooler", "embeddings.")
    for name, weight in encoder.named_parameters():
        weight.requires_grad_(not name.startswith(frozen))
    for layer in encoder.modules():
        if isinstance(layer, nn.Dropout):
            layer.p = spec.dropout
    return encoder


def check(model: TextClassifier, data: Data) -> None:
    """Refuse an encoder that mixes padding into its outputs whatever the mask says, as FNet does."""
    tokens = torch.as_tensor(data.spec.encode(["It is"]), device=model.head.weight.device)
    with torch.no_grad():
        alone = model.eval().features(tokens)
        padded = model.features(F.pad(tokens, (0, 3), value=PADDING))
    require(
        torch.dist(alone, padded) < 0.005,
        f"Padding changes the outputs of {data.spec.name}, so a prediction would depend on its batch. Use another.",
    )
