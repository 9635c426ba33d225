"""The planes of a pair before 0.2.0, when the flow was refined by OpenCV's own search, which differs in OpenCV 5."""

from dataclasses import dataclass, make_dataclass
from functools import cache
from typing import Any

import numpy as np

from ...data.image.images import cv2, shrunk
from ...data.image.pairs import ToPlanes, TwoImageSpec


@dataclass(kw_only=True)
class EarlierFlow:
    """What changes in the recipe's spec."""

    portable_flow: bool = False

    @classmethod
    def planes_for(cls, network: str) -> ToPlanes:
        return _with_motion

    def __reduce__(self) -> tuple[Any, ...]:
        """A loader's worker cannot import a class that was made at run time, so it makes it again."""
        return _rebuilt, (type(self).__bases__[1], vars(self))


@cache
def spec_with_earlier_flow(spec: type[TwoImageSpec]) -> Any:
    return spec if issubclass(spec, EarlierFlow) else make_dataclass(spec.__name__, [], bases=(EarlierFlow, spec))


def _rebuilt(spec: Any, fields: dict[str, Any]) -> TwoImageSpec:
    return spec_with_earlier_flow(spec)(**fields)


def _with_motion(pair: np.ndarray) -> np.ndarray:
    images = pair.reshape(2, 3, *pair.shape[1:])
    greys = images.sum(axis=1, dtype=np.int32)
    greys = ((greys - greys.min()) * 255 // (np.ptp(greys) or 1)).astype(np.uint8)
    colours = images.astype(np.float32) / np.iinfo(pair.dtype).max
    planes = np.array([*colours[0], *_motion(greys[0], greys[1]), *colours[1], *_motion(greys[1], greys[0])])
    return shrunk(planes, *((side + 1) // 2 for side in pair.shape[1:]))


def _motion(image: np.ndarray, other: np.ndarray) -> list[np.ndarray]:
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    search.setFinestScale(0)
    search.setPatchSize(4)
    search.setPatchStride(2)
    height, width = image.shape
    margins = (0, max(16 - height, 0)), (0, max(16 - width, 0))
    padded = [np.pad(each, margins, "edge") for each in (image, other)]
    flow = search.calc(*padded, None)[:height, :width].transpose(2, 0, 1)  # type: ignore[call-overload]
    grey = image.astype(np.float32)
    x, y = np.round(32 * (np.indices(image.shape, np.float32)[::-1] + flow)) / 32
    warped = cv2.remap(other.astype(np.float32), x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    texture = np.sqrt(cv2.Sobel(grey, -1, 1, 0) ** 2 + cv2.Sobel(grey, -1, 0, 1) ** 2) / 8
    return [*flow, np.log1p(np.abs(warped - grey)), np.log1p(texture)]
