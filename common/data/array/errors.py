"""What is wrong with one array or its file."""

from pathlib import Path

from ..row_errors import RowErrors

ADVICE = {
    "unclear layout": " data.layout=chw or hwc sets the layout.",
    "not an image": " data.hdu names a FITS unit.",
}


class BadArray(ValueError):
    def __init__(self, kind: str, path: Path | str, detail: str) -> None:
        super().__init__(f"{path} {detail}.")
        self.kind = kind
        self.detail = detail

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return ValueError, (str(self),)  # to leave a loader's worker


def advice_on(errors: RowErrors) -> str:
    """Sentences about the settings that may help."""
    kinds = {kind for found in errors.values() for kind, _ in found}
    return "".join(ADVICE[kind] for kind in ADVICE if kind in kinds)
