"""The bridge beside MXNet's own ways. Takes a folder of IDX files, and prints ratios as JSON."""

import json
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

from trainbook.common.data.image import idx
from trainbook.common.training.mxnet_backend import gluon, mx, nd
from trainbook.recipes.gluon_module.bridge import DatasetIter, dataset_to_arrays

ROWS, ROUNDS = 10_000, 3


def times_as_fast(ours, theirs):
    """The best of several rounds each, taken in turn so that a busy moment falls on both."""
    best = [float("inf")] * 2
    for place, job in [(0, ours), (1, theirs)] * ROUNDS:
        start = time.perf_counter()
        job()
        nd.waitall()
        best[place] = min(best[place], time.perf_counter() - start)
    return best[1] / best[0]


def stacked(dataset):
    images, labels = zip(*(dataset[index] for index in range(len(dataset))), strict=True)
    return nd.stack(*images), nd.array(labels)


def epoch(batches):
    batches.reset()
    for batch in batches:
        batch.data[0].wait_to_read()


def main(folder):
    path = min(Path(folder).glob("train-images*"))

    class Local(gluon.data.vision.FashionMNIST):
        def _get_data(self):  # Gluon's own would download over files whose checksum differs
            self._data = nd.array(idx.read_idx(path, 3)[:ROWS, :, :, None], dtype="uint8")
            self._label = idx.read_idx(idx.labels_file(path), 1)[:ROWS].astype("int32")

    plain = Local(tempfile.gettempdir())
    tensors = plain.transform_first(gluon.data.vision.transforms.ToTensor())
    datasets = {"untransformed": plain, "ToTensor": tensors, "ArrayDataset": gluon.data.ArrayDataset(*plain[:ROWS])}
    datasets["a list of NDArrays"] = [plain[index] for index in range(ROWS)]
    datasets["a lambda"] = plain.transform(lambda image, label: (image, label))
    ratios = {}
    for name, dataset in datasets.items():
        ratio = times_as_fast(lambda: dataset_to_arrays(dataset), lambda: stacked(dataset))  # noqa: B023
        ratios[f"`dataset_to_arrays` over `nd.stack`: {name}"] = ratio
    for name, workers in product(["ToTensor", "a lambda"], (0, 2)):
        loader = gluon.data.DataLoader(datasets[name], 64, shuffle=True, num_workers=workers)
        ours, theirs = DatasetIter(loader, channels_last=False), mx.contrib.io.DataLoaderIter(loader)
        ratio = times_as_fast(lambda: epoch(ours), lambda: epoch(theirs))  # noqa: B023
        ratios[f"An epoch of `DatasetIter` over `DataLoaderIter`: {name}, with {workers} workers"] = ratio
    print(json.dumps(ratios))


if __name__ == "__main__":
    main(*sys.argv[1:])
