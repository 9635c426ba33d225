"""The network, in Gluon. model_torch.py is its twin."""

from trainbook.common.training.mxnet_backend import gluon, mx, nd, nn, to_device

from .config import Network
from .data import PADDING, CharacterSpec
from .fast_mxnet import best_match_by_lookup
from .ngrams import find_ngrams
from .paper_mxnet import PaperCNN


def build(spec: CharacterSpec, outputs: int) -> gluon.Block:
    """Training and prediction both take their network from here."""
    net = PaperCNN(spec, outputs) if spec.name == Network.paper else CharCNN(spec, outputs)
    net.initialize(mx.init.Xavier(factor_type="in", magnitude=1))  # torch's default
    return net


class CharCNN(gluon.Block):
    """Each filter looks for one run of characters, and reports its best match anywhere in the text.

    There are too few filters for rare names and words, so second_step.py adds a linear model of n-grams.
    """

    def __init__(self, spec: CharacterSpec, outputs: int) -> None:
        super().__init__()
        self.kernel = spec.kernel
        self.embed = nn.Embedding(spec.codes, spec.embedding, weight_initializer=mx.init.Normal(0.05))
        self.conv = nn.Conv1D(spec.filters, spec.kernel, use_bias=False, in_channels=spec.embedding)
        self.norm = nn.LayerNorm(in_channels=spec.filters)
        self.dropout = nn.Dropout(spec.dropout)
        self.out = nn.Dense(outputs, in_units=spec.filters)
        self.ngrams = spec.ngram_model  # in NumPy, since this network is never exported

    def forward(self, codes: nd.NDArray) -> nd.NDArray:  # (batch, time)
        # Padding is embedded as zero and the convolution has no bias, so a window of padding scores 0. The first
        # ReLU gives that anyway, which is why the other texts in a batch cannot change this one's result.
        embeddings = self.embed.weight.data()
        embeddings = embeddings * (nd.arange(len(embeddings), ctx=codes.context) != PADDING).expand_dims(1)
        margin = nd.full((len(codes), self.kernel), PADDING, codes.context, codes.dtype)
        codes = nd.concat(margin, codes, margin)
        # Each filter's maximum over time, as (batch, filters).
        if codes.context.device_type == "cpu":
            matches = best_match_by_lookup(codes, embeddings, self.conv)  # the same as below, and faster to train
        else:
            matches = self.conv(embeddings.take(codes).transpose((0, 2, 1))).max(axis=2)
        # Every filter matches something. The second ReLU silences the weak matches, which are noise.
        logits = self.out(self.dropout(self.norm(matches.relu()).relu()))
        if self.ngrams:
            scores = self.ngrams.scores(find_ngrams(codes.asnumpy(), self.ngrams.kinds))
            logits = logits * self.ngrams.cnn_weight.item() + to_device(scores, codes.context)
        return logits
