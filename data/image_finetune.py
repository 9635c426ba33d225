"""Generated 48x48 pictures of four shapes, which vary in colour, size, position and angle."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

# The distances of each shape's corners from its centre.
SHAPES: dict[str, list[float]] = {"disc": [0.8] * 24, "square": [1] * 4, "star": [1, 0.4] * 5, "triangle": [1] * 3}


def write(folder: Path) -> Path:
    rng = np.random.default_rng(0)
    for name, radii in SHAPES.items():
        (folder / "shapes" / name).mkdir(parents=True)
        for index in range(40):
            turns = np.arange(len(radii)) / len(radii) + rng.random()
            corners = complex(*rng.uniform(64, 128, 2)) + rng.uniform(44, 64) * np.array(radii) * np.exp(
                2j * np.pi * turns
            )
            dark, light = (tuple(rng.integers(least, least + 100, 3).tolist()) for least in (0, 156))
            image = Image.new("RGB", (192, 192), dark)
            ImageDraw.Draw(image).polygon([(corner.real, corner.imag) for corner in corners], light)
            image.reduce(4).save(folder / "shapes" / name / f"{index}.png")
    return folder / "shapes"
