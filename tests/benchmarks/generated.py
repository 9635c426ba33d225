"""Data that the benchmarks make for themselves."""

import json
import string

import cv2
import numpy as np

from ..helpers import write_csv


def full_length_texts(path, rows):
    letters = np.random.default_rng(0).choice(list(string.ascii_lowercase), (rows, 1014))
    return write_csv(path, [("text", "label"), *(("".join(text), row % 4) for row, text in enumerate(letters))])


def reviews(folder, rows):
    """Seven files in Amazon's form. A review is three random stretches of made-up words, 700 characters on average."""
    rng = np.random.default_rng(0)
    prose = "".join(rng.choice(list(string.ascii_lowercase + "      ABCDE.,'"), 2_000_000))
    folder.mkdir()
    for category in "ABCDEFG":
        starts, lengths = rng.integers(len(prose) - 500, size=(rows // 7, 3)), rng.integers(30, 437, rows // 7)
        with (folder / f"reviews_{category}_5.json").open("w") as file:
            for places, length in zip(starts.tolist(), lengths.tolist(), strict=True):
                text = "".join(prose[place : place + length] for place in places)
                file.write(json.dumps({"reviewText": text, "overall": 5.0, "summary": text[-25:]}) + "\n")
    return folder


def zoom_pairs(photographs, folder):
    """100 pairs of square windows about one point of each photograph. Every fourth photograph is for the test."""
    rng, lists = np.random.default_rng(0), {"train.csv": [], "test.csv": []}
    folder.mkdir(parents=True, exist_ok=True)
    for number, path in enumerate(sorted(photographs.glob("kodim*"))):
        photograph = cv2.imread(str(path))
        for index in range(100):
            first, second = rng.integers(200, 360, 2)
            y, x = [rng.integers(180, side - 180) for side in photograph.shape[:2]]
            names = {f"{number}_{index}_a.jpg": first, f"{number}_{index}_b.jpg": second}
            for name, side in names.items():
                window = photograph[y - side // 2 :, x - side // 2 :][:side, :side]
                cv2.imwrite(str(folder / name), cv2.resize(window, (256, 256), interpolation=cv2.INTER_AREA))
            lists["test.csv" if number % 4 == 3 else "train.csv"].append([*names, first, x, y, second])
    for name, rows in lists.items():
        write_csv(folder / name, rows)
    return folder
