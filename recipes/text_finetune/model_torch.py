"""The network, in PyTorch: a pretrained encoder under a linear head, and beside it a linear model on n-grams."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel

from trainbook.common.console import listing
from trainbook.common.data.dataset import Data
from trainbook.common.data.text.ngram_model import NgramModel
from trainbook.common.errors import require
from trainbook.common.training.torch_ngrams import NgramScores

from .data import PADDING, TokenSpec
from .pretrained import UNTRAINED, file_of, loading


def build(spec: TokenSpec, outputs: int) -> nn.Module:
    """The network, for training, prediction and export alike."""
    return TextClassifier(spec, outputs)


class TextClassifier(nn.Module):
    def __init__(self, spec: TokenSpec, outputs: int) -> None:
        super().__init__()
        self.spec = spec
        self.encoder = build_encoder(spec)
        self.head = nn.Linear(spec.encoder["hidden_size"], outputs)
        # The n-grams come after the epochs. They fit the training rows, so beside them the encoder would learn little.
        ngrams = NgramModel.from_arrays(spec.arrays())
        self.ngrams = ngrams and NgramScores(ngrams)

    def forward(self, tokens: Tensor) -> Tensor:  # (batch, windows, length) -> (batch, outputs)
        logits = self.head(self.features(tokens))
        if not self.ngrams:
            return logits
        scores = self.ngrams.scores([ngram_buckets(tokens, self.spec.buckets)])
        return logits.lerp(scores, self.spec.arrays()["ngrams.share"].item())  # a weighted mean

    def features(self, tokens: Tensor) -> Tensor:
        """The encoder's pooled outputs for the start of each text, at length 1."""
        tokens = tokens[:, : self.spec.most_windows]
        windows = tokens.flatten(0, 1)
        pieces = [windows] if torch.compiler.is_exporting() else windows.split(128)  # so that a book fits in memory
        sums = torch.cat([self.sum_of_outputs(piece) for piece in pieces])
        return F.normalize(sums.unflatten(0, tokens.shape[:2]).sum(1))

    def sum_of_outputs(self, windows: Tensor) -> Tensor:
        """Padding is masked twice: so that no token attends to it, and so that it is not in the sum."""
        is_token = windows != PADDING
        outputs = self.encoder(input_ids=windows.clamp(min=0), attention_mask=is_token.long()).last_hidden_state
        place = is_token.cumsum(1)  # from 1
        is_pooled = {"mean": is_token, "cls": place == 1, "lasttoken": place == place[:, -1:]}[self.spec.pooling]
        return outputs.float().masked_fill(~(is_token & is_pooled)[..., None], 0).sum(1)


def ngram_buckets(tokens: Tensor, buckets: int) -> Tensor:
    """(batch, n-grams): the bucket that each token and each pair of tokens is hashed to. Padding gets 0."""
    pairs = (tokens[..., :-1] + 1) * 1_000_003 + tokens[..., 1:]
    ngrams = torch.cat([tokens, pairs.masked_fill(tokens[..., 1:] == PADDING, PADDING)], 2).flatten(1)
    return (ngrams % (buckets - 1) + 1).masked_fill(ngrams == PADDING, 0)


def build_encoder(spec: TokenSpec) -> nn.Module:
    # Transformers would otherwise take the precision from the files, and an attention kernel that they name.
    options: dict = {"dtype": torch.float32, "attn_implementation": "eager", "trust_remote_code": False}
    with loading(spec.name):
        config = AutoConfig.for_model(**spec.encoder)
        if spec.is_new and spec.name != UNTRAINED:
            folder = file_of(spec.name, "model.safetensors").parent
            encoder, report = AutoModel.from_pretrained(
                folder, config=config, use_safetensors=True, output_loading_info=True, **options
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
