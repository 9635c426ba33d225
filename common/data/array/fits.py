"""Which units (HDUs) of a FITS file hold its bands. A variance, a weight or a mask must never pass for one."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...console import listing
from ...errors import needing
from ..files import extension
from ..settings import listed_names
from .errors import BadArray

AUTO = "auto"
FITS_EXTENSIONS = (".fits", ".fit", ".fts", ".fz")
# Each matches one word of a unit's name, as in SCI_G, HSC-R, F606W or VAR_POISSON.
BAND = re.compile(r"[UBGVRIZYJHK](BAND)?|KS|[NF]UV|W[1-4]|F\d{3,4}[A-Z]\w?|BAND[A-Z]|(BAND|CH|CHANNEL)\d+")
NOT_SKY = re.compile(
    r"(I|INV)?VAR(IANCE)?|ERR(OR)?S?|SIG(MA)?|STD(DEV)?|UNC(ERT(AINTY)?)?|RMS|NOISE|WHT|WT|WGT|WEIGHTS?|\w*MASKS?|MSK"
    r"|DQ|FLAGS?|QUALITY|PSF|SEG(MAP|MENTATION)?|BKG|BACKGROUND|EXPMAP|EXPTIME|COV(ERAGE)?|CON|CTX|AREA"
)


class FitsImage(NamedTuple):
    """A unit that holds an image, or one plane of a cube whose header names its bands."""

    place: int  # of the unit in its file
    unit: Any
    plane: Any = ...
    band_of_plane: str = ""

    @property
    def band(self) -> str:
        """As the header or the unit's name gives it, or empty."""
        header = self.unit.header
        words = [word for word in _words(re.sub(r"[ _-](?=\d)", "", self.unit.name)) if BAND.fullmatch(word)]
        return self.band_of_plane or (words[-1] if words else _as_band(header.get("FILTER") or header.get("BAND")))

    def is_sky(self) -> bool:
        kinds = (self.unit.header.get(key, "") for key in ("EXTNAME", "EXTTYPE", "IMAGETYP", "IMTYPE", "HDUCLAS2"))
        return not any(NOT_SKY.fullmatch(word) for kind in kinds for word in _words(str(kind)))

    def pixels(self) -> np.ndarray:
        array = np.asarray(self.unit.data)[self.plane]
        header = self.unit.header
        if array.dtype.kind == "u" and "BLANK" in header:  # astropy makes blank pixels NaN only if they are signed
            return np.where(array == header["BLANK"] + header.get("BZERO", 0), np.nan, array)
        return array


def is_fits(path: Path | str) -> bool:
    return extension(Path(path)) in FITS_EXTENSIONS


@contextmanager
def open_fits(path: Path) -> Iterator[Any]:
    with needing("fits"):
        from astropy.io import fits

    with warnings.catch_warnings(action="ignore"), path.open("rb") as file, fits.open(file, memmap=False) as units:
        yield units


def images_in(units: Any) -> list[FitsImage]:
    images = []
    for place, unit in enumerate(units):
        if unit.is_image and len(unit.shape) > 1:
            planes = [FitsImage(place, unit, *plane) for plane in enumerate(_bands_of_cube(unit))]
            images += planes or [FitsImage(place, unit)]
    return images


def choose_images(images: list[FitsImage], hdu: int | str | None, path: Path) -> list[FitsImage]:
    """`hdu` lists units by number, name or band. `auto` takes the image or its bands, and None the first unit."""
    if not images:
        raise BadArray("not an image", path, "has no image")
    first = [each for each in images if each.place == images[0].place]
    if hdu is None or (hdu == AUTO and len(first) == len(images)):
        return first
    if hdu != AUTO:
        return [each for name in listed_names(str(hdu) or "''") for each in _named(images, name.upper(), path)]
    of_sky = list(filter(FitsImage.is_sky, images))
    bands = {each.band for each in of_sky} - {""}
    if len(of_sky) == 1 or (len(bands) == len(of_sky) and len({each.unit.shape for each in of_sky}) == 1):
        return of_sky
    detail = f"has several images ({described(images)}), and does not say which are bands. List them in data.hdu"
    raise BadArray("unclear units", path, detail)


def described(images: list[FitsImage]) -> str:
    """As in `1 SCI (G), 2 MASK`."""
    names = (f"{it.place} {it.unit.name}" + (it.band and f" ({it.band})") for it in images)
    return listing(names, 20)


def _named(images: list[FitsImage], name: str, path: Path) -> list[FitsImage]:
    """The first unit of this number or name, or else the first image of the sky in this band."""
    found = [each for each in images if name in (str(each.place), each.unit.name.upper())]
    found = found or [each for each in images if each.is_sky() and each.band == name]
    if not (name and found):
        raise BadArray("not an image", path, f"has no image in HDU {name} (see data.hdu). It has {described(images)}")
    return [each for each in found if each.place == found[0].place]


def _bands_of_cube(unit: Any) -> list[str]:
    """The band of each plane, if the header gives them all as BAND0, BAND1 and so on, as the Legacy Surveys do."""
    first = 0 if "BAND0" in unit.header else 1
    planes = unit.shape[0] if len(unit.shape) == 3 else 0
    bands = [_as_band(unit.header.get(f"BAND{first + plane}")) for plane in range(planes)]
    return bands if len(set(bands) - {""}) == planes > 1 else []


def _as_band(value: object) -> str:
    """A header's value as data.hdu can list it. A number would name a unit there."""
    band = str(value or "").strip().upper()
    return "" if band.isdecimal() else band.replace(",", " ")


def _words(name: str) -> list[str]:
    return re.findall("[A-Z0-9]+", name.upper())
