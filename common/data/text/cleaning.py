"""The first step from a user's text to a batch, which every recipe shares."""

import unicodedata
from collections.abc import Iterable


def clean(parts: Iterable[str]) -> str:
    """A row's parts, such as its title and body, as one text with single spaces and composed accents. Case is kept."""
    text = " | ".join(" ".join(words) for part in parts if (words := part.split()))
    return unicodedata.normalize("NFC", text).encode(errors="replace").decode()  # JSON can hold half of an emoji
