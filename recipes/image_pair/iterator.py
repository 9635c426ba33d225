"""Image pairs as an MXNet DataIter. This file needs only MXNet and NumPy, so you can copy it out.

    iterator = PairIter(images, pairs, labels, batch_size=32, shuffle=True)
    module = mx.mod.Module(symbol, data_names=["data"], label_names=["Pa_label"])
    module.fit(iterator, num_epoch=10)

The last batch is short, never padded, since `fit` and `score` would take filler for data. So that it has the right
weight, give the loss `normalization="batch"` and the optimiser `rescale_grad=1`.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

vars(np).setdefault("bool", bool)  # MXNet 1.9 reads this alias, which NumPy 1.24 removed
import mxnet as mx  # noqa: E402


class PairIter(mx.io.DataIter):
    """Each pair once an epoch, as float32 `data` of (batch, 2 * channels, height, width) and (batch, targets) labels.

    images:    (count, channels, height, width), decoded and resized. A memory map is read one batch at a time.
    pairs:     (rows, 2) places in `images`.
    labels:    (rows,), or (rows, targets).
    mean, std: in the images' own units; a pixel becomes (pixel - mean) / std. Each may be (2 * channels, 1, 1).
    augment:   takes a stacked pair and its row, and returns the pair to use.
    channels_last: True for images of (count, height, width, channels). By default such images are an error.
    check_range:   False allows a mean and std that seem to be for another scale than that of the images.
    """

    def __init__(
        self,
        images: np.ndarray,
        pairs: np.ndarray,
        labels: np.ndarray,
        batch_size: int,
        shuffle: bool = False,
        seed: int = 0,
        mean: float | np.ndarray = 127.5,
        std: float | np.ndarray = 64.0,
        augment: Callable[[np.ndarray, int], np.ndarray] | None = None,
        label_name: str = "Pa_label",
        channels_last: bool | None = None,
        check_range: bool = True,
    ) -> None:
        super().__init__(batch_size)
        self.pairs = np.asarray(pairs)
        self.labels = np.asarray(labels, np.float32)
        if self.labels.ndim != 2:
            self.labels = self.labels.reshape(-1, 1)
        if images.ndim != 4 or self.pairs.shape != (len(self.labels), 2) or batch_size < 1:
            raise ValueError(
                "Expected images of (count, channels, height, width), pairs of (rows, 2), one label a row and a "
                f"positive batch size; got {images.shape}, {self.pairs.shape}, {np.shape(labels)} and {batch_size}."
            )
        if self.pairs.size and not 0 <= self.pairs.min() <= self.pairs.max() < len(images):
            raise ValueError(f"Each entry of pairs must be from 0 to {len(images) - 1}.")
        if channels_last is None and images.shape[3] <= 4 < images.shape[1]:
            raise ValueError(
                f"images of {images.shape} look like (count, height, width, channels), and must be (count, channels, "
                "height, width). Say channels_last=True to have them turned, or False if they are right as they are."
            )
        images = images.transpose(0, 3, 1, 2) if channels_last else images
        self.images = images
        if check_range:
            _check_range(images, float(np.mean(mean)), float(np.mean(std)))
        self.mean = mean
        self.std = std
        self.augment = augment
        self.label_name = label_name
        self.shape = (2 * images.shape[1], *images.shape[2:])
        self.rng = np.random.default_rng(seed) if shuffle else None  # mx.random.seed does not reach a shuffle
        self.reset()

    @property
    def provide_data(self) -> list[mx.io.DataDesc]:
        return [mx.io.DataDesc("data", (self.batch_size, *self.shape))]

    @property
    def provide_label(self) -> list[mx.io.DataDesc]:
        return [mx.io.DataDesc(self.label_name, (self.batch_size, self.labels.shape[1]))]

    def reset(self) -> None:
        rows = self.rng.permutation(len(self.pairs)) if self.rng else np.arange(len(self.pairs))
        self.follow(rows[start : start + self.batch_size].tolist() for start in range(0, len(rows), self.batch_size))

    def follow(self, batches: Iterable[Sequence[int]]) -> None:
        """Until the next `reset`, give these batches of rows."""
        self.batches: Iterator[mx.io.DataBatch] = map(self.read, batches)  # no cursor, so none that is off by one

    def next(self) -> mx.io.DataBatch:
        return next(self.batches)  # its StopIteration ends the epoch

    def read(self, batch: Sequence[int]) -> mx.io.DataBatch:
        rows = np.array(batch)
        is_finite = np.isfinite(self.labels[rows]).all(axis=1)
        if not is_finite.all():  # MXNet would train on, with NaN weights
            raise ValueError(f"The labels of rows {rows[~is_finite].tolist()} are not finite.")
        # A new array each time: MXNet borrows it without a copy, and may still be reading the last one.
        data = np.empty((len(rows), *self.shape), np.float32)
        for slot, row in zip(data, rows, strict=True):
            pair = self.images[self.pairs[row]].reshape(self.shape)
            slot[:] = self.augment(pair, row) if self.augment else pair
            slot -= self.mean
            slot *= 1 / self.std
        if self.images.dtype.kind == "f" and not np.isfinite(data).all():
            raise ValueError(f"Some images of rows {rows.tolist()} have pixels that are not finite.")
        # Lists of NDArrays, one for each input and each label.
        return mx.io.DataBatch([mx.nd.from_numpy(data)], [mx.nd.array(self.labels[rows])], pad=0, index=rows)


def _check_range(images: np.ndarray, mean: float, std: float) -> None:
    """Refuse a mean and std that are for another scale, such as 0 to 255 for images from 0 to 1."""
    if not std > 0:
        raise ValueError(f"std must be positive, not {std}.")
    if not images.size or (mean, std) == (0, 1):  # the caller wants the pixels as they are
        return
    sample = images[:: len(images) // 64 + 1]
    low = float(sample.min())
    high = float(sample.max())
    is_squeezed = 0 < high - low < std / 4
    is_far = abs(sample.mean(dtype=float) - mean) > 10 * std
    if is_squeezed or is_far:
        raise ValueError(
            f"images run from {low:.4g} to {high:.4g}, which does not suit mean={mean:g} and std={std:g}. "
            "Give mean and std in the images' own units."
        )
