"""A faster way to compute CharCNN's convolution and maximum on a CPU. The tests compare it with the plain one."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def best_match_by_lookup(codes: Tensor, embeddings: Tensor, conv: nn.Conv1d) -> Tensor:
    """(batch, filters): what `conv(embeddings[codes].transpose(1, 2)).amax(2)` gives, with the same gradients.

    There are few characters, so the convolution is a sum of look-ups, of what each adds at each place in a window.
    And only the winning window has a gradient. So find it without autograd, and score just that window with it.
    """
    if (conv.stride, conv.dilation, conv.padding, conv.groups, conv.bias) != ((1,), (1,), (0,), 1, None):
        return conv(F.embedding(codes, embeddings).transpose(1, 2)).amax(dim=2)  # an edited one is no such sum
    filters, _, kernel = conv.weight.shape
    table = (embeddings @ conv.weight.permute(1, 2, 0).flatten(1)).view(-1, filters)  # (codes * kernel, filters)
    windows = codes.unfold(1, kernel, 1) * kernel + torch.arange(kernel)  # (batch, positions, kernel) rows of the table
    with torch.no_grad():
        scores = F.embedding_bag(windows.flatten(0, 1), table.detach(), mode="sum")
        scores = scores.view(len(codes), 1, -1, filters).permute(0, 3, 1, 2)  # (batch, filters, 1, positions)
        best = F.adaptive_max_pool2d(scores, 1, return_indices=True)[1]  # argmax, but vectorised
    winners = windows.transpose(1, 2).gather(2, best.view(-1, 1, filters).expand(-1, kernel, -1))
    return table.float().gather(0, winners.flatten(0, 1)).view(-1, kernel, filters).sum(1)
