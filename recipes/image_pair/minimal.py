"""Two-image regression with a DataIter and Module: python minimal.py PAIRS.csv [EPOCHS], or main(path) in a notebook.

The list has no header and six columns: two image paths, then numbers. The target is the third column over the sixth.
"""

import csv
import sys
from pathlib import Path

import cv2
import numpy as np

vars(np).setdefault("bool", bool)  # MXNet 1.9 needs this alias, and NumPy 1
import mxnet as mx  # noqa: E402

HEIGHT = 48
WIDTH = 64
BATCH = 32


def read(path: Path) -> np.ndarray:
    image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)
    if image is None:
        raise ValueError(f"{path} is not a whole image")
    return cv2.resize(image, (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA).transpose(2, 0, 1)  # OpenCV: width first


class PairIter(mx.io.DataIter):
    def __init__(self, pairs: np.ndarray, labels: np.ndarray, shuffle: bool) -> None:
        super().__init__(BATCH)
        self.pairs = pairs
        self.labels = labels[:, None]
        self.shuffle = shuffle
        self.rng = np.random.default_rng(0)
        self.provide_data = [mx.io.DataDesc("data", (BATCH, 6, HEIGHT, WIDTH))]
        self.provide_label = [mx.io.DataDesc("Pa_label", (BATCH, 1))]
        self.reset()

    def reset(self) -> None:
        rows = self.rng.permutation(len(self.pairs)) if self.shuffle else np.arange(len(self.pairs))
        self.batches = iter(np.split(rows, range(BATCH, len(rows), BATCH)))  # every row once; the last batch is short

    def next(self) -> mx.io.DataBatch:
        rows = next(self.batches)
        return mx.io.DataBatch([mx.nd.array(self.pairs[rows]) / 255], [mx.nd.array(self.labels[rows])], pad=0)  # lists


def main(pair_list: str, epochs: int | str = 30) -> None:
    with Path(pair_list).open(newline="", encoding="utf-8-sig") as file:
        rows = [row for row in csv.reader(file) if row]
    targets = np.array([float(row[2]) / float(row[5]) for row in rows])  # a zero divisor stops here, not mid-epoch
    pairs = np.array([np.concatenate([read(Path(pair_list).parent / name) for name in row[:2]]) for row in rows])
    # The last fifth is the test set, and no pair that uses one of its images is trained on.
    cut = len(rows) * 4 // 5
    tested = {name for row in rows[cut:] for name in row[:2]}
    train = [index for index in range(cut) if tested.isdisjoint(rows[index][:2])]
    mean = targets[train].mean()
    std = targets[train].std()
    labels = (targets - mean) / std

    x = mx.sym.var("data")
    for channels, stride in ((16, 2), (32, 2), (32, 1), (64, 2), (64, 1)):
        x = mx.sym.Convolution(x, num_filter=channels, kernel=(3, 3), stride=(stride, stride), pad=(1, 1))
        x = mx.sym.BatchNorm(x, fix_gamma=False).relu()
    x = mx.sym.FullyConnected(x.mean(axis=(2, 3)), num_hidden=1)
    loss = mx.sym.MakeLoss((x - mx.sym.var("Pa_label")).square(), normalization="batch")
    module = mx.mod.Module(mx.sym.Group([mx.sym.BlockGrad(x), loss]), label_names=["Pa_label"])
    schedule = mx.lr_scheduler.CosineScheduler(int(epochs) * -(-len(train) // BATCH), 0.003)
    module.fit(
        PairIter(pairs[train], labels[train], shuffle=True),
        eval_metric="loss",
        optimizer="adam",
        optimizer_params={"learning_rate": 0.003, "lr_scheduler": schedule, "rescale_grad": 1},
        initializer=mx.init.Xavier(),
        num_epoch=int(epochs),
    )

    # Scored over all rows at once: mx.metric.RMSE averages over batches, and so changes with their size.
    guess = module.predict(PairIter(pairs[cut:], labels[cut:], shuffle=False))[0].asnumpy()[:, 0] * std + mean
    print(f"test R2 {1 - np.mean((guess - targets[cut:]) ** 2) / targets[cut:].var():.3f} on {len(guess)} pairs")


if __name__ == "__main__" and "ipykernel" not in sys.modules:
    main(*sys.argv[1:])
