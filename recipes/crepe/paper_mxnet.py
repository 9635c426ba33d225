"""The small network of Zhang, Zhao and LeCun (2015), for model.name=paper, in Gluon."""

from trainbook.common.training.mxnet_backend import gluon, mx, nd, nn

from .data import FIRST_CHARACTER, PADDING, CharacterSpec
from .layers import PAPER_HIDDEN, PAPER_LAYERS, paper_init, paper_lengths


class PaperCNN(gluon.Block):
    def __init__(self, spec: CharacterSpec, outputs: int) -> None:
        super().__init__()
        self.spec = spec
        self.convs = nn.Sequential()
        self.dense = nn.Sequential()
        channels = [len(spec.characters), *[spec.filters] * 5]
        normal = mx.init.Normal(paper_init(spec))
        for before, (width, _) in zip(channels, PAPER_LAYERS, strict=True):
            self.convs.add(nn.Conv1D(spec.filters, width, in_channels=before, weight_initializer=normal))
        for before in (paper_lengths(spec, spec.length)[-1] * spec.filters, PAPER_HIDDEN):
            self.dense.add(nn.Dense(PAPER_HIDDEN, in_units=before, weight_initializer=normal))
        self.dropout = nn.Dropout(spec.dropout)
        self.out = nn.Dense(outputs, in_units=PAPER_HIDDEN)

    def forward(self, codes: nd.NDArray) -> nd.NDArray:  # (batch, time), up to the full length
        # Every layer is constant over the padding. So carry one position of it, and repeat that where more is needed.
        lengths = paper_lengths(self.spec, codes.shape[1])
        if missing := lengths[0] - codes.shape[1]:
            codes = nd.concat(codes, nd.full((len(codes), missing), PADDING, codes.context, codes.dtype))
        # Padding and unknown characters fall below 0, so they are all zeros, as in the paper.
        x = nd.one_hot(codes - FIRST_CHARACTER, len(self.spec.characters))
        x = x.transpose((0, 2, 1)).expand_dims(2)  # (batch, channels, 1, time): images have the fastest kernels
        for conv, (_, pool), length in zip(self.convs, PAPER_LAYERS, lengths[1:], strict=True):
            weight = conv.weight.data().expand_dims(2)
            x = nd.Convolution(x, weight, conv.bias.data(), kernel=weight.shape[2:], num_filter=len(weight))
            x = nd.Activation(nd.Pooling(x, kernel=(1, pool), stride=(1, pool)) if pool > 1 else x, act_type="relu")
            if missing := length - x.shape[3]:
                x = nd.concat(x, x.slice_axis(axis=3, begin=-1, end=None).repeat(missing, axis=3), dim=3)
        for dense in self.dense:
            x = self.dropout(dense(x).relu())
        return self.out(x)
