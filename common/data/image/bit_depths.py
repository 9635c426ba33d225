"""A 16-bit file may use only 10, 12 or 14 of its bits, and does not say so. Beside other depths, it is too dark.

One dark image proves nothing, so files are judged together, by their peaks. A peak is a 16-bit file's brightest
value. It is None for a file whose white is known, such as an 8-bit one.
"""

from collections.abc import Sequence

from ...errors import require

WHITE = 65535
GAP = 4  # depths come in steps of two bits, which is this factor in brightness
SATURATED = (255, 1023, 4095, 16383)  # where a sensor of fewer bits clips

Peaks = Sequence[int | None]


def require_valid_bits(bits: int | None) -> None:
    require(bits is None or 8 <= bits <= 16, "data.bits must be from 8 to 16.")


def require_one_depth(peaks: Peaks, groups: Sequence[str]) -> None:
    """`groups` names each file's class or folder."""
    brightest: dict[str, int] = {}
    for peak, group in zip(peaks, groups, strict=True):
        if peak:
            brightest[group] = max(peak, brightest.get(group, 0))
    if not brightest:
        return
    place, top = max(brightest.items(), key=lambda item: item[1])
    require(
        None not in peaks or GAP * top > WHITE,
        f"The images mix bit depths: {_depth(None)}, and {_depth(top)}, as in {place}. "
        f"The network would tell them apart by darkness alone. {_advice(top)}",
    )
    for group, peak in brightest.items():
        require(
            peak not in SATURATED or top < 2 * peak,
            f"The images mix bit depths: {group} has {_depth(peak)}, and others are {_depth(top)}. Save them all at "
            "one depth, or set data.bits=16 if they do share one scale.",
        )


def peak_range(peaks: Peaks) -> list[int]:
    """The least and the greatest peak, for model.json. A black image says nothing about depth."""
    values = [WHITE if peak is None else peak for peak in peaks if peak != 0] or [WHITE]
    return [min(values), max(values)]


def require_trained_depth(peaks: Peaks, trained: list[int] | None, bits: int | None) -> None:
    """For prediction. `trained` is training's `peak_range`."""
    if not trained or bits == 16:
        return
    least, greatest = trained
    top = max((peak for peak in peaks if peak is not None), default=0)
    if GAP * greatest > WHITE:
        require(
            not top or GAP * top > least,
            f"The bit depth differs: the model learnt from images that use the whole range of their 8 or 16 bits, "
            f"and here are {_depth(top)}. {_advice(top)}",
        )
    else:
        require(
            None not in peaks and top < GAP * greatest,
            f"The bit depth differs: the model learnt from {_depth(greatest)}, and here are "
            f"{_depth(None if None in peaks else top)}. Train again with data.bits={_bits(greatest)}, or set "
            "data.bits=16 if they do share one scale.",
        )


def _bits(peak: int) -> int:
    return next(bits for bits in (8, 10, 12, 14, 16) if peak < 2**bits)


def _depth(peak: int | None) -> str:
    if peak is None:
        return "files of 8 bits or of a stated depth"
    return f"16-bit files that use {_bits(peak)} bits (no value is over {peak:,})"


def _advice(peak: int) -> str:
    return f"Set data.bits={_bits(peak)} to scale the 16-bit files up, or data.bits=16 if they really are that dark."
