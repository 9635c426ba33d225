"""What MXNet does and torch has no one call for. A model.py gets a copy of each that it uses, so each stands alone."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class BatchNorm(nn.modules.batchnorm._BatchNorm):
    """Batch normalisation over any axis of any tensor. With `use_global_stats`, training keeps the statistics."""

    def __init__(
        self, channels: int, eps: float, momentum: float, axis: int = 1, use_global_stats: bool = False
    ) -> None:
        super().__init__(channels, eps, momentum)
        self.axis = axis
        self.use_global_stats = use_global_stats

    def forward(self, x: Tensor) -> Tensor:
        learns = self.training and not self.use_global_stats
        x = x.movedim(self.axis, 1)
        x = F.batch_norm(
            x, self.running_mean, self.running_var, self.weight, self.bias, learns, self.momentum or 0.0, self.eps
        )
        return x.movedim(1, self.axis)


class GroupNorm(nn.Module):
    """Group normalisation with one scale and shift for each group, where torch has one for each channel."""

    def __init__(self, groups: int, eps: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(groups))
        self.bias = nn.Parameter(torch.zeros(groups))
        self.eps = eps

    def forward(self, x: Tensor) -> Tensor:
        groups = x.reshape(x.shape[0], len(self.weight), -1)
        return F.group_norm(groups, len(self.weight), self.weight, self.bias, self.eps).reshape(x.shape)


class SharedDropout(nn.Module):
    """Dropout with the same mask all along `axes`."""

    def __init__(self, p: float, axes: tuple[int, ...]) -> None:
        super().__init__()
        self.p = p
        self.axes = axes

    def forward(self, x: Tensor) -> Tensor:
        shape = [1 if axis in self.axes else size for axis, size in enumerate(x.shape)]
        return x * F.dropout(x.new_ones(shape), self.p) if self.training else x


def l2_normalize(x: Tensor, mode: str, eps: float) -> Tensor:
    """Unlike F.normalize, it adds `eps` under the root."""
    axes = {"instance": range(1, x.ndim), "channel": [1], "spatial": range(2, x.ndim)}[mode]
    return x / (x.square().sum(list(axes), keepdim=True) + eps).sqrt()


def pool(
    x: Tensor, kind: str, kernel: tuple[int, ...], stride: tuple[int, ...], pad: tuple[int, ...], round_up: bool
) -> Tensor:
    """MXNet's pooling, which allows any padding and, when it rounds up, keeps a last window that torch drops.

    `kind` is "max", "sum", "mean" or "mean_without_padding".
    """
    padding = []
    overhang = []
    for size, width, step, margin in reversed(list(zip(x.shape[2:], kernel, stride, pad, strict=True))):
        padding += [margin, margin]
        overhang += [0, (width - size - 2 * margin) % step if round_up else 0]
    both = [first + second for first, second in zip(padding, overhang, strict=True)]
    if kind == "max":
        maximum = getattr(F, f"max_pool{len(kernel)}d")
        return maximum(F.pad(x, both, value=torch.finfo(x.dtype).min), kernel, stride)
    average = getattr(F, f"avg_pool{len(kernel)}d")
    means = average(F.pad(x, both), kernel, stride)
    if kind == "sum":
        return means * math.prod(kernel)
    counted = F.pad(x.new_ones(1, 1, *x.shape[2:]), padding, value=1.0 if kind == "mean" else 0.0)
    return means / average(F.pad(counted, overhang), kernel, stride).clamp(min=1e-9)  # an empty window gives 0


def global_pool(function: Callable[..., Tensor], x: Tensor) -> Tensor:
    """Reduce every axis after the channels to size 1."""
    return function(x, list(range(2, x.ndim)), keepdim=True)


def resize(x: Tensor, size: tuple[int, int]) -> Tensor:
    """Bilinear, without aligning the corners. Where the new size is 1, MXNet takes the first row or column."""
    x = x[:, :, : 1 if size[0] == 1 else None, : 1 if size[1] == 1 else None]
    return F.interpolate(x, size, mode="bilinear", align_corners=False)


def crop(x: Tensor, size: tuple[int, ...], offset: tuple[int, ...] | None = None, round_up: bool = False) -> Tensor:
    """Cut the axes after the channels to `size`, from `offset` or else from the middle."""
    for axis, length in enumerate(size):
        start = offset[axis] if offset else (x.shape[axis + 2] - length + int(round_up)) // 2
        if start < 0:
            raise ValueError(f"Cannot crop {tuple(x.shape[2:])} to {tuple(size)}.")
        x = x.narrow(axis + 2, start, length)
    return x


def slice_like(x: Tensor, like: Tensor, axes: tuple[int, ...]) -> Tensor:
    """Cut `axes`, or else every axis, to the size that it has in `like`."""
    for axis in axes or range(x.ndim):
        x = x.narrow(axis, 0, like.shape[axis % x.ndim])
    return x


def slice_backwards(x: Tensor, axis: int, begin: int | None, end: int | None, step: int) -> Tensor:
    """A slice with a negative step."""
    return x.index_select(axis, torch.arange(*slice(begin, end, step).indices(x.shape[axis]), device=x.device))


def reshape(x: Tensor, codes: tuple[int, ...], reverse: bool = False) -> Tensor:
    """Reshape by MXNet's codes, which are read from the right if `reverse`.

    0 keeps an axis, -1 is inferred, -2 keeps all the remaining axes, -3 merges two axes, and -4 splits an axis into
    the next two sizes.
    """
    order = -1 if reverse else 1
    sizes = list(x.shape)[::order]
    remaining = list(codes)[::order]
    shape: list[int] = []
    while remaining:
        code = remaining.pop(0)
        if code == 0:
            shape.append(sizes.pop(0))
        elif code == -2:
            shape = shape + sizes
            sizes = []
        elif code == -3:
            shape.append(sizes.pop(0) * sizes.pop(0))
        elif code == -4:
            size = sizes.pop(0)
            first = remaining.pop(0)
            second = remaining.pop(0)
            shape += [size // second if first == -1 else first, size // first if second == -1 else second]
        else:
            shape = [*shape, code]
            sizes = sizes[1:]
    return x.reshape(shape[::order])


def expand(x: Tensor, axes: tuple[int, ...], sizes: tuple[int, ...]) -> Tensor:
    """Repeat `axes`, which have size 1, to `sizes`."""
    shape = [-1] * x.ndim
    for axis, size in zip(axes, sizes, strict=True):
        shape[axis] = size
    return x.expand(shape)


def depth_to_space(x: Tensor, block: int) -> Tensor:
    """Like F.pixel_shuffle, but the place in the block varies slowest along the channels."""
    return F.pixel_shuffle(x.unflatten(1, (block * block, -1)).transpose(1, 2).flatten(1, 2), block)


def space_to_depth(x: Tensor, block: int) -> Tensor:
    """Like F.pixel_unshuffle, but the place in the block varies slowest along the channels."""
    return F.pixel_unshuffle(x, block).unflatten(1, (-1, block * block)).transpose(1, 2).flatten(1, 2)


def reduce(function: Callable[..., Tensor], x: Tensor, axes: tuple[int, ...], keepdim: bool, exclude: bool) -> Tensor:
    """Reduce `axes`, or with `exclude` the others, or without any axes all of them. A lone number keeps one axis."""
    named = [axis % x.ndim for axis in axes]
    reduced = [axis for axis in range(x.ndim) if not named or (axis in named) != exclude]
    return torch.atleast_1d(function(x, reduced, keepdim=keepdim)) if reduced else x


def take(x: Tensor, indices: Tensor, axis: int, wrap: bool) -> Tensor:
    """Look up `indices` along an axis. Those out of range wrap round, or else are clipped."""
    axis, size = axis % x.ndim, x.shape[axis]
    indices = indices % size if wrap else indices.clamp(0, size - 1)
    return x.index_select(axis, indices.flatten()).reshape(*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])


def pick(x: Tensor, indices: Tensor, axis: int, keepdim: bool, wrap: bool) -> Tensor:
    """One element along an axis for each place in the others. Indices out of range wrap round, or else are clipped."""
    shape = list(x.shape)
    size = x.shape[axis]
    shape[axis] = 1
    picked = x.gather(axis, (indices % size if wrap else indices.clamp(0, size - 1)).reshape(shape))
    return picked if keepdim else torch.atleast_1d(picked.squeeze(axis))


def softmax_of_rows(x: Tensor) -> Tensor:
    """For a matrix. With more axes, MXNet's builds disagree on which of them its old softmax operators take."""
    if x.ndim != 2:
        raise ValueError(f"A softmax of {x.ndim} axes is ambiguous here. In model.py, use F.softmax with its dim.")
    return F.softmax(x, dim=1)


