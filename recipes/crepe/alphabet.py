"""The characters that the network knows. `counts` is indexed by code point, and comes from the training texts."""

import string

import numpy as np

from trainbook.common.console import say
from trainbook.common.data.text.alphabet import commonest
from trainbook.common.data.text.stored import code_points
from trainbook.common.errors import require

from .config import Characters, Text

PAPER_CHARACTERS = string.ascii_lowercase + string.digits + string.punctuation + "\n"


def choose_alphabet(counts: np.ndarray, text: Text) -> str:
    """The commonest characters first. One that was seen once is left out, so that the unknown code is trained too."""
    seen = "".join(map(chr, commonest(counts, 2, text.max_characters)))
    alphabet = PAPER_CHARACTERS if text.alphabet == Characters.paper else seen
    share = counts[code_points(alphabet)].sum() / counts.sum()
    require(
        share > 0.5,
        f"The alphabet covers only {share:.0%} of the training characters, so the network could not read the "
        "texts. Use text.alphabet=data, with more texts or a larger text.max_characters.",
    )
    say(f"Alphabet: {len(alphabet):,} characters, covering {share:.1%} of the training text.")
    return alphabet


def entropy(counts: np.ndarray) -> float:
    """The bits of information in one character."""
    shares = counts[counts > 0] / counts.sum()
    return -shares @ np.log2(shares)
