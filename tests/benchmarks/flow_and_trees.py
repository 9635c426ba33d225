"""The yardstick for pairs: OpenCV's flow as it comes, in 4x4 cells, and trees. It prints the test R²."""

import csv
import sys
from functools import cache
from pathlib import Path

import cv2
from sklearn.ensemble import ExtraTreesRegressor


@cache
def small_grey(path):
    return cv2.resize(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE), (64, 64), interpolation=cv2.INTER_AREA)


def examples(path):
    """A list has a header and its target in the third column, or is in the six-column form."""
    search, flows, targets = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM), [], []
    for first, second, target, *rest in csv.reader(path.read_text().splitlines()):
        if first != "first":
            flow = search.calc(small_grey(path.parent / first), small_grey(path.parent / second), None)
            flows.append(flow.reshape(4, 16, 4, 16, 2).mean(axis=(1, 3)).ravel())
            targets.append(float(target) / float(rest[2]) if len(rest) == 3 else float(target))
    return flows, targets


if __name__ == "__main__":
    train, test = (examples(Path(sys.argv[1], name)) for name in ("train.csv", "test.csv"))
    print(ExtraTreesRegressor(200, min_samples_leaf=2, n_jobs=-1, random_state=0).fit(*train).score(*test))
