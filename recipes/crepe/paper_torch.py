"""The small network of Zhang, Zhao and LeCun (2015), for model.name=paper, in PyTorch."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .data import FIRST_CHARACTER, PADDING, CharacterSpec
from .layers import PAPER_HIDDEN, PAPER_LAYERS, paper_init, paper_lengths


class PaperCNN(nn.Module):
    def __init__(self, spec: CharacterSpec, outputs: int) -> None:
        super().__init__()
        self.spec = spec
        self.convs = nn.ModuleList()
        for width, _ in PAPER_LAYERS:
            self.convs.append(nn.Conv1d(spec.filters if self.convs else len(spec.characters), spec.filters, width))
        features = paper_lengths(spec, spec.length)[-1] * spec.filters
        self.dense = nn.ModuleList(nn.Linear(before, PAPER_HIDDEN) for before in (features, PAPER_HIDDEN))
        self.dropout = nn.Dropout(spec.dropout)
        self.out = nn.Linear(PAPER_HIDDEN, outputs)
        for name, parameter in [*self.convs.named_parameters(), *self.dense.named_parameters()]:
            nn.init.normal_(parameter, std=paper_init(spec) if name.endswith("weight") else 0)

    def forward(self, codes: Tensor) -> Tensor:  # (batch, time), up to the full length
        # Every layer is constant over the padding. So carry one position of it, and repeat that where more is needed.
        # An exported graph has one shape for its layers, so it reads the full length.
        lengths = paper_lengths(self.spec, self.spec.length if torch.compiler.is_exporting() else codes.shape[1])
        codes = F.pad(codes, (0, lengths[0] - codes.shape[1]), value=PADDING)
        # Padding and unknown characters are all zeros, as in the paper.
        characters = torch.arange(FIRST_CHARACTER, self.spec.codes, device=codes.device)
        x = (codes[:, :, None] == characters).float()  # (batch, time, channels)
        for conv, (_, pool), length in zip(self.convs, PAPER_LAYERS, lengths[1:], strict=True):
            # As an image of one row with its channels last, for which the kernels are fastest.
            x = F.conv2d(x[:, None].permute(0, 3, 1, 2), conv.weight[:, :, None], conv.bias)  # type: ignore
            x = (F.max_pool2d(x, (1, pool)) if pool > 1 else x).relu().permute(0, 2, 3, 1).flatten(1, 2)
            if length > x.shape[1]:
                x = torch.cat([x, x[:, -1:].expand(-1, length - x.shape[1], -1)], 1)
        x = x.transpose(1, 2).flatten(1)
        for dense in self.dense:
            x = self.dropout(dense(x).relu())
        return self.out(x)
