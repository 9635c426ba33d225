"""model.json: all that is needed, beside the weights, to build the network and to feed it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Spec:
    name: str
    width: int
    shape: list[int]  # channels, height, width
    classes: list[str]
    mean: float  # of the training pixels. These run from 0 to 255, or are as the user's Dataset gives them
    std: float
    from_dataset: bool  # its transforms are the user's, so only a Dataset can be predicted
    is_bytes: bool  # a Dataset that gives floats must do so in prediction too
    bits: int | None = None  # training's data.bits, which predict uses unless it is given another
    peaks: list[int] | None = None  # the training files' depth, as in bit_depths.py; None: predict does not check it
