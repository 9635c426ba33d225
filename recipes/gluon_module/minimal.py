"""A Gluon dataset and block through Module.fit: python minimal.py FOLDER [EPOCHS], or main(folder) in a notebook.

FOLDER holds a folder of images for each class. Any other Gluon vision dataset can take its place.
"""

import sys
from collections.abc import Iterator

import numpy as np

vars(np).setdefault("bool", bool)  # MXNet 1.9 needs this alias, and NumPy 1
import mxnet as mx  # noqa: E402
from mxnet import gluon  # noqa: E402
from mxnet.gluon.data.vision import ImageFolderDataset, transforms  # noqa: E402

SIZE = 16
BATCH = 32


class LoaderIter(mx.io.DataIter):
    """A DataLoader with what Module.fit asks for. The last batch stays short, since Module takes padding for data."""

    def __init__(self, loader: gluon.data.DataLoader) -> None:
        super().__init__(BATCH)
        self.loader = loader
        self.provide_data = [mx.io.DataDesc("data", (BATCH, 3, SIZE, SIZE))]
        self.provide_label = [mx.io.DataDesc("softmax_label", (BATCH,))]

    def __iter__(self) -> Iterator[mx.io.DataBatch]:  # read afresh each epoch, so random transforms are too
        return (mx.io.DataBatch([images], [labels.astype("float32")], pad=0) for images, labels in self.loader)


def main(folder: str, epochs: int | str = 5) -> None:
    images = ImageFolderDataset(folder)
    # ToTensor puts the channels first. Without it, a convolution silently takes the rows for channels.
    dataset = images.transform_first(transforms.Compose([transforms.Resize(SIZE), transforms.ToTensor()]))
    test, train = np.split(np.random.default_rng(0).permutation(len(dataset)), [len(dataset) // 5])
    shuffled = gluon.data.SimpleDataset(train.tolist()).transform(lambda row: dataset[row])
    train_batches = LoaderIter(gluon.data.DataLoader(shuffled, BATCH, shuffle=True))
    test_batches = LoaderIter(gluon.data.DataLoader(dataset, BATCH, sampler=test.tolist()))

    net = gluon.nn.HybridSequential()
    for channels in (16, 32):
        net.add(gluon.nn.Conv2D(channels, 3), gluon.nn.BatchNorm(), gluon.nn.Activation("relu"), gluon.nn.MaxPool2D())
    net.add(gluon.nn.Dense(len(images.synsets)))
    # A mean over the batch's own rows, with rescale_grad=1 below, gives a short batch its right weight.
    module = mx.mod.Module(mx.sym.SoftmaxOutput(net(mx.sym.var("data")), normalization="batch", name="softmax"))
    settings = {"learning_rate": 0.003, "rescale_grad": 1}
    module.fit(
        train_batches, optimizer="adam", optimizer_params=settings, initializer=mx.init.Xavier(), num_epoch=int(epochs)
    )
    ((_, accuracy),) = module.score(test_batches, "acc")

    # Back into the block, with the auxiliary states: they are BatchNorm's running statistics.
    weights, auxiliary = module.get_params()
    net.collect_params().load_dict(weights | auxiliary)
    right = sum((net(x).asnumpy().argmax(axis=1) == y.asnumpy()).sum() for x, y in test_batches.loader)
    print(f"test accuracy on {len(test)} images: Module {accuracy:.3f}, block {right / len(test):.3f}")


if __name__ == "__main__" and "ipykernel" not in sys.modules:
    main(*sys.argv[1:])
