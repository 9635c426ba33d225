"""One image file to upright pixels at full size. Each format is decoded by a library that knows it."""

import io
import logging
import re
import warnings
from contextlib import suppress
from typing import Any, NamedTuple

import cv2
import imagecodecs
import numpy as np
import simplejpeg
import tifffile
from PIL import ExifTags, Image, UnidentifiedImageError
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from ...errors import needing
from ..array.errors import BadArray
from .recordio import ImageFile

MAX_PIXELS = 120_000_000
FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "GIF", "PPM", "AVIF")  # by Pillow's names. TIFF and HEIC have other decoders
EXTENSIONS: tuple[str, ...] = (".jpg", ".jpeg", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp", ".gif")
EXTENSIONS += (".pgm", ".ppm", ".pbm", ".pnm", ".avif", ".heic", ".heif")
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
HEIC_SIGNATURE = re.compile(rb"....ftyp(he[iv][cxms]|m[is]f1(?!.*avi[fs]))", re.DOTALL)  # AVIF may say mif1 too
# Pillow names the other formats that are not read.
OTHER_SIGNATURES = {b"\xff\x0a": "JPEG XL", b"\0\0\0\x0cJXL ": "JPEG XL", b"P7": "PAM", b"\x93NUMPY": "NumPy"}
JPEG_END = b"\xff\xd9"
STANDARD_HUFFMAN_TABLE = bytes.fromhex("100002010303020403050504040000017d")  # how the one for brightness starts
# For each EXIF orientation: whether to transpose, and then the steps along the rows and the columns.
UPRIGHT = {2: (0, 1, -1), 3: (0, -1, -1), 4: (0, -1, 1), 5: (1, 1, 1), 6: (1, 1, -1), 7: (1, -1, -1), 8: (1, -1, 1)}

with suppress(ModuleNotFoundError):  # it is an extra, which the first HEIC file asks for
    import pillow_heif

    pillow_heif.register_heif_opener()
Image.init()
Image.MAX_IMAGE_PIXELS = None  # MAX_PIXELS is checked instead
# These remark on odd metadata, and name no file.
warnings.filterwarnings("ignore", module=r"PIL\.")
for library in ("tifffile", "imagecodecs"):
    logging.getLogger(library).setLevel(logging.CRITICAL)


class Samples(NamedTuple):
    """What a file holds."""

    values: np.ndarray  # (height, width) or (height, width, bands): grey or RGB, and then any alpha
    white: int
    orientation: int = 1


class Picture(NamedTuple):
    pixels: np.ndarray  # (height, width, 1 or 3), of uint8 or uint16, in which the type's largest value is white
    peak: int | None  # the brightest value of a 16-bit file whose true depth is unknown; None for any other


class Unsupported(Exception):
    """A sound file that is not read. The message is the rest of a sentence that starts with its name."""


def decode(source: ImageFile | np.ndarray, bits: int | None = None) -> Picture:
    """`source` is a file, or an array of uint8, uint16 or floats from 0 to 1. `bits` is data.bits."""
    values, white, orientation = _array_samples(source) if isinstance(source, np.ndarray) else _file_samples(source)
    transposed, down, across = UPRIGHT.get(orientation, (0, 1, 1))
    values = np.atleast_3d(values)
    values = (values.swapaxes(0, 1) if transposed else values)[::down, ::across]
    colours = 3 if values.shape[2] > 2 else 1
    peak = int(values[:, :, :colours].max()) if white == 65535 else None
    pixels = _full_range(values, white)
    if bits and peak is not None:
        if peak >= 2**bits:
            detail = f"has values up to {peak:,}, which is too many for data.bits={bits}"
            raise BadArray("wrong bit depth", source, detail)
        pixels = np.dstack([_full_range(pixels[:, :, :colours], 2**bits - 1), pixels[:, :, colours:]])
        peak = None
    return Picture(over_grey(pixels) if pixels.shape[2] > colours else np.ascontiguousarray(pixels), peak)


def _array_samples(array: np.ndarray) -> Samples:
    if array.dtype.kind != "f":
        return Samples(array, np.iinfo(array.dtype).max)
    white = 255 * 256  # it holds each 8-bit level exactly and, unlike 65,535, does not stand for an unknown depth
    return Samples(np.rint(array.astype(np.float32) * white).astype(np.uint16), white)


def _full_range(values: np.ndarray, white: int) -> np.ndarray:
    dtype, top = (np.uint8, 255) if white <= 255 else (np.uint16, 65535)
    if white == top:
        return values.astype(dtype, copy=False)
    levels = np.rint(np.arange(white + 1) * (top / white)).astype(dtype)
    return levels[np.minimum(values, white)]


def _file_samples(file: ImageFile) -> Samples:
    data = file.read_bytes()
    name = _format_of(data, file)
    try:
        return _tiff(data) if name == "TIFF" else _opened_by_pillow(data, name)
    except MemoryError:
        raise
    except Unsupported as error:
        raise BadArray("unsupported image", file, str(error)) from None
    except Exception as error:  # each decoder has errors of its own
        name = name.replace("HEIF", "HEIC")
        reason = " ".join(str(error).split())
        if re.search("unsupported|not supported|cannot handle|requires", reason, re.IGNORECASE):
            raise BadArray("unsupported image", file, f"is a kind of {name} that is not read ({reason})") from None
        raise BadArray("damaged image", file, f"is damaged ({name}: {reason})") from None


def _format_of(data: bytes, file: ImageFile) -> str:
    """By the first bytes, since names often lie."""
    if data.startswith(TIFF_SIGNATURES):
        return "TIFF"
    if HEIC_SIGNATURE.match(data[:48]):
        with needing("heic"):  # this stops the command, since skipping such files could lose a whole class
            import pillow_heif  # noqa: F401
        return "HEIF"
    for name in FORMATS:
        accepts = Image.OPEN[name][1]
        if accepts and accepts(data[:32]):
            return name
    other = next((name for start, name in OTHER_SIGNATURES.items() if data.startswith(start)), None)
    try:
        other = other or Image.open(io.BytesIO(data)).format
    except Exception:
        detail = f"is damaged, or is none of TIFF, HEIC, {', '.join(FORMATS)}"
        raise BadArray("damaged image", file, detail) from None
    raise BadArray("unsupported image", file, f"is in the {other} format, which is not read. Save it as PNG")


def _require_one_picture(width: int, height: int, has_several: bool) -> None:
    if width * height > MAX_PIXELS:
        raise Unsupported(f"claims {width:,} x {height:,} pixels, and the limit is {MAX_PIXELS:,} in all")
    if has_several:
        raise Unsupported("holds several frames or pages")


def _opened_by_pillow(data: bytes, name: str) -> Samples:
    image: Any = Image.OPEN[name][0](io.BytesIO(data), "")  # Image.open would hide the reason for a failure
    # An MPO is a photo with a preview.
    _require_one_picture(image.width, image.height, image.format != "MPO" and getattr(image, "is_animated", False))
    orientation = _orientation(image)
    if name == "PNG":  # Pillow keeps only 8 bits of 16-bit colour
        values = imagecodecs.png_decode(data)
        samples = Samples(values, np.iinfo(values.dtype).max)
    elif name == "JPEG":
        samples = _jpeg(data, image)
    elif name == "PPM":
        samples = _pnm(data, image)
    else:
        samples = _converted(image)
    return samples._replace(orientation=orientation)


def _orientation(image: Image.Image) -> int:
    try:
        exif = Image.Image.getexif(image) if image.format == "PNG" else image.getexif()  # a PNG's own would decode it
    except SyntaxError:  # garbled EXIF data does the pixels no harm
        return 1
    return exif.get(ExifTags.Base.Orientation, 1)


def _converted(image: Image.Image) -> Samples:
    if image.mode == "F":
        raise Unsupported("has float32 pixels, and only unsigned ones of up to 16 bits have a set range")
    if image.mode.startswith("I"):
        return Samples(np.asarray(image), 65535)
    return Samples(np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB")), 255)


def _jpeg(data: bytes, image: Any) -> Samples:
    """Pillow would paint over a hole in the data without a word, so a strict decoder goes first."""
    is_progressive = "progressive" in image.info
    if not is_progressive and _has_zeroed_stretch(data, start=image.fp.tell()):
        raise ValueError("a stretch of its data is zeros")
    try:
        return Samples(simplejpeg.decode_jpeg(data, "GRAY" if image.mode == "L" else "RGB", strict=True), 255)
    except ValueError as error:
        if _pixels_are_lost(str(error), data, is_progressive):
            raise
    return _converted(image)


def _has_zeroed_stretch(data: bytes, start: int) -> bool:
    """A lost disk block is zeros, which can happen to decode. No picture gives them in the standard Huffman code."""
    header = data[:start].rpartition(JPEG_END)[2]  # without any preview, which has tables of its own
    if STANDARD_HUFFMAN_TABLE not in header:
        return False
    next_marker = re.search(rb"\xff[^\x00\xd0-\xd7]", data[start:])
    scan = data[start : start + next_marker.start()] if next_marker else data[start:]
    return bytes(64) in scan.rstrip(b"\0")


def _pixels_are_lost(complaint: str, data: bytes, is_progressive: bool) -> bool:
    """libjpeg also complains of odd headers and of padding, which some cameras write and which do no harm."""
    if unused := re.search(r"(\d+) extraneous bytes before marker 0x(..)", complaint):
        count = int(unused[1])
        marker = int(unused[2], 16)
        # Bytes left over after the pixels mean that the decoder lost its place, unless they are few or all the same.
        follows_pixels = is_progressive or 0xD0 <= marker <= 0xD9
        is_padding = count <= 8 or (marker == 0xD9 and len(set(data[: data.rfind(JPEG_END)][-count:])) == 1)
        return follows_pixels and not is_padding
    return bool(re.search("premature end|bad huffman|bad arithmetic|instead of RST", complaint, re.IGNORECASE))


def _pnm(data: bytes, image: Any) -> Samples:
    codec, _, offset, arguments = image.tile[0]
    if codec != "ppm":
        return _converted(image)
    # Binary samples with a maxval of their own. Pillow would loop over them in Python, and keep 8 bits of colour.
    maxval = arguments[-1]
    shape = (image.height, image.width, len(image.getbands()))
    values = np.frombuffer(data, ">u2" if maxval > 255 else "u1", int(np.prod(shape)), offset)
    return Samples(values.reshape(shape), maxval)


def _tiff(data: bytes) -> Samples:
    with tifffile.TiffFile(io.BytesIO(data)) as file:
        pages: list[Any] = list(file.pages)
        if not pages:
            raise ValueError("it has no page")
        page, *others = [each for each in pages if not (each.is_reduced or each.is_mask)] or pages[:1]
        _require_one_picture(page.imagewidth, page.imagelength, bool(others) or page.imagedepth > 1)
        if page.dtype is None or page.dtype.kind not in "bu" or np.max(page.bitspersample) > 16:
            raise Unsupported(f"has {page.dtype} pixels, and only unsigned ones of up to 16 bits have a set range")
        if max(np.add(page.dataoffsets, page.databytecounts)) > len(data):
            raise ValueError("it is cut short")
        is_plain = page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB)
        if is_plain and page.compression in tifffile.TIFF.DECOMPRESSORS:
            return _tiff_bands(page)
    try:  # a palette, CMYK, YCbCr, a fax and the like. Pillow also sets a TIFF upright
        return _converted(Image.open(io.BytesIO(data), formats=["TIFF"]))
    except UnidentifiedImageError:
        colours, compression = (getattr(each, "name", each) for each in (page.photometric, page.compression))
        kind = f"{page.bitspersample}-bit {colours} with compression {compression}"
        raise Unsupported(f"is a kind of TIFF that is not read ({kind})") from None


def _tiff_bands(page: Any) -> Samples:
    """Grey or RGB, with the band that is declared as alpha. RGB's other bands, such as infrared, are left out."""
    colours = 3 if page.photometric == PHOTOMETRIC.RGB else 1
    bands = page.samplesperpixel
    extras = list(page.extrasamples)
    if not extras and bands == colours + 1:  # some programs do not declare their alpha
        extras = [EXTRASAMPLE.UNASSALPHA]
    alpha = [colours + place for place, kind in enumerate(extras) if kind != EXTRASAMPLE.UNSPECIFIED][:1]
    if bands > 4 + len(alpha) or (colours == 1 and bands > 1 + len(alpha)):
        raise Unsupported(f"has {bands} bands, and does not declare them as just grey or RGB")

    values = page.asarray(maxworkers=1)
    white = 2**page.bitspersample - 1
    values = np.moveaxis(values, page.axes.index("S"), 2) if "S" in page.axes else values[:, :, None]
    values = values[:, :, [*range(colours), *alpha]].astype(np.uint8 if white <= 255 else np.uint16, copy=False)
    if alpha and extras[alpha[0] - colours] == EXTRASAMPLE.ASSOCALPHA:  # the colours are stored times their alpha
        straight = values[:, :, :-1] * (np.float32(white) / np.maximum(values[:, :, -1:], 1))
        values[:, :, :-1] = np.rint(straight).clip(0, white)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        values[:, :, 0] = white - values[:, :, 0]
    return Samples(values, white, page.tags.valueof("Orientation", 1))


def over_grey(pixels: np.ndarray) -> np.ndarray:
    """(height, width, colours and alpha) over mid-grey: black would hide a black drawing, and white a white one."""
    white = np.iinfo(pixels.dtype).max
    colour = np.ascontiguousarray(pixels[:, :, :-1])
    alpha = np.repeat(pixels[:, :, -1:], colour.shape[2], axis=2)
    return np.atleast_3d(cv2.addWeighted(cv2.multiply(colour, alpha, scale=1 / white), 1, white - alpha, 0.5, 0))