def masked_softmax(x: Tensor, lengths: Tensor, axis: int) -> Tensor:
    """A softmax over the first `lengths` places of an axis, with zeros after them."""
    x = x.movedim(axis, -1)
    is_padding = torch.arange(x.shape[-1], device=x.device) >= lengths.reshape(*x.shape[:-1], 1)
    return x.masked_fill(is_padding, torch.finfo(x.dtype).min).softmax(-1).masked_fill(is_padding, 0).movedim(-1, axis)


def sequence_mask(x: Tensor, lengths: Tensor, value: float, axis: int) -> Tensor:
    """Fill each sequence after its length. The first two axes are time, which is `axis`, and the batch."""
    is_padding = torch.arange(x.shape[axis], device=x.device).unsqueeze(1 - axis) >= lengths.unsqueeze(axis)
    return x.masked_fill(is_padding.reshape(x.shape[:2] + (1,) * (x.ndim - 2)), value)


def sequence_last(x: Tensor, lengths: Tensor, axis: int) -> Tensor:
    """Each sequence's last step. The first two axes are time, which is `axis`, and the batch."""
    return x.movedim(axis, 0)[lengths - 1, torch.arange(lengths.shape[0], device=x.device)]


def sequence_reverse(x: Tensor, lengths: Tensor) -> Tensor:
    """Reverse each sequence up to its length. The first two axes are time and the batch."""
    steps = torch.arange(x.shape[0], device=x.device).unsqueeze(1)
    return x[torch.where(steps < lengths, lengths - 1 - steps, steps), torch.arange(x.shape[1], device=x.device)]
