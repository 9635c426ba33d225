"""What a copy of a cutout is known by: a hash for an exact copy, and a picture of its noise for a near-copy."""

import hashlib

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter


def least_hash(cutout: np.ndarray) -> bytes:
    """A hash that is the same for all eight quarter turns and mirror images, which people often save as files."""
    views = (np.rot90(view, quarters, (1, 2)) for view in (cutout, cutout[..., ::-1]) for quarters in range(4))
    return min(hashlib.sha256(np.ascontiguousarray(view).data).digest()[:16] for view in views)


def thumbnail_of(flux: np.ndarray) -> np.ndarray:
    """A small picture of the cutout's noise. Many sources look alike, but only copies share their noise.

    It can miss a copy that was shifted, turned by other than quarter turns, or shrunk to under about 24 pixels.
    """
    image = flux.mean(axis=0)
    image = cv2.resize(image, (64, 64), interpolation=cv2.INTER_AREA if min(image.shape) >= 64 else cv2.INTER_LINEAR)
    # Finer noise than this would not survive in a resized copy.
    small = cv2.resize(gaussian_filter(image, 2), (16, 16), interpolation=cv2.INTER_AREA)
    detail = small - gaussian_filter(small, 1)
    variance = gaussian_filter(detail**2, 1)
    if not variance.any():
        return detail
    # The quietest tenth of the picture is taken for sky. Where it varies much more, there is a source to fade out.
    sky_variance = np.quantile(variance[variance > 0], 0.1)
    return detail / np.sqrt(sky_variance) / (1 + (variance / (6 * sky_variance)) ** 2)
