"""A node's attributes, as numbers, flags and known words. None of the file's own text gets past this module."""

import re
from typing import Any

from ..console import shorten

REQUIRED: Any = object()
INT_MAX = 2**31 - 1
FLAGS = {"true": True, "1": True, "false": False, "0": False}
# Notes for MXNet's optimiser and scheduler, and the choice of a kernel. They change no output.
NO_EFFECT = re.compile(
    r"__\w+__|(\w+_)?(lr_mult|wd_mult|ctx_group|force_mirroring|mirror_stage|profiler_scope)"
    r"|workspace|cudnn_tune|cudnn_off"
)


class Unsupported(Exception):
    """Why a node cannot be converted."""


class Attributes:
    """Remembers which were read, so that one which no operator looks at is an error."""

    def __init__(self, saved: dict[str, str]) -> None:
        self.saved = saved
        self.unread = {name for name in saved if not NO_EFFECT.fullmatch(name)}
        self.refused: list[str] = []

    def refuse(self, name: str) -> None:
        """Note that this value is not implemented. Reading goes on, so that all such values are listed."""
        self.refused.append(f"{self._shown(name)} is not implemented")

    def refuse_unread(self) -> None:
        for name in sorted(self.unread):
            self.refuse(name)

    def skip(self, *names: str) -> None:
        """For attributes that cannot change what the node computes at inference."""
        self.unread -= set(names)

    def require_unset(self, *names: str) -> None:
        for name in names:
            if (self._text(name, None) or "false").lower() not in ("false", "0", "()", "[]"):
                self.refuse(name)

    def choice(self, name: str, choices: Any, default: Any = REQUIRED) -> str:
        text = self._text(name, default) or default
        if text in choices:
            return text
        self.refuse(name)
        return next(iter(choices))

    def option(self, name: str, *choices: str) -> str:
        """A choice whose default is the first."""
        return self.choice(name, choices, choices[0])

    def flag(self, name: str, default: bool = False) -> bool:
        text = self._text(name, default)
        if text is None:
            return default
        if text.lower() not in FLAGS:
            raise self._invalid(name)
        return FLAGS[text.lower()]

    def number(self, name: str, default: Any = REQUIRED, low: float = -float("inf"), high: float = float("inf")) -> Any:
        text = self._text(name, default)
        if text is None:
            return default
        try:
            value = float(text)
        except ValueError:
            raise self._invalid(name) from None
        if not low <= value <= high:  # nor is NaN
            raise self._invalid(name)
        return value

    def integer(self, name: str, default: Any = REQUIRED, low: int = -INT_MAX, high: int = INT_MAX) -> Any:
        text = self._text(name, default)
        return default if text is None else self._integer(name, text, low, high)

    def integers(self, name: str, default: Any = REQUIRED, low: int = -INT_MAX, high: int = INT_MAX) -> tuple[int, ...]:
        """An empty tuple stands for the default, as it does in MXNet."""
        values = tuple(self._integer(name, item, low, high) for item in self._items(name, default))
        if not values and default is REQUIRED:
            raise self._invalid(name)
        return values or default

    def optional_integers(self, name: str) -> list[int | None]:
        return [None if item == "None" else self._integer(name, item) for item in self._items(name, ())]

    def axis(self, name: str = "axis", default: Any = REQUIRED) -> Any:
        return self.integer(name, default, -32, 31)

    def axes(self, name: str, default: Any = REQUIRED) -> tuple[int, ...]:
        return self.integers(name, default, -32, 31)

    def per_axis(self, name: str, count: int, default: int, low: int) -> tuple[int, ...]:
        """One number for each spatial axis."""
        values = self.integers(name, (default,) * count, low)
        if len(values) != count:
            raise self._invalid(name)
        return values

    def _text(self, name: str, default: Any) -> str | None:
        self.unread.discard(name)
        text = self.saved.get(name, "None").strip()
        if text == "None" and default is REQUIRED:
            raise Unsupported(f"the attribute {name} is missing")
        if not text:
            raise self._invalid(name)
        return None if text == "None" else text

    def _items(self, name: str, default: Any) -> list[str]:
        inside = (self._text(name, default) or "").strip("()[] ").removesuffix(",")
        return [item.strip() for item in inside.split(",")] if inside else []

    def _integer(self, name: str, text: str, low: int = -INT_MAX, high: int = INT_MAX) -> int:
        digits = re.fullmatch(r"([-+]?[0-9]{1,19})L?", text)  # Python 2 wrote 3L
        if not digits or not low <= int(digits[1]) <= high:
            raise self._invalid(name)
        return int(digits[1])

    def _invalid(self, name: str) -> Unsupported:
        return Unsupported(f"{self._shown(name)} is not a valid value")

    def _shown(self, name: str) -> str:
        return shorten(f"{name}={self.saved.get(name)}", 80)
