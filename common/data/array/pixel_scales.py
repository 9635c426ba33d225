"""Pixel scales from FITS headers. At another scale a source has another size, which can pass for another class."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import needing, require
from .errors import BadArray
from .fits import choose_images, images_in, is_fits, open_fits

SAME_SCALE = 1.02  # scales within this ratio differ only by rounding
SCALE_KEYWORD = re.compile(r"(CDELT|CUNIT)[12]|(CD|PC)[12]_[12]")


def pixel_scale(path: Any, hdu: str | None) -> float | None:
    """The side of a pixel in arcseconds, or None if this is no FITS file that gives it."""
    if not (isinstance(path, Path) and is_fits(path)):
        return None
    with needing("fits"):
        from astropy.io import fits
        from astropy.wcs import WCS

    with open_fits(path) as units:
        header = choose_images(images_in(units), hdu, path)[0].unit.header
        try:
            # Only these keywords, so that an error in the projection or the distortion does not matter.
            wcs = WCS(fits.Header([(key, header[key]) for key in header if SCALE_KEYWORD.fullmatch(key)]), naxis=2)
            side = np.sqrt(abs(np.linalg.det(wcs.pixel_scale_matrix)))
            unit = wcs.wcs.cunit[0]
            if unit == "":  # FITS then means degrees, but 1 is also what a header without coordinates gives
                return None if side in (0, 1) else float(3600 * side)
            return float(unit.to("arcsec", side)) or None
        except (ValueError, fits.VerifyError):  # not an angle, or not a number
            return None


def require_one_scale(scales: list[tuple[float, str]]) -> None:
    """Stop if the files differ in scale. `scales` has each file's pixel scale and name."""
    finest, fine_file = min(scales)
    coarsest, coarse_file = max(scales)
    require(
        coarsest <= SAME_SCALE * finest,
        f"The cutouts have different pixel scales, from {finest:.4g} arcseconds ({fine_file}) to {coarsest:.4g} "
        f"({coarse_file}). The network could tell them apart by that alone. Reproject them to one scale, or accept "
        "them with data.any_scale=true.",
    )


def require_trained_scale(scale: float, trained: list[float]) -> None:
    """Refuse a file whose scale is outside `trained`, which has the least and the greatest of training."""
    least, greatest = trained
    if not least / SAME_SCALE <= scale <= greatest * SAME_SCALE:
        known = f"{least:.4g}" if greatest <= SAME_SCALE * least else f"{least:.4g} to {greatest:.4g}"
        detail = (
            f"has a pixel scale of {scale:.4g} arcseconds, and training had {known}. "
            "Reproject it, or accept it with data.any_scale=true"
        )
        raise BadArray("other pixel scale", "The file", detail)
