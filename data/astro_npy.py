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


def write_catalogue(folder: Path) -> Path:
    """The same cutouts in a table, where each has two labels, one or none."""
    labels = {"double": "extended;two_peaks", "jet": "extended", "point": ""}
    files = sorted(write(folder).glob("*/*.npy"))
    lines = [f"{file.relative_to(folder).as_posix()},{labels[file.parent.name]}\n" for file in files]
    (folder / "catalogue.csv").write_text("".join(["image,shape\n", *lines]), encoding="utf-8")
    return folder / "catalogue.csv"


OTHER_SAMPLES = {"data.multilabel=shape": write_catalogue}  # the smoke runs each
