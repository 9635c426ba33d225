"""Generated radio cutouts, with the flaws of real ones: big-endian, in tiny units, ragged, and with NaNs."""

from pathlib import Path

import numpy as np

SIDE = 48
NOISE = 1.5e-4
COUNTS = {"double": 240, "jet": 160, "point": 80}


def write(folder: Path) -> Path:
    rng = np.random.default_rng(0)
    y, x = np.mgrid[:SIDE, :SIDE] - (SIDE - 1) / 2
    for name, count in COUNTS.items():
        (folder / "cutouts" / name).mkdir(parents=True)
        for index in range(count):
            angle = rng.uniform(0, 2 * np.pi)
            length = rng.uniform(3, 14)
            # Each blob's place along the source's axis, and its brightness.
            blobs = {
                "double": [(-length, 1), (length, rng.uniform(0.3, 1))],
                "jet": [(length * step, 0.6 * (1 - 0.7 * abs(step))) for step in np.linspace(-1, 1, 7)],
                "point": [(0, 1)],
            }[name]
            source = sum(
                peak * np.exp(-((x - place * np.cos(angle)) ** 2 + (y - place * np.sin(angle)) ** 2) / 8)
                for place, peak in blobs
            )
            cutout = NOISE * (source * np.exp(rng.uniform(0.3, 3.5)) + rng.normal(size=x.shape))
            if rng.random() < 0.1:  # outside the survey
                cutout[:, : rng.integers(2, 10)] = np.nan
            if rng.random() < 0.1:  # cut short by the edge of a mosaic
                cutout = cutout[rng.integers(2, 10) :]
            np.save(folder / "cutouts" / name / f"{index}.npy", cutout.astype(">f4"))
    return folder / "cutouts"
