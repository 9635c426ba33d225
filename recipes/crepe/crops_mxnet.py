"""A random crop of a training text. crops_torch.py does the same to a whole encoded batch."""

import numpy as np

from .config import SHORTEST_CROP


def crop(text: str, rng: np.random.Generator, share: float, length: int) -> str:
    """A random stretch of the first `length` characters, so that a network cannot get by on one memorised phrase."""
    whole = min(len(text), length)
    kept = max(int(whole * share), min(whole, SHORTEST_CROP))
    start = int(rng.random() * (whole - kept + 1))
    return text[start : start + kept]
