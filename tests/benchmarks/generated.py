"""Data that the benchmarks make for themselves."""

import string

import cv2
import numpy as np

from ..helpers import write_csv


def full_length_texts(path, rows):
    letters = np.random.default_rng(0).choice(list(string.ascii_lowercase), (rows, 1014))
    return write_csv(path, [("text", "label"), *(("".join(text), row % 4) for row, text in enumerate(letters))])


def keyword_texts(path, rows, classes):
    """Texts of twelve made-up words. One is among the three keywords of the class, and the others follow Zipf's law."""
    rng = np.random.default_rng(0)
    syllables = [consonant + vowel for consonant in "bdfgjklmnprstvwz" for vowel in "aeiou"]
    words = np.array(["".join(rng.choice(syllables, size)) for size in rng.integers(2, 5, 20_000)])
    shares = 1 / np.arange(1, len(words) + 1)
    labels = rng.integers(classes, size=rows)
    texts = rng.choice(words, (rows, 12), p=shares / shares.sum())
    keywords = rng.choice(words[5000:], (classes, 3), replace=False)
    texts[np.arange(rows), rng.integers(12, size=rows)] = keywords[labels, rng.integers(3, size=rows)]
    return write_csv(path, [("text", "label"), *zip(map(" ".join, texts), labels, strict=True)])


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
