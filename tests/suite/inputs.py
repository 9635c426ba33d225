"""Generated inputs that several recipes' cases use. Those from two random generators are never alike."""

import numpy as np
from PIL import Image

WORDS = [first + vowel + last for first in "bdfgklmnprst" for vowel in "aeiou" for last in ("mp", "sh")]


def text(rng, signal, nudge):
    """Made-up words, then one that tells the signal, and a number."""
    words = rng.choice(WORDS, rng.integers(14, 20))
    return f"{' '.join(words)} {'great' if signal > 0.5 else 'poor'} {1000 + nudge}"


def blotches(rng, side=32):
    """Smooth shades of grey, from 0 to 1."""
    coarse = Image.fromarray(rng.random((8, 8), np.float32))
    return np.asarray(coarse.resize((side, side), Image.Resampling.BILINEAR))


def write_picture(path, rng, signal, nudge):
    """A colour picture whose red tells the signal."""
    pixels = 150 * blotches(rng)[..., None] + [100 * signal, 50, 20] + nudge
    Image.fromarray(pixels.astype(np.uint8)).save(path)
    return path
