"""Sizes and constants that the PyTorch and the Gluon networks share."""

from .data import TextSpec

NGRAM_SCALE = 3.5  # in effect, a higher learning rate for the n-gram weights, each of which is seldom met
PAPER_LAYERS = ((7, 3), (7, 3), (3, 1), (3, 1), (3, 1), (3, 3))  # each convolution's width, and the pooling after it
PAPER_HIDDEN = 1024


def hash_factors(spec: TextSpec) -> list[list[int]]:
    """For each place in a window, its factor in two hashes: of the whole window, and of its first two thirds."""
    factors = [pow(48_271, place + 2, 2**31 - 1) % spec.buckets for place in range(spec.kernel)]
    return [[factor, factor if place < 2 * spec.kernel // 3 else 0] for place, factor in enumerate(factors)]


def paper_init(spec: TextSpec) -> float:
    """The spread of the first weights: the paper's 0.05 at its 256 filters. With less, the signal fades away."""
    return 0.05 * (256 / spec.filters) ** 0.5


def paper_lengths(spec: TextSpec, characters: int) -> list[int]:
    """How many positions each convolution must read, for a text of this length, and then the first dense layer.

    A convolution must cover the text and one output of pure padding. The dense layer reads every position.
    """
    lengths, full, covered = [], spec.length, characters
    for width, pool in PAPER_LAYERS:
        covered = -(-covered // pool)  # the outputs that see any of the text
        lengths.append(min((covered + 1) * pool + width - 1, full))
        full = (full - width + 1) // pool
    return [*lengths, full]
