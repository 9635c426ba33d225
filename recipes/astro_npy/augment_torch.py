"""The random changes to a batch of training cutouts."""

import numpy as np
from torch import Tensor

from trainbook.common.training.torch_augment import random_mirror, rotated


def augment(cutouts: Tensor, rng: np.random.Generator, flip: bool, rotate: bool) -> Tensor:
    """A mirror image and a rotation by any angle, where they are allowed. The corners take the background, 0."""
    if flip:
        cutouts = random_mirror(cutouts, rng)
    return rotated(cutouts, rng.uniform(0, 2 * np.pi, len(cutouts))) if rotate else cutouts
