"""What is wrong with one image or its file."""

from dataclasses import dataclass

from ...errors import UserError


@dataclass(eq=False)
class BadArray(UserError, ValueError):
    """The store catches it, and reports all unusable rows together, counted by `kind`."""

    kind: str
    name: object  # the file, or what else to call the image
    detail: str  # the rest of a sentence that starts with the name

    def __str__(self) -> str:
        return f"{self.name} {self.detail}."
