"""Generated pairs in the six-column form: two windows on one scene of discs. The target is the ratio of their sides."""

import csv
from pathlib import Path

import cv2
import numpy as np

PAIRS = 600
SIZE = 64
SCENE = 192


def write(folder: Path) -> Path:
    rng = np.random.default_rng(0)
    (folder / "images").mkdir()
    rows = []
    for pair in range(PAIRS):
        scene = np.full((SCENE, SCENE, 3), rng.integers(256, size=3), np.uint8)
        # Each scene has its own disc size, so that one image alone does not give the zoom away.
        for radius in rng.uniform(6, 20) * rng.uniform(0.5, 1.5, 80):
            cv2.circle(scene, rng.integers(SCENE, size=2).tolist(), int(radius), rng.integers(256, size=3).tolist(), -1)
        sides = rng.integers(90, 160, size=2)
        (x, y) = rng.integers(80, SCENE - 80, size=2)
        names = [f"images/{pair}_{which}.png" for which in "ab"]
        for name, side in zip(names, sides, strict=True):
            window = scene[y - side // 2 :, x - side // 2 :][:side, :side]
            cv2.imencode(".png", cv2.resize(window, (SIZE, SIZE), interpolation=cv2.INTER_AREA))[1].tofile(
                folder / name
            )
        rows.append([*names, sides[0], x, y, sides[1]])
    with (folder / "pairs.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return folder / "pairs.csv"
