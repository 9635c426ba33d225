"""model.json: all that is needed, beside the weights, to build the network and to feed it."""

from dataclasses import dataclass, replace
from typing import Any

from common.data.text_columns import TextLayout

from .alphabet import FIRST_CHARACTER

PAPER_LAYERS = ((7, 3), (7, 3), (3, 1), (3, 1), (3, 1), (3, 3))  # each convolution's width, and the pooling after it
PAPER_HIDDEN = 1024
VOTE_SCALE = 3.5  # in effect, a higher learning rate for the votes, each of which is seldom met


@dataclass(frozen=True)
class Spec:
    name: str
    filters: int
    embedding: int
    kernel: int
    buckets: int
    dropout: float
    classes: list[str]
    characters: str
    length: int
    lowercase: bool
    reverse: bool
    columns: TextLayout | None

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Spec":
        return replace(cls(**saved), columns=saved["columns"] and TextLayout(**saved["columns"]))

    @property
    def codes(self) -> int:
        return FIRST_CHARACTER + len(self.characters)

    @property
    def hash_factors(self) -> list[list[int]]:
        """For each place in a window, its factor in two hashes: of the whole window, and of its first two thirds."""
        factors = [pow(48_271, place + 2, 2**31 - 1) % self.buckets for place in range(self.kernel)]
        return [[factor, factor * (place < 2 * self.kernel // 3)] for place, factor in enumerate(factors)]

    @property
    def paper_init(self) -> float:
        """The first weights' spread: the paper's 0.05 at its 256 filters. With less, the signal fades away."""
        return 0.05 * (256 / self.filters) ** 0.5

    @property
    def paper_features(self) -> int:
        """What the paper's convolutions hand to its first dense layer."""
        return self.paper_lengths(self.length)[-1] * self.filters

    def paper_lengths(self, text: int) -> list[int]:
        """The positions that each convolution must read to cover `text` characters and one output of pure padding;
        and last, those of the dense layer, which reads them all."""
        lengths, full = [], self.length
        for width, pool in PAPER_LAYERS:
            text = -(-text // pool)  # the outputs that see any of it
            lengths.append(min((text + 1) * pool + width - 1, full))
            full = (full - width + 1) // pool
        return [*lengths, full]
