"""Which units (HDUs) of a FITS file hold its bands. A variance, a weight or a mask must never pass for one."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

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


def is_fits(path: Path | str) -> bool:
    return extension(Path(path)) in FITS_EXTENSIONS


@contextmanager
def open_fits(path: Path) -> Iterator[Any]:
    with needing("fits"):
        from astropy.io import fits

    with warnings.catch_warnings(action="ignore"), path.open("rb") as file, fits.open(file, memmap=False) as units:
        yield units


def choose_units(units: Any, hdu: int | str | None, path: Path) -> list[Any]:
    """`hdu` lists units by number, name or filter. `auto` takes the image or its bands, and None the first image."""
    images = _images(units)
    if not images:
        raise BadArray("not an image", path, "has no image")
    if hdu is None or (hdu == AUTO and len(images) == 1):
        return [images[min(images)]]
    of_sky = [unit for unit in images.values() if _is_sky(unit)]
    if hdu != AUTO:
        if len(of_sky) == 1 and planes_named(of_sky[0], hdu):
            return of_sky
        return [_named(images, name.upper(), path) for name in listed_names(str(hdu) or "''")]
    bands = {band_of(unit) for unit in of_sky} - {""}
    if len(of_sky) == 1 or (len(bands) == len(of_sky) and len({unit.shape for unit in of_sky}) == 1):
        return of_sky
    detail = f"has several images ({_described(images)}), and does not say which are bands. List them in data.hdu"
    raise BadArray("unclear units", path, detail)


def band_of(unit: Any) -> str:
    """The band that the unit's name or its header gives, or nothing."""
    words = [word for word in _words(re.sub(r"[ _-](?=\d)", "", unit.name)) if BAND.fullmatch(word)]
    stated = str(unit.header.get("FILTER") or unit.header.get("BAND") or "").strip().upper()
    if words:
        return words[-1]
    return "" if stated.isdecimal() else stated.replace(",", " ")  # a number would name a unit


def bands_of_cube(unit: Any) -> list[str]:
    """The band of each plane, if the header gives them all as BAND0, BAND1 and so on, as the Legacy Surveys do."""
    first = 0 if "BAND0" in unit.header else 1
    planes = unit.shape[0] if len(unit.shape) == 3 else 0
    bands = [str(unit.header.get(f"BAND{first + plane}", "")).strip().upper() for plane in range(planes)]
    are_names = all(band and not band.isdecimal() and "," not in band for band in bands)
    return bands if are_names and len(set(bands)) == planes > 1 else []


def planes_named(unit: Any, hdu: int | str | None) -> list[int]:
    """The planes of a cube that `hdu` lists by band, or nothing if it lists anything else."""
    wanted = listed_names(str(hdu).upper())
    bands = bands_of_cube(unit)
    return [bands.index(name) for name in wanted] if set(wanted) <= set(bands) else []


def units_read(path: Path, hdu: str | None) -> str:
    """A sentence that says which of a file's images are read. It is empty if there is only one."""
    with open_fits(path) as units:
        images = _images(units)
        read = {units.index(unit): unit for unit in choose_units(units, hdu, path)}
        others = {place: unit for place, unit in images.items() if place not in read}
        rest = f" Not read: {_described(others)} (see data.hdu)." if others else ""
        return f"FITS units read, as in {path.name}: {_described(read)}.{rest}" if len(images) > 1 else ""


def pixels_of(unit: Any) -> np.ndarray:
    array = np.asarray(unit.data)
    # astropy makes an integer image's blank pixels NaN, unless they are unsigned.
    if array.dtype.kind == "u" and "BLANK" in unit.header:
        return np.where(array == unit.header["BLANK"] + unit.header.get("BZERO", 0), np.nan, array)
    return array


def _images(units: Any) -> dict[int, Any]:
    return {place: unit for place, unit in enumerate(units) if unit.is_image and len(unit.shape) > 1}


def _named(images: dict[int, Any], name: str, path: Path) -> Any:
    found = [unit for place, unit in images.items() if name in (str(place), unit.name.upper())]
    found += [unit for unit in images.values() if _is_sky(unit) and band_of(unit) == name]
    if not (name and found):
        raise BadArray("not an image", path, f"has no image in HDU {name}. It has {_described(images)}")
    return found[0]


def _is_sky(unit: Any) -> bool:
    names = [unit.name, *(unit.header.get(key, "") for key in ("EXTTYPE", "IMAGETYP", "IMTYPE", "HDUCLAS2"))]
    return not any(NOT_SKY.fullmatch(word) for name in names for word in _words(str(name)))


def _words(name: str) -> list[str]:
    return re.findall("[A-Z0-9]+", name.upper())


def _described(images: dict[int, Any]) -> str:
    def described(place: int, unit: Any) -> str:
        bands = "/".join(bands_of_cube(unit)) or band_of(unit)
        return " ".join(filter(None, [str(place), unit.name, "" if bands in unit.name else f"({bands})"]))

    return listing((described(place, unit) for place, unit in images.items()), 20)
