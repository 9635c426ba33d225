"""The sizes of the paper's network, which its PyTorch and Gluon forms share."""

from .data import CharacterSpec

PAPER_LAYERS = ((7, 3), (7, 3), (3, 1), (3, 1), (3, 1), (3, 3))  # each convolution's width, and the pooling after it
PAPER_HIDDEN = 1024


def paper_init(spec: CharacterSpec) -> float:
    """The spread of the first weights: the paper's 0.05 at its 256 filters. With less, the signal fades away."""
    return 0.05 * (256 / spec.filters) ** 0.5


def paper_lengths(spec: CharacterSpec, characters: int) -> list[int]:
    """How many positions each convolution must read, for a text of this length, and then the first dense layer.

    A convolution must cover the text and one output of pure padding. The dense layer reads every position.
    """
    lengths = []
    full = spec.length
    covered = characters
    for width, pool in PAPER_LAYERS:
        covered = -(-covered // pool)  # the outputs that see any of the text
        lengths.append(min((covered + 1) * pool + width - 1, full))
        full = (full - width + 1) // pool
    return [*lengths, full]
