"""A character CNN on Amazon reviews, in Gluon: python minimal.py FOLDER [EPOCHS], or main(folder) in a notebook."""

import gzip
import json
import string
import sys
from pathlib import Path

import numpy as np

vars(np).setdefault("bool", bool)  # MXNet 1.9 needs this alias, and NumPy 1
from mxnet import autograd, gluon, init  # noqa: E402
from mxnet.gluon import nn  # noqa: E402

LENGTH = 256
CODES = {letter: code for code, letter in enumerate(string.ascii_lowercase + string.digits + string.punctuation, 1)}


def read(path: Path) -> list[str]:
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
        reviews = [json.loads(line) for line in file if line.strip()]  # never eval
    texts = (" | ".join(filter(None, (each.get("summary"), each.get("reviewText")))) for each in reviews)
    return [text.lower()[:LENGTH] for text in texts if text]


def encode(text: str) -> np.ndarray:
    """Backwards, at one length for all, so that a prediction does not depend on its batch."""
    return np.array([CODES.get(letter, 0) for letter in text[::-1].ljust(LENGTH)], np.int32)


def main(folder: str, epochs: int | str = 10) -> None:
    files = sorted(Path(folder).glob("[!.]*.json*"))  # one a class
    # Labels are numbers before they reach a batch, and a repeated text is kept once, so it cannot be on both sides.
    rows = list({text: label for label, path in enumerate(files) for text in read(path)}.items())
    rows = [rows[index] for index in np.random.default_rng(0).permutation(len(rows))]
    cut = len(rows) // 5
    test = gluon.data.SimpleDataset(rows[:cut]).transform_first(encode)
    train = gluon.data.SimpleDataset(rows[cut:]).transform_first(encode)

    net = nn.HybridSequential()
    net.add(nn.Embedding(len(CODES) + 1, 16), nn.HybridLambda(lambda F, x: x.swapaxes(1, 2)))
    net.add(nn.Conv1D(256, 6), nn.GlobalMaxPool1D(), nn.Flatten(), nn.LayerNorm(), nn.Dense(len(files)))
    net.initialize(init.Xavier())
    trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.002})
    cross_entropy = gluon.loss.SoftmaxCrossEntropyLoss()
    loader = gluon.data.DataLoader(train, batch_size=32, shuffle=True, num_workers=2)
    for epoch in range(int(epochs)):
        total = 0.0
        for codes, labels in loader:
            with autograd.record():
                loss = cross_entropy(net(codes), labels)
            loss.backward()
            trainer.step(len(codes))
            total += loss.sum().asscalar()
        print(f"epoch {epoch + 1}: loss {total / len(train):.3f}")

    batches = gluon.data.DataLoader(test, batch_size=32, last_batch="keep")  # every test row, once
    right = sum((net(codes).asnumpy().argmax(axis=1) == labels.asnumpy()).sum() for codes, labels in batches)
    print(f"test accuracy {right / len(test):.3f} on {len(test)} reviews")


if __name__ == "__main__" and "ipykernel" not in sys.modules:
    main(*sys.argv[1:])
