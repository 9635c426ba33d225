"""What tests/test_recipes.py needs to know of this recipe. tests/suite/case.py explains the names."""

import numpy as np

SETTINGS = ["precision=fp32", "model.width=4", "train.epochs=2", "train.batch_size=16"]
NAMED_BY = "data.image"


def example(stem, rng, signal, nudge):
    """A source whose width tells the signal, on noise."""
    y, x = np.mgrid[-12:12, -12:12]
    cutout = 10 * np.exp(-(x**2 + y**2) / (1.5 + 3 * signal) ** 2) + rng.normal(size=x.shape)
    cutout[0, 0] += nudge
    np.save(stem.with_suffix(".npy"), cutout.astype(np.float32))
    return {"image": stem.with_suffix(".npy")}
