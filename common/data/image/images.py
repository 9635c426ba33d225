"""Images as arrays: resizing, augmenting and showing them. decoding.py turns a file into one."""

from collections.abc import Callable

import numpy as np
from PIL import Image

from ...errors import UserError
from ..settings import Resize

try:
    import cv2
except ImportError as error:  # GluonCV's opencv-python has overwritten the headless one, on a server without libGL
    raise UserError(
        f"OpenCV does not load ({error}). Run: pip install --force-reinstall --no-deps 'opencv-python-headless<4.12'"
    ) from None

THUMBNAIL_SIDE = 16

cv2.setNumThreads(1)  # images are already read side by side, and a pool of threads can hang a forked loader


def resized_rgb(pixels: np.ndarray, height: int, width: int, method: str = Resize.area) -> np.ndarray:
    """From (height, width, 1 or 3) to (3, height, width)."""
    if method == Resize.area:
        resized = np.atleast_3d(cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA))
    else:
        parts = [pixels] if pixels.dtype == np.uint8 and pixels.shape[2] == 3 else pixels.transpose(2, 0, 1)
        kernel = Image.Resampling[method.upper()]  # Pillow has 16 bits only for grey, hence the planes
        resized = np.dstack([np.asarray(Image.fromarray(part).resize((width, height), kernel)) for part in parts])
    return np.ascontiguousarray(np.broadcast_to(resized, (height, width, 3)).transpose(2, 0, 1))


def thumbnail(pixels: np.ndarray) -> np.ndarray:
    """(channels, height, width) as 16x16 grey float32: the luma of RGB or the channels' mean, by areas.

    uint16 is brought to the scale of uint8. Other types keep their own.
    """
    weights = (0.299, 0.587, 0.114) if len(pixels) == 3 else [1 / len(pixels)] * len(pixels)  # as a grey copy has them
    grey: np.ndarray = np.zeros(pixels.shape[1:], np.float32)
    for channel, weight in zip(pixels, weights, strict=True):
        grey += np.multiply(channel, weight, dtype=np.float32)
    # One axis at a time, since OpenCV does not average at all if either side has to grow.
    for size in ((grey.shape[1], THUMBNAIL_SIDE), (THUMBNAIL_SIDE, THUMBNAIL_SIDE)):
        grey = cv2.resize(grey, size, interpolation=cv2.INTER_AREA)
    return grey / np.float32(257 if pixels.dtype == np.uint16 else 1)


def as_16_bits(pixels: np.ndarray) -> np.ndarray:
    return pixels if pixels.dtype == np.uint16 else pixels.astype(np.uint16) * np.uint16(257)


def mean_and_std(image_of: Callable[[int], np.ndarray], rows: np.ndarray) -> tuple[float, float]:
    """Over all pixels of at most 1,000 of these images, read one at a time."""
    images = map(image_of, rows[:: len(rows) // 1000 + 1])
    means, variances = np.array([(image.mean(dtype=float), image.var(dtype=float)) for image in images]).T
    return float(means.mean()), float(np.sqrt(variances.mean() + means.var()))


def shrunk(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    return np.array([cv2.resize(channel, (width, height), interpolation=cv2.INTER_AREA) for channel in pixels])


def shifted(pixels: np.ndarray, down: int, across: int) -> np.ndarray:
    """Moved, with the edge pixels repeated, since the background may be of any colour."""
    _, height, width = pixels.shape
    return pixels.take(np.arange(height) - down, 1, mode="clip").take(np.arange(width) - across, 2, mode="clip")


def rotated(pixels: np.ndarray, degrees: float) -> np.ndarray:
    """About the centre, with zeros in the corners."""
    height, width = pixels.shape[1:]
    turn = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), degrees, 1)
    return np.array([cv2.warpAffine(channel, turn, (width, height)) for channel in pixels])


def for_display(pixels: np.ndarray) -> np.ndarray:
    """At most 256 pixels a side, in 8 bits. Twelve bits in a 16-bit file would look black, so they are brightened."""
    scale = min(256 / max(pixels.shape[1:]), 1)
    pixels = shrunk(pixels, *(max(round(side * scale), 1) for side in pixels.shape[1:]))
    return (pixels >> max(int(pixels.max()).bit_length() - 8, 0)).astype(np.uint8)
