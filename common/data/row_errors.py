"""Unusable rows and files: reported all together, or skipped."""

from collections import Counter

from ..console import counted
from ..errors import require
from .settings import DataSettings, OnBad

ERRORS_SHOWN = 40

RowErrors = dict[int, list[tuple[str, str]]]  # row -> each (kind of error, message with its place)


def stop_or_skip(errors: RowErrors, settings: DataSettings, advice: str = "", noun: str = "row") -> dict[int, str]:
    """Report all errors together. Under data.on_bad=skip, give each row's reason instead."""
    messages = [message for row in sorted(errors) for _, message in errors[row]]
    kinds = Counter(kind for found in errors.values() for kind, _ in found)
    if len(messages) > ERRORS_SHOWN:
        messages[ERRORS_SHOWN:] = [f"and {len(messages) - ERRORS_SHOWN:,} more"]
    require(
        not errors or settings.on_bad == OnBad.skip,
        f"{counted(len(errors), noun)} cannot be used ({', '.join(f'{n:,} x {kind}' for kind, n in kinds.items())}):"
        + "".join(f"\n  {message}" for message in messages)
        + f"\nCorrect the data, or leave such {noun}s out with data.on_bad=skip.{advice}",
    )
    return {row: f"{found[0][0]}: {' '.join(message for _, message in found)}" for row, found in errors.items()}
