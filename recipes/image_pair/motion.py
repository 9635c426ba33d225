"""Optical flow between two images, as planes for a network. This file needs only OpenCV and NumPy."""

from collections.abc import Iterable

import cv2
import numpy as np

PLANES = 7  # for each image: red, green, blue, flow across, flow down, warping error and texture
FLOW_PLANES = [3, 4, 10, 11]  # of a pair
SMALLEST_SIDE = 16  # that OpenCV's flow works on


def with_motion(pair: np.ndarray) -> np.ndarray:
    """From (6, height, width) of uint8, uint16 or stretched float32 to (14, height / 2, width / 2) of float32."""
    greys = stretched_greys(pair)
    colours = as_floats(pair).reshape(2, 3, *pair.shape[1:])
    planes = [*colours[0], *motion(greys[0], greys[1]), *colours[1], *motion(greys[1], greys[0])]
    return shrunk(planes, half(pair.shape[1]), half(pair.shape[2]))


def as_floats(pixels: np.ndarray, dtype: type = np.float32) -> np.ndarray:
    """Integers as floats with a white of 1. Floats stay as they are."""
    return pixels if pixels.dtype.kind == "f" else pixels.astype(dtype) / np.iinfo(pixels.dtype).max


def shrunk(planes: Iterable[np.ndarray], height: int, width: int) -> np.ndarray:
    return np.array([cv2.resize(plane, (width, height), interpolation=cv2.INTER_AREA) for plane in planes])


def half(side: int) -> int:
    return (side + 1) // 2


def stretched_greys(pair: np.ndarray) -> np.ndarray:
    """Both images in grey, stretched alike to fill the 8 bits that the flow takes. Integers make that exact."""
    is_float = pair.dtype.kind == "f"
    greys = pair.reshape(2, 3, *pair.shape[1:]).sum(axis=1, dtype=np.float64 if is_float else np.int32)
    return ((greys - greys.min()) * 255 // (np.ptp(greys) or 1)).astype(np.uint8)


def motion(image: np.ndarray, other: np.ndarray) -> list[np.ndarray]:
    """Where each pixel went, and two signs of how far to trust that: how well it matches there, and its texture."""
    flow = optical_flow(image, other)
    image = image.astype(np.float32)
    y, x = np.indices(image.shape, np.float32)
    x = rounded(x + flow[0])
    y = rounded(y + flow[1])
    warped = cv2.remap(other.astype(np.float32), x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    texture = np.sqrt(cv2.Sobel(image, -1, 1, 0) ** 2 + cv2.Sobel(image, -1, 0, 1) ** 2) / 8
    return [*flow, np.log1p(np.abs(warped - image)), np.log1p(texture)]


def optical_flow(image: np.ndarray, other: np.ndarray) -> np.ndarray:
    """(2, height, width): pixels to the right, and down. The method is Dense Inverse Search (Kroeger et al., 2016)."""
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    search.setFinestScale(0)  # the presets are for large frames, and stop short of the full size
    search.setPatchSize(4)  # smaller patches allow a coarser first level, which finds larger motions
    search.setPatchStride(2)
    search.setVariationalRefinementIterations(0)  # with the search's own refinement, OpenCV 4 and 5 differ
    height, width = image.shape
    margins = (0, max(SMALLEST_SIDE - height, 0)), (0, max(SMALLEST_SIDE - width, 0))
    image = np.pad(image, margins, "edge")
    other = np.pad(other, margins, "edge")
    flow = search.calc(image, other, None)  # type: ignore[call-overload]
    return refined(flow, image, other)[:height, :width].transpose(2, 0, 1)


def refined(flow: np.ndarray, image: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The flow, smoothed where the images say little: first at half their size, and then at their own."""
    height, width = image.shape
    small_flow = shrunk([flow], half(height), half(width))[0]
    small_image, small_other = shrunk([image, other], half(height), half(width))
    small_flow = cv2.VariationalRefinement.create().calc(small_image, small_other, rounded(small_flow / 2))
    flow = 2 * cv2.resize(small_flow, (width, height), interpolation=cv2.INTER_LINEAR)
    return cv2.VariationalRefinement.create().calc(image, other, rounded(flow))


def rounded(pixels: np.ndarray) -> np.ndarray:
    """Round to 1/32 of a pixel. OpenCV 4 does this whenever it warps an image, and OpenCV 5 does not."""
    return np.round(32 * pixels) / 32
