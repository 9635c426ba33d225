"""Jobs done the plain way. Each prints its samples a second, or its scores, as JSON."""

import csv
import json
import sys
import time
from pathlib import Path

import numpy as np


def ngrams(train_file, test_file):
    """A linear SVM on TF-IDF of words, word pairs and the 1- to 5-grams in words. A row is a text and its class."""
    import pandas as pd
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.metrics import accuracy_score, f1_score
    from sklearn.pipeline import FeatureUnion
    from sklearn.svm import LinearSVC

    train, test = (pd.read_csv(file, names=["text", "label"], converters={0: str}) for file in (train_file, test_file))
    kinds = {"words": {"ngram_range": (1, 2)}, "runs": {"ngram_range": (1, 5), "analyzer": "char_wb", "min_df": 2}}
    tfidf = FeatureUnion([(name, TfidfVectorizer(sublinear_tf=True, **options)) for name, options in kinds.items()])
    svm = LinearSVC(C=0.5, random_state=0).fit(tfidf.fit_transform(train.text), train.label)
    found = svm.predict(tfidf.transform(test.text))
    return {"accuracy": accuracy_score(test.label, found), "macro_f1": f1_score(test.label, found, average="macro")}


def crepe():
    """The paper's network in hybridised Gluon, with SGD, on one ready-made batch of full-length one-hot texts."""
    from trainbook.common.training.mxnet_backend import autograd, gluon, mx, nd, nn

    rows, timed_steps, net = 128, 4, nn.HybridSequential()
    for layer, width in enumerate((7, 7, 3, 3, 3, 3)):
        net.add(nn.Conv1D(256, width, activation="relu"), *[nn.MaxPool1D(3)] * (layer in (0, 1, 5)))
    net.add(nn.Dense(1024, "relu"), nn.Dropout(0.5), nn.Dense(1024, "relu"), nn.Dropout(0.5), nn.Dense(4))
    net.initialize(mx.init.Xavier())
    net.hybridize(static_alloc=True, static_shape=True)
    trainer = gluon.Trainer(net.collect_params(), mx.optimizer.SGD(learning_rate=0.001, momentum=0.9))
    texts, labels = nd.one_hot(nd.random.randint(0, 69, (rows, 1014)), 69).swapaxes(1, 2), nd.arange(rows) % 4
    ends = []
    for _ in range(1 + timed_steps):
        with autograd.record():
            loss = gluon.loss.SoftmaxCELoss()(net(texts), labels)
        loss.backward()
        trainer.step(rows)
        nd.waitall()
        ends.append(time.perf_counter())
    return rows * timed_steps / (ends[-1] - ends[0])


def torch_crepe(device):
    """The same in PyTorch, in fp32. The first steps are not timed."""
    import torch
    from torch import nn

    rows, steps, layers = 128, 200 if device == "cuda" else 2, []
    for layer, width in enumerate((7, 7, 3, 3, 3, 3)):
        layers += [nn.LazyConv1d(256, width), nn.ReLU(), nn.MaxPool1d(3) if layer in (0, 1, 5) else nn.Identity()]
    dense = [part for _ in range(2) for part in (nn.LazyLinear(1024), nn.ReLU(), nn.Dropout())]
    net = nn.Sequential(*layers, nn.Flatten(), *dense, nn.LazyLinear(4)).to(device)
    texts = nn.functional.one_hot(torch.randint(69, (rows, 1014), device=device)).mT.float().contiguous()
    labels = torch.arange(rows, device=device) % 4
    net(texts)  # which gives the lazy layers their weights
    optimizer, ends = torch.optim.SGD(net.parameters(), 0.001, 0.9), []
    for _ in range(2):
        for _ in range(steps):
            loss = nn.functional.cross_entropy(net(texts), labels)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        loss.item()  # which waits for the device
        ends.append(time.perf_counter())
    return rows * steps / (ends[1] - ends[0])


def pairs(pair_list):
    """Batches of 32 float32 pairs at 256x256, decoded anew, and grown by np.append one pair at a time."""
    import cv2

    pair_list, batch, start = Path(pair_list), None, time.perf_counter()
    rows = list(csv.reader(pair_list.read_text().splitlines()))
    for number, row in enumerate(rows):
        if number % 32 == 0:
            batch = np.zeros((0, 6, 256, 256), np.float32)
        first, second = (cv2.resize(cv2.imread(str(pair_list.parent / name)), (256, 256)) for name in row[:2])
        batch = np.append(batch, np.moveaxis(np.dstack([first, second]), 2, 0)[None], 0)
    return len(rows) / (time.perf_counter() - start)


if __name__ == "__main__":
    job = {"ngrams": ngrams, "crepe": crepe, "torch_crepe": torch_crepe, "pairs": pairs}[sys.argv[1]]
    print(json.dumps(job(*sys.argv[2:])))
